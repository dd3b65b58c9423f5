"""Checking the user's latest runs against a frozen table."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tse_bench import Bench, InputError
from tse_bench.errors import format_list
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.results import StoredMetric, StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.results.trials import TrialIndex
from tse_bench.statistics import Series
from tse_bench.utils.text import as_list

from ..analysis.candidate_pools import estimate_pool_rates, read_candidates
from ..analysis.frozen_tables import FrozenBoard, FrozenRow, FrozenTable, load_frozen_table

Status = Literal["passed", "improved", "drifted", "absent", "incomplete", "incomparable", "skipped"]


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """One value of a frozen table, and its comparison with the latest run. The field names are JSON keys."""

    suite: str
    system: str
    metric: str
    expected: float
    tolerance: float
    status: Status
    measured: float | None = None
    reason: str = ""
    run: str | None = None
    """The id of the run that was compared."""
    slice: dict[str, str] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status not in ("passed", "improved", "skipped")

    @property
    def name(self) -> str:
        """The metric, with the slice if there is one."""
        tags = ", ".join(f"{tag}={value}" for tag, value in self.slice.items())
        return f"{self.metric} [{tags}]" if tags else self.metric

    @property
    def message(self) -> str:
        """Why it has its status."""
        if self.status == "drifted":
            return f"{self.measured:.6g} is not within {self.tolerance} of {self.expected}"
        return self.reason


@dataclass(frozen=True, repr=False)
class CheckOutcome:
    """The result of `check_results`. It is true if the check passed, and its `repr` lists the failed values."""

    name: str
    table: FrozenTable
    cells: list[CheckResult]

    @property
    def passed(self) -> bool:
        return has_passed(self.cells)

    @property
    def summary(self) -> str:
        """Such as `expected.toml: FAILED (3 passed, 1 drifted)`."""
        counts = ", ".join(f"{count} {status}" for status, count in Counter(cell.status for cell in self.cells).items())
        return f"{self.name}: {'PASSED' if self.passed else 'FAILED'} ({counts})"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [
            f"{cell.system}, {cell.name} on {cell.suite}: {cell.status}: {cell.message}"
            for cell in self.cells
            if cell.failed or cell.status == "improved"
        ]
        return format_list(self.summary, lines)


class _ExpectedRow(NamedTuple):
    """A frozen row with its board."""

    board: FrozenBoard
    row: FrozenRow
    other_recipes: set[str | None]  # of the board's other rows with the same system name

    def describe_differences(self, run: StoredRun) -> list[str]:
        """Return a phrase for each of suite, judges and models in which `run` differs from the row."""
        differences = []
        for kind, name, fingerprint, run_name, run_fingerprint in (
            ("suite", self.board.suite, self.board.suite_fingerprint, run.suite_title, run.suite),
            ("judges", self.board.judges, self.board.judges_fingerprint, run.panel_name, run.panel),
            ("models", self.row.models, None, run.models, None),
        ):
            is_equal = fingerprint == run_fingerprint if fingerprint else name in (None, run_name)
            if is_equal:
                continue
            if name == run_name:
                differences.append(f"other content in the {kind} '{name}'")
            else:
                differences.append(f"the {kind} '{run_name}', not '{name}'")
        return differences

    def matches_board(self, run: StoredRun) -> bool:
        """Whether `run` has the row's suite and panel, by fingerprint or by name."""
        has_suite = run.suite == self.board.suite_fingerprint or run.suite_title == self.board.suite
        has_panel = run.panel == self.board.judges_fingerprint or self.board.judges in (None, run.panel_name)
        return has_suite and has_panel


class _Failure(NamedTuple):
    status: Status
    reason: str


_NOT_RUN = _Failure("absent", "the system has not been run")
_IMPROVED_REASON = "better than the frozen value. Run `tse-bench freeze` again, or a later loss of this gain will pass"


def check_results(bench: Bench, table: str | os.PathLike[str], **options: Any) -> CheckOutcome:
    """Compare the latest runs of `bench` with a frozen `table`: a file, or a name that a plugin registers.

    `options` are the keywords of `check_table`.
    """
    frozen_table = load_frozen_table(bench, name := os.fspath(table))
    return CheckOutcome(name, frozen_table, check_table(bench.results, frozen_table, **options))


