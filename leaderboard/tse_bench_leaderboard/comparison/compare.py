"""`compare`: paired tests of one or more systems against a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tse_bench import Bench, InputError, Report
from tse_bench.contracts.notes import Note, serialize_notes
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.errors import build_unknown_name_error
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.utils.text import as_list

from ..analysis.paired_test import (
    Difference,
    apply_holm_correction,
    build_p_value_cell,
    compare_on_metric,
    is_comparable,
    restrict_metrics,
)
from ..analysis.run_matching import MatchedRuns, RunMatcher, describe_incomplete

_MAX_LISTED_TRIALS = 3
_OPTIONAL_COLUMNS = ("system", "trials", "mixtures", "fixed", "broken", "mcnemar_p", "p")


@dataclass(frozen=True)
class Comparison:
    """The tests on one set of trials. The first of the matched runs is the baseline."""

    matched_runs: MatchedRuns
    differences: dict[str, dict[str, Difference]]
    """By each system after the baseline, as the caller named it, and then by metric: the system minus the baseline."""
    notes: list[Note]
    """On the runs' values of the tested metrics."""

    @property
    def complete(self) -> bool:
        """Whether no run has failed or missing trials. Otherwise the tests cover only some of them."""
        return all(run.complete for run in self.matched_runs.runs)

    @property
    def tested_runs(self) -> list[tuple[RunView, list[Difference]]]:
        """Each run after the baseline, with its tests."""
        runs = self.matched_runs.runs[1:]
        return [(run, list(tests.values())) for run, tests in zip(runs, self.differences.values(), strict=True)]


def compare_systems(
    bench: Bench,
    baseline: str,
    *systems: str,
    metrics: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
    **filters: Any,
) -> list[Comparison]:
    """Test each of `systems` against `baseline`, on each board that has trials of them all. Each is a name or run id.

    `metrics` limits the metrics, `where` the trials by their tags, and `filters` the runs as in `Results.select_runs`.
    A board that lacks a metric or tag is left out, unless all do.
    """
    if not systems or not all(isinstance(name, str) for name in systems):
        raise InputError(f"Expected the name of each system after the baseline as its own argument, got {systems!r}.")
    if baseline in systems:
        raise InputError(
            f"{baseline} is the baseline. To compare two of its runs, give their ids from `tse-bench runs`."
        )
    comparisons, errors, names = [], [], [baseline, *dict.fromkeys(systems)]
    metrics = as_list(metrics)
    with (results := bench.results).open_connection():
        for matched_runs in RunMatcher(results, metrics, **filters).match_runs(names):
            try:
                comparisons.append(_compare_runs(results, matched_runs, names[1:], metrics, where or {}))
            except InputError as error:
                errors.append(error)
    if not comparisons:
        raise errors[0]
    return comparisons


def _compare_runs(
    results: Results,
    matched_runs: MatchedRuns,
    systems: Sequence[str],
    metrics: Sequence[str],
    where: Mapping[str, str],
) -> Comparison:
    (baseline, *other_runs), trials = matched_runs.runs, matched_runs.trials
    for run in matched_runs.runs:
        if missing_names := [name for name in metrics if name not in run.metrics]:
            raise build_unknown_name_error(f"result of {run.label} for the metric", missing_names[0], run.metrics)
    if cost_names := [name for name in metrics if baseline.metrics[name].cost]:
        raise InputError(f"{cost_names[0]} is a cost, which has no per-trial values to test. `leaderboard` shows it.")
    names, mask = list(dict.fromkeys(metrics or baseline.metrics)), trials.build_mask(where)
    values_a = results.read_values(restrict_metrics(baseline, names), trials)
    tests_by_run = []
    for run in other_runs:
        comparable_names = [name for name in names if is_comparable(name, baseline, run)]
        values_b = results.read_values(restrict_metrics(run, comparable_names), trials)
        tests = [
            compare_on_metric(run.metrics[name], [values_a[name]], [values_b[name]], trials, mask)
            for name in comparable_names
        ]
        tests_by_run.append([test for test in tests if test])
    if not (all_tests := [test for run_tests in tests_by_run for test in run_tests]):
        raise InputError(f"No metric was measured in the same way for {baseline.label} and for another system here.")
    corrected_tests = iter(apply_holm_correction(all_tests))
    notes = collect_notes(results, matched_runs.runs, trials, mask, dict.fromkeys(test.metric for test in all_tests))
    differences = {
        system: {test.metric: next(corrected_tests) for test in tests}
        for system, tests in zip(systems, tests_by_run, strict=True)
    }
    return Comparison(matched_runs, differences, notes)


