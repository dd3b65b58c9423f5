"""Computing a table's values: the runs of each block of columns, their means over seeds, and the paired tests."""

import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np

from tse_bench import Figure, InputError
from tse_bench.contracts.costs import COSTS, Cost
from tse_bench.contracts.notes import Note
from tse_bench.errors import ResultNotFoundError, build_unknown_name_error, format_list
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredMetric, StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.results.trials import get_tag_sort_key
from tse_bench.statistics import Mask, Series, get_defined_mask

from ..analysis.paired_test import Difference, apply_holm_correction, average_seeds, compare_on_metric, restrict_metrics
from ..analysis.run_matching import MatchedRuns, RunMatcher, describe_incomplete
from ..formats.latex_text import join_latex
from .spec import BlockSpec, RowSpec, Spec

MAX_BLOCKS = 24

log = logging.getLogger("tse_bench")


@dataclass
class CellStatistics:
    """A row's measured value of one metric."""

    estimate: Figure
    """The mean of the seeds' means, with an interval that covers the choice of trials and not that of seeds."""
    seed_means: list[float] = field(default_factory=list)
    test: Difference | None = None
    series: Series | None = None
    """Each trial's value, averaged over the seeds."""

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation over the seeds, if there are several."""
        return float(np.std(self.seed_means, ddof=1)) if len(self.seed_means) > 1 else None


@dataclass(frozen=True, kw_only=True)
class MeasuredBlock:
    """A block of columns. Its lists have an item for each row of the spec."""

    label: str
    matched_runs: MatchedRuns
    where: dict[str, str]
    mask: Mask
    metrics: dict[str, StoredMetric]
    runs: Sequence[Sequence[StoredRun]]
    cells: list[dict[str, CellStatistics]]
    distinct_runs: Sequence[Sequence[StoredRun]]
    """The seeds: of a row's `runs` with identical outputs, only the first."""
    reported: list[dict[str, Decimal]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def aggregate_blocks(results: Results, spec: Spec) -> list[MeasuredBlock]:
    """Return the blocks of the table that `spec` describes, filled from `results`."""
    matchers: dict[object, RunMatcher] = {}
    metrics = list(dict.fromkeys(name for block in spec.blocks for name in block.metrics))
    blocks: list[MeasuredBlock] = []
    with results.open_connection():
        for block in spec.blocks:
            if (key := (block.suite, block.split, block.judges)) not in matchers:
                matchers[key] = RunMatcher(results, metrics, suite=block.suite, split=block.split, judges=block.judges)
            blocks += _measure_block(matchers[key], spec, block)
        # With `gaps`, a misspelt name would otherwise give an empty row.
        names = [name for block in spec.blocks for row in spec.rows for name in block.get_system_names(row)]
        for name in dict.fromkeys(names):
            if not any(matcher.has_runs(name) for matcher in matchers.values()):
                labels = {run.label for matcher in matchers.values() for run in matcher.board_runs}
                raise ResultNotFoundError.from_name("", name, labels)
        for measured_block in blocks:
            runs, trials = measured_block.matched_runs.runs, measured_block.matched_runs.trials
            measured_block.notes.extend(
                collect_notes(results, runs, trials, measured_block.mask, measured_block.metrics)
            )

    if len(blocks) > 1:
        blocks = [replace(block, label=block.label or block.matched_runs.smallest_run.suite_title) for block in blocks]
    if len({block.label for block in blocks}) < len(blocks):
        raise InputError("Two blocks of columns have the same heading. Give each [[columns]] a `label` of its own.")
    tested_cells = [cell for block in blocks for row in block.cells for cell in row.values() if cell.test]
    corrected_tests = apply_holm_correction([cell.test for cell in tested_cells if cell.test])
    for cell, test in zip(tested_cells, corrected_tests, strict=True):
        cell.test = test
    reported = [_parse_reported_values(row, blocks) for row in spec.rows]
    return [replace(block, reported=[row.get(block.label, {}) for row in reported]) for block in blocks]


def _measure_block(matcher: RunMatcher, spec: Spec, block: BlockSpec) -> Iterator[MeasuredBlock]:
    """Yield the measured `block`, or with `block.by` one block for each value of that tag."""
    names_by_row = [block.get_system_names(row) for row in spec.rows]
    names_by_row = [row if not spec.gaps or all(map(matcher.has_runs, row)) else [] for row in names_by_row]
    if not (names := list(dict.fromkeys(name for row in names_by_row for name in row))):
        raise InputError(f"No row has a result for the block '{block.label or block.suite or block.metrics[0]}'.")
    matched_runs = _select_largest_match(matcher, names, block.metrics, spec.gaps)
    if messages := [message for run in matched_runs.runs if (message := describe_incomplete(run))]:
        raise InputError(
            format_list("A table takes only complete runs. Run these again, `delete` them, or give a run id:", messages)
        )
    run_by_name = dict(zip(names, matched_runs.runs, strict=True))
    runs = [[run_by_name[name] for name in row] for row in names_by_row]
    for row_spec, row_runs in zip(spec.rows, runs, strict=True):
        if len({run.run for run in row_runs}) < len(row_runs):
            raise InputError(f"The row '{row_spec.name}' names one run twice, in `systems`: {row_spec.systems}.")
    metrics = {name: _resolve_metric(name, matched_runs.runs, spec.gaps) for name in block.metrics}
    value_list = matcher.results.read_values_by_run(
        [restrict_metrics(run, block.metrics) for run in matched_runs.runs], matched_runs.trials
    )
    values = {run.run: run_values for run, run_values in zip(matched_runs.runs, value_list, strict=True)}
    distinct_runs = [_drop_duplicate_runs(matcher.results, row, matched_runs.trials.ids) for row in runs]

    for label, where, mask in _build_slices(block, matched_runs):
        measured_block = MeasuredBlock(
            label=label,
            matched_runs=matched_runs,
            where=where,
            mask=mask,
            metrics=metrics,
            runs=runs,
            cells=[{} for _ in runs],
            distinct_runs=distinct_runs,
        )
        for name in metrics:
            _fill_column(measured_block, name, values, spec.baseline_row)
        yield measured_block


def _select_largest_match(matcher: RunMatcher, names: Sequence[str], metrics: Sequence[str], gaps: bool) -> MatchedRuns:
    """Choose the block's suite: the one with the most trials among those with the most `metrics`.

    `matcher` supplies only runs that count. Raises `InputError` unless all suites are subsets of the largest one.
    """
    matches = sorted(matcher.match_runs(names), key=lambda match: -len(match.trials.ids))
    largest = matches[0]
    for match in matches[1:]:
        common_trials = matcher.find_common_trials([*largest.runs, *match.runs])
        is_subset = common_trials and len(common_trials.ids) == len(match.trials.ids)
        if match.smallest_run.panel != largest.smallest_run.panel or not is_subset:
            raise _build_ambiguity_error([match.smallest_run for match in matches])
    selected = max(matches, key=lambda match: sum(name in run.metrics for run in match.runs for name in metrics))
    has_all_metrics = all(name in run.metrics for run in selected.runs for name in metrics)
    if len(selected.trials.ids) < len(largest.trials.ids) and (has_all_metrics or gaps):
        missing_names = ", ".join(name for name in metrics if any(name not in run.metrics for run in largest.runs))
        suite_title = selected.smallest_run.suite_title
        log.warning(f"The table uses {suite_title}, as not all runs on more trials have {missing_names}.")
    return selected


def _build_ambiguity_error(runs: Sequence[StoredRun]) -> InputError:
    """Return an error that lists the spec keys which select each board of `runs`, by name if names differ."""
    keys: dict[str, list[str | None]] = {
        "suite": [run.suite_name for run in runs],
        "split": [run.split for run in runs],
        "judges": [run.panel_name for run in runs],
    }
    if key := next((key for key, values in keys.items() if len(set(values) - {None}) > 1), None):
        choices = [f'{key} = "{value}"' for value in keys[key] if value]
    else:
        choices = [f'suite = "{run.suite[:8]}" and judges = "{run.panel[:8]}", for {run.suite_title}' for run in runs]
    heading = "These systems have results on several suites or judges. Write one of these at the top of the spec:"
    return InputError(format_list(heading, list(dict.fromkeys(choices))))


def _resolve_metric(name: str, runs: Sequence[StoredRun], gaps: bool) -> StoredMetric:
    """Return the metric `name`. All `runs` must have it, unless `gaps` is set, and with equal definitions."""
    run_by_definition = {run.metrics[name].definition: run for run in runs if name in run.metrics}
    unmeasured_labels = [run.label for run in runs if name not in run.metrics]
    if not run_by_definition and name in COSTS:
        raise InputError(f"No row has the cost '{name}'. Measure it with `tse-bench profile`.")
    if not run_by_definition:
        raise ResultNotFoundError.from_name(
            "metric", name, {metric_name for run in runs for metric_name in run.metrics}
        )
    if len(run_by_definition) > 1:
        labels = " and ".join(run.label for run in run_by_definition.values())
        raise InputError(f"{labels} have {name} from different versions of the metric. Score the older one again.")
    if not gaps and unmeasured_labels:
        command = "profile" if name in COSTS else f"rescore --metric {name}"
        raise InputError(
            f"{name} was not measured for {', '.join(unmeasured_labels)}. "
            f"Measure it with `tse-bench {command}`, "
            "or write `gaps = true` in the spec to show a dash."
        )
    return next(iter(run_by_definition.values())).metrics[name]


def _build_slices(block: BlockSpec, matched_runs: MatchedRuns) -> Iterator[tuple[str, dict[str, str], Mask]]:
    """Yield the heading, tag filter and trial mask of each slice of `block`."""
    mask = matched_runs.trials.build_mask(block.where)
    if not block.by:
        yield block.label or ", ".join(f"{tag} = {value}" for tag, value in block.where.items()), block.where, mask
        return
    tag_values = matched_runs.trials.get_tag_values(block.by)
    if len(distinct_values := set(tag_values[mask])) > MAX_BLOCKS:
        raise InputError(
            f"The tag '{block.by}' has {len(distinct_values):,} values; a table holds at most {MAX_BLOCKS} blocks."
        )
    for value in sorted(distinct_values, key=get_tag_sort_key):
        heading = join_latex(block.label or f"{block.by} =", " ", value or "(none)")
        yield heading, block.where | {block.by: value}, mask & (tag_values == value)


def _fill_column(
    block: MeasuredBlock, name: str, values: Mapping[str, Mapping[str, Series]], baseline: int | None
) -> None:
    """Add each row's cell for the metric `name`, and its test against the baseline."""
    metric, trials = block.metrics[name], block.matched_runs.trials
    seeds_by_row: dict[int, list[Series]] = {}
    for row, runs in enumerate(block.distinct_runs):
        if not runs or any(name not in run.metrics for run in runs):
            continue
        if costs := [cost for run in runs if (cost := run.metrics[name].cost)]:
            block.cells[row][name] = CellStatistics(Figure.from_cost(_average_costs(costs)))
            continue
        if not all(run.metrics[name].meaningful for run in runs):
            block.cells[row][name] = CellStatistics(Figure(meaningful=False))
            continue
        seeds = [values[run.run][name] for run in runs]
        series = average_seeds(seeds)
        mask = block.mask & get_defined_mask(series)
        if mask.any():
            seeds_by_row[row] = seeds
            means = [estimate_mean(seed, trials.groups, mask, metric.scale).mean or 0.0 for seed in seeds]
            block.cells[row][name] = CellStatistics(
                estimate_mean(series, trials.groups, mask, metric.scale), means, series=series
            )
    if baseline in seeds_by_row and metric.direction:
        baseline_seeds = seeds_by_row.pop(baseline)
        for row, seeds in seeds_by_row.items():
            block.cells[row][name].test = compare_on_metric(metric, baseline_seeds, seeds, trials, block.mask)


def _average_costs(costs: Sequence[Cost]) -> Cost:
    """Return the mean over a row's seeds, which is declared if one of them is, and has no value if one has none."""
    values = [cost.value for cost in costs if cost.value is not None]
    return Cost(
        costs[0].name,
        float(np.mean(values)) if len(values) == len(costs) else None,
        is_declared=any(cost.is_declared for cost in costs),
        is_offline=any(cost.is_offline for cost in costs),
    )


def _drop_duplicate_runs(results: Results, runs: list[RunView], trial_ids: Sequence[str]) -> list[RunView]:
    """Of the `runs` that have identical outputs for `trial_ids`, keep the first."""
    if len(runs) < 2:
        return runs
    query = """
        SELECT bit_xor(hash(trial, audio)) AS digest FROM outputs
        WHERE run = ? AND trial IN (SELECT unnest(from_json(?, '["VARCHAR"]')))
    """
    runs_by_digest: dict[int, RunView] = {}
    for run in runs:
        [record] = results.query(query, [run.run, json.dumps(trial_ids)])
        runs_by_digest.setdefault(record["digest"], run)
    return list(runs_by_digest.values())


def _parse_reported_values(row: RowSpec, blocks: Sequence[MeasuredBlock]) -> dict[str, dict[str, Decimal]]:
    """Return the validated `reported` values of `row`, by block label and metric."""
    if isinstance(row.reported, str):
        return {}  # `quote_reported_rows` fills it
    metrics = {block.label: block.metrics for block in blocks}
    is_nested = all(isinstance(values, dict) for values in row.reported.values())
    if not is_nested and len(blocks) > 1:
        example = f'reported."{blocks[0].label}" = {{ {next(iter(blocks[0].metrics))} = 1.23 }}'
        raise InputError(f"The row '{row.name}' must say which block its values belong to, as in: {example}")
    values_by_block = row.reported if is_nested else {blocks[0].label: row.reported}
    for label, values in values_by_block.items():
        if label not in metrics:
            raise build_unknown_name_error(f"block of columns, for the row '{row.name}', called", label, metrics)
        for name, value in values.items():
            if name not in metrics[label]:
                raise build_unknown_name_error(f"column, for the row '{row.name}', of the metric", name, metrics[label])
            if type(value) not in (int, Decimal) or not math.isfinite(Decimal(value)):
                raise InputError(f"The row '{row.name}' reports {name} as '{value}'. Write a number, without quotes.")
    return {
        label: {name: Decimal(value) for name, value in values.items()} for label, values in values_by_block.items()
    }