def check_table(
    results: Results,
    table: FrozenTable,
    *,
    suite: str | None = None,
    split: str | None = None,
    systems: Sequence[str] = (),
    metrics: Sequence[str] = (),
    doubtful: bool = False,
    allow_better: bool = False,
) -> list[CheckResult]:
    """Compare the latest runs with a frozen table, and return the outcome for each value.

    Args:
        results: The workspace that holds the runs.
        table: The expected values.
        suite: Only the values for this suite. `split`, `systems` and `metrics` filter likewise.
        doubtful: Also compare the values that carry a caution.
        allow_better: A value that left its tolerance in the metric's better direction is `improved`, which passes.
    """
    systems, metrics = as_list(systems), as_list(metrics)
    all_rows = [expected_row for board in table.boards for expected_row in _list_expected_rows(board)]
    expected_rows = [
        expected_row
        for expected_row in all_rows
        if suite in (None, expected_row.board.suite, _parse_suite_name(expected_row.board.suite))
        and split in (None, *expected_row.board.suite.split())
        if not systems or expected_row.row.system in systems
    ]
    metric_names = {name for expected_row in expected_rows for name in expected_row.row.values}
    unknown_systems = sorted(set(systems) - {expected_row.row.system for expected_row in expected_rows})
    unknown_metrics = sorted(set(metrics) - metric_names)
    if not expected_rows or unknown_systems or unknown_metrics:
        filters = {
            "suite": suite,
            "split": split,
            "system": ", ".join(unknown_systems),
            "metric": ", ".join(unknown_metrics),
        }
        description = "; ".join(f"{option} {value}" for option, value in filters.items() if value)
        raise InputError(f"The frozen table has no values for: {description}.")
    if not results.has_database():
        return [
            cell
            for expected_row in expected_rows
            for cell in _check_row(expected_row, None, _NOT_RUN, {}, metrics, doubtful, allow_better)
        ]

    with results.open_connection():
        runs_by_system, rows_by_system = defaultdict(list), defaultdict(list)
        for view in results.select_board_runs(metrics=sorted(metric_names), include_subsets=False):
            runs_by_system[view.system].append(view)
        for expected_row in all_rows:
            rows_by_system[expected_row.row.system].append(expected_row)
        runs = [
            _match_run(expected_row, runs_by_system[expected_row.row.system], rows_by_system[expected_row.row.system])
            for expected_row in expected_rows
        ]
        failures = list(map(_find_failure, expected_rows, runs, strict=True))
        compared_runs = {run.run: run for run, failure in zip(runs, failures, strict=True) if run and not failure}
        values = dict(zip(compared_runs, results.read_values_by_run(list(compared_runs.values())), strict=True))
        trials = {run.run: results.read_trials(run.suite, [run]) for run in compared_runs.values()}
        cells: list[CheckResult] = []
        for expected_row, run, failure in zip(expected_rows, runs, failures, strict=True):
            means = (
                _compute_means(results, run, values[run.run], trials[run.run], expected_row.row)
                if run and not failure
                else {}
            )
            cells += _check_row(expected_row, run, failure, means, metrics, doubtful, allow_better)
    return cells


def has_passed(cells: Sequence[CheckResult]) -> bool:
    """Whether none of the `cells` failed, and at least one was compared."""
    return any(cell.status in ("passed", "improved") for cell in cells) and not any(cell.failed for cell in cells)


def _list_expected_rows(board: FrozenBoard) -> list[_ExpectedRow]:
    recipes = defaultdict(set)
    for row in board.rows:
        recipes[row.system, row.models].add(row.recipe)
    return [_ExpectedRow(board, row, recipes[row.system, row.models] - {row.recipe}) for row in board.rows]