def build_comparison_report(comparisons: Sequence[Comparison], metrics: Sequence[str] = ()) -> Report:
    """Return `comparisons` as tables and JSON. A note names those of `metrics` that could not be tested."""
    tables, records = [], []
    for comparison in comparisons:
        matched_runs, notes = comparison.matched_runs, _build_notes(comparison, metrics)
        tables += [_build_tests_table(comparison, notes), *_build_changed_trials_tables(comparison)]
        records += [
            {
                "suite": matched_runs.smallest_run.suite_title,
                "panel": run.panel_name,
                "a": matched_runs.runs[0].label,
                "b": run.label,
            }
            | {"metrics": {test.metric: test.to_dict() | {"better": test.winner} for test in tests}}
            | {"notes": serialize_notes(notes)}
            for run, tests in comparison.tested_runs
        ]
    return Report(tables, {"comparisons": records}, all(comparison.complete for comparison in comparisons))


def _build_notes(comparison: Comparison, metrics: Sequence[str]) -> list[Note | str]:
    runs = comparison.matched_runs.runs
    notes: list[Note | str] = [
        *comparison.notes,
        *comparison.matched_runs.notes,
        *filter(None, map(describe_incomplete, runs)),
    ]
    for run, tests in comparison.tested_runs:
        if untested := [name for name in metrics if all(test.metric != name for test in tests)]:
            notes.append(Note("untested", f"no comparable values with {runs[0].label}", run.label, tuple(untested)))
    if (test_count := sum(map(len, comparison.differences.values()))) > 1:
        notes.append(
            f"A system is better if p < 0.05 after Holm's correction for the {test_count} tests in this table."
        )
    return notes


def _build_tests_table(comparison: Comparison, notes: Sequence[Note | str]) -> Table:
    baseline, *other_runs = comparison.matched_runs.runs
    columns = [
        Column("system", "System B"),
        *build_columns("Metric", "Trials", "Mixtures", "A", "B"),
        Column("difference", "B − A"),
        *build_columns("Fixed", "Broken", "McNemar p", "p", "Holm p", "Better"),
    ]
    columns = [replace(column, optional=column.name in _OPTIONAL_COLUMNS) for column in columns]
    sections = [
        [_build_test_row(baseline, run, test) for test in tests] for run, tests in comparison.tested_runs if tests
    ]
    title = f"A: {baseline.label}"
    if len(other_runs) == 1:  # the title names system B, so its column is dropped
        title += f" · B: {other_runs[0].label}"
        columns, sections = columns[1:], [[row[1:] for row in rows] for rows in sections]
    title += f" · {comparison.matched_runs.smallest_run.suite_title} · {baseline.panel_name} judges"
    return Table(title, columns, sections, notes)


def _build_test_row(baseline: RunView, run: RunView, test: Difference) -> list[Cell]:
    metric = baseline.metrics[test.metric]
    return [
        run.label,
        metric.heading,
        Number(test.trial_count),
        Number(test.mixture_count),
        Number(test.a, metric.digits),
        Number(test.b, metric.digits),
        Number(test.difference, metric.digits, test.low, test.high),
        *(Number(len(ids)) if metric.is_rate else None for ids in (test.fixed_trials, test.regressed_trials)),
        *(build_p_value_cell(p) for p in (test.mcnemar, test.p_value, test.adjusted_p_value)),
        {"A": baseline.label, "B": run.label, None: "undecided"}[test.winner],
    ]


def _build_changed_trials_tables(comparison: Comparison) -> list[Table]:
    """Return a table of the first trials that B fixed or broke, if there are any and only one system B."""
    baseline, ((_, tests), *other_runs) = comparison.matched_runs.runs[0], comparison.tested_runs
    rows: list[list[Cell]] = [
        [baseline.metrics[test.metric].label, change, trial]
        for test in tests
        for change, ids in (("fixed", test.fixed_trials), ("broken", test.regressed_trials))
        for trial in ids[:_MAX_LISTED_TRIALS]
    ]
    if not rows or other_runs:
        return []
    note = (
        f"At most {_MAX_LISTED_TRIALS} of each are listed. "
        "`--format json` has all, and `tse-bench trials` shows their details."
    )
    return [Table("Trials that B fixed or broke", build_columns("Metric", "Change", "Trial"), [rows], [note])]