def _find_failure(expected_row: _ExpectedRow, run: RunView | None) -> _Failure | None:
    """Return why `run` cannot be compared with the frozen row, or None if it can."""
    if not run:
        return _NOT_RUN
    if differences := expected_row.describe_differences(run):
        return _Failure("incomparable", f"its latest run has {'; '.join(differences)}")
    if reason := run.explain_replacement(expected_row.other_recipes):
        return _Failure("incomparable", f"{reason}; run it again here")
    return None if run.complete else _Failure("incomplete", f"its latest run is incomplete ({run.status})")


def _match_run(
    expected_row: _ExpectedRow, runs: Sequence[RunView], system_expected_rows: Sequence[_ExpectedRow]
) -> RunView | None:
    """Return the board row that `expected_row` refers to. `runs` has the run that counts for each row of the system.

    Several rows match if suites share a title, or if the frozen row leaves judges, models or options open. Of those
    that `run_selection` considers current, the last is taken, unless it is an exact match for another frozen row.
    If none matches, return the one with the fewest differences, so that the report can list them.
    """
    runs = [run for run in runs if run.recipe_id not in expected_row.other_recipes]
    matching_runs = [
        run
        for run in runs
        if expected_row.matches_board(run)
        if not expected_row.describe_differences(run)
        or all(other.describe_differences(run) for other in system_expected_rows)
    ]
    if matching_runs:
        current_runs = [run for run in matching_runs if not run.explain_replacement(expected_row.other_recipes)]
        return max(current_runs or matching_runs, key=lambda run: run.sort_key)
    suite = _parse_suite_name(expected_row.board.suite)
    return max(
        runs,
        key=lambda run: (
            -len(expected_row.describe_differences(run)),
            _parse_suite_name(run.suite_title) == suite,
            run.sort_key,
        ),
        default=None,
    )


def _compute_means(
    results: Results, run: StoredRun, values: Mapping[str, Series], trials: TrialIndex, row: FrozenRow
) -> dict[str, float | None]:
    try:
        mask = trials.build_mask(row.slice)
    except InputError:  # no trial has the slice's tags any more
        return {}
    means = {
        name: estimate_mean(values[name], trials.groups, mask, run.metrics[name].scale).mean
        for name in row.values.keys() & values.keys()
    }
    if row.values.keys() - values.keys() and (candidates := read_candidates(results, run)):
        means |= {name: estimate.mean for name, estimate in estimate_pool_rates(candidates, trials, mask).items()}
    return means


def _check_row(
    expected_row: _ExpectedRow,
    run: StoredRun | None,
    failure: _Failure | None,
    means: Mapping[str, float | None],
    metrics: Sequence[str],
    doubtful: bool,
    allow_better: bool,
) -> Iterator[CheckResult]:
    board, row, _ = expected_row
    for name, frozen_value in row.values.items():
        if metrics and name not in metrics:
            continue
        metric = run.metrics.get(name) if run else None
        # Freezing rounded the value, and even a tolerance of zero must allow for that.
        rounding_error = 0.51 * 10.0 ** -(metric.digits + 2) if metric else 0.0
        status: Status = "passed"
        measured, reason = None, " ".join(filter(None, [board.caution, row.caution, frozen_value.caution]))
        if reason and not doubtful:
            status = "skipped"
        elif failure:
            status, reason = failure
        elif metric and board.definitions.get(name, metric.definition) != metric.definition:
            status, reason = "incomparable", "the metric's definition has changed"
        elif (measured := means.get(name)) is None:
            status, reason = "absent", "the latest run did not measure it"
        elif abs(measured - frozen_value.value) > frozen_value.tolerance + rounding_error:
            status = "drifted"
            if allow_better and _is_improvement(metric, measured - frozen_value.value):
                status, reason = "improved", _IMPROVED_REASON
        yield CheckResult(
            suite=board.suite,
            system=row.system,
            metric=name,
            expected=frozen_value.value,
            tolerance=frozen_value.tolerance,
            status=status,
            measured=measured,
            reason=reason,
            run=run.run if run else None,
            slice=row.slice,
        )


def _is_improvement(metric: StoredMetric | None, change: float) -> bool:
    """A value without a metric or a direction never improves."""
    return metric is not None and metric.direction == ("higher" if change > 0 else "lower")


def _parse_suite_name(title: str) -> str:
    return title.partition(" ")[0]
