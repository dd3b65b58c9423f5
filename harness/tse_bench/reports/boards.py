"""Leaderboards: stored runs aggregated into one board for each suite and panel."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .._database.runs import StoredMetric, StoredRun
from ..contracts.costs import COSTS
from ..contracts.notes import Note, format_notes, serialize_notes
from ..contracts.tables import Cell, Column, Number, Report, Table
from ..errors import InputError, ResultNotFoundError, build_unknown_name_error, format_count
from ..results.costs import add_costs
from ..results.dataframes import create_data_frame
from ..results.queries import Results
from ..results.run_labels import label_runs
from ..results.run_views import RunView
from ..results.trials import TrialIndex, get_tag_sort_key
from ..results.values import Values
from ..statistics import Mask
from .aggregation import Figure, Ranking, estimate_metric, rank_systems
from .note_collection import build_notes, describe_board_runs, read_output_states
from .notebook import render_html

MAX_SLICES = 200

SliceOrder = Literal["tag", "score"]


@dataclass(frozen=True)
class Row:
    """One system on one slice of a suite. It has no `rank` if it is an `oracle`, is `outdated` or is not `complete`."""

    system: str
    label: str
    models: str | None
    run: str
    slice: dict[str, str]
    trials: int
    failed: int
    silent: int
    complete: bool
    metrics: dict[str, Figure]
    rank: int | None = None
    mixtures: int = 0
    oracle: bool = False
    outdated: bool = False
    best_metrics: frozenset[str] = frozenset()
    """The metrics that tables show in bold."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, whose keys are a stable format."""
        keys = ("system", "label", "models", "run", "slice", "trials", "failed", "silent", "complete", "rank")
        record = {key: getattr(self, key) for key in (*keys, "mixtures", "oracle", "outdated")}
        return record | {"metrics": {name: estimate.to_dict() for name, estimate in self.metrics.items()}}


@dataclass(frozen=True)
class Board:
    """The rows of one suite and panel: first those for all selected trials, then those for each slice."""

    runs: list[RunView] = field(repr=False)
    metrics: dict[str, StoredMetric] = field(repr=False)
    rows: list[Row]
    notes: list[Note]
    mixtures: int = 0
    ranked_by: str | None = None
    """The name of the metric that ranks the rows."""
    named_metrics: bool = field(default=False, repr=False)
    """The user named the metrics, so the terminal shows them all."""

    @property
    def first_run(self) -> RunView:
        """The run after which the board is named. A later list of the same trials does not rename it."""
        return min(self.runs, key=lambda run: run.started)

    @property
    def title(self) -> str:
        run = self.first_run
        suite = f"{run.suite_title} · {format_count(self.mixtures, 'mixture')} · suite {run.suite[:8]}"
        return f"{suite} · {run.panel_name} judges {run.panel[:8]}"

    @property
    def complete(self) -> bool:
        return all(row.complete for row in self.rows)

    def row(self, system: str, **slice: str) -> Row:
        """Return the row of a `system`, by its name or label. Keywords give the tags of a slice."""
        matching_rows = [row for row in self.rows if system in (row.label, row.system) and row.slice == slice]
        if not matching_rows:
            raise build_unknown_name_error("row for", system, {row.label for row in self.rows})
        sort_keys = {run.run: run.sort_key for run in self.runs}
        return max(matching_rows, key=lambda row: sort_keys[row.run])  # of several rows, the latest

    def to_table(self) -> Table:
        tags = list(dict.fromkeys(tag for row in self.rows for tag in row.slice))
        columns = [Column("rank", "Rank"), *(Column(f"tag:{tag}", tag) for tag in tags), Column("system", "System")]
        columns += [Column(label.lower(), label, optional=True) for label in ("Models", "Trials", "Mixtures", "Failed")]
        columns += [replace(metric.column, optional=not self.named_metrics) for metric in self.metrics.values()]
        slices = itertools.groupby(self.rows, lambda row: row.slice)
        sections = [[self._build_cells(row, tags) for row in rows] for _, rows in slices]
        return Table(self.title, columns, sections, self.notes)

    def to_pandas(self) -> Any:
        """Return a pandas DataFrame of the rows. Each metric has the columns `NAME`, `NAME_low` and `NAME_high`."""
        records = []
        for row in self.rows:
            record: dict[str, object] = {"rank": row.rank, "system": row.label}
            record |= {name: getattr(row, name) for name in ("models", "run", "trials", "mixtures", "failed")}
            for name in self.metrics:
                estimate = row.metrics.get(name, Figure())
                record |= {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
            records.append(record)
        frame = create_data_frame(records, [row.slice for row in self.rows]).astype({"rank": "Int64"})
        frame.attrs["notes"] = serialize_notes(self.notes)
        return frame

    def __str__(self) -> str:
        """The title, a line of means for each row, and the notes."""
        lines = []
        for row in self.rows:
            tags = "".join(f", {tag}={value}" for tag, value in row.slice.items())
            means = [
                f"{name} {estimate.mean:.{self.metrics[name].digits}f}"
                for name, estimate in row.metrics.items()
                if estimate.mean is not None
            ]
            lines.append(f"  {row.label}{tags}: {', '.join(means) or 'no values'}")
        return "\n".join([self.title, *lines, *format_notes(self.notes)])

    def _build_cells(self, row: Row, tags: Sequence[str]) -> list[Cell]:
        estimates = [
            row.metrics.get(name, Figure()).to_cell(metric.digits, best=name in row.best_metrics)
            for name, metric in self.metrics.items()
        ]
        rank = Number(row.rank) if row.rank else None
        counts = map(Number, (row.trials, row.mixtures, row.failed))
        return [rank, *(row.slice.get(tag, "all") for tag in tags), row.label, row.models, *counts, *estimates]

    def _repr_html_(self) -> str:
        return render_html(self.to_table())


def build_report(boards: Sequence[Board], *, ok: bool = True) -> Report:
    """Return `boards` as a command's output. Unless it is `ok`, the command exits with 1."""
    rows = [
        {"suite": run.suite_title, "suite_fingerprint": run.suite, "panel": run.panel_name}
        | {"panel_fingerprint": run.panel, **row.to_dict()}
        for board in boards
        for run in [board.first_run]
        for row in board.rows
    ]
    notes = serialize_notes(note for board in boards for note in board.notes)
    return Report([board.to_table() for board in boards], {"rows": rows, "notes": notes}, ok)


def build_boards(
    results: Results,
    runs: Sequence[StoredRun],
    *,
    metrics: Sequence[str] = (),
    by: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
    sort: SliceOrder = "tag",
    named_metrics: bool = False,
) -> list[Board]:
    """Aggregate `runs` into one board for each suite and panel, ranked by the first metric that has a direction.

    Args:
        results: The workspace that holds the runs.
        runs: One for each row, as `Results.select_board_runs` gives them.
        metrics: Only these metrics and costs.
        by: Add a slice for each value of these tags.
        where: Only the trials with these values of tags. A suite that lacks a tag gets no board, unless all do.
        sort: Order the slices by their `"tag"`, or by their mean `"score"` over the ranked rows, the best first.
        named_metrics: The user named the runs' metrics, so the terminal shows them all, as it does with `metrics`.
    """
    if sort not in ("tag", "score"):
        raise build_unknown_name_error("order of slices called", sort, ["tag", "score"])
    views = results.add_derived_metrics(label_runs(runs), metrics)
    known_names = {name for run in views for name in run.metrics}
    if unknown_names := [name for name in metrics if name not in known_names]:
        if (name := unknown_names[0]) in COSTS:
            raise ResultNotFoundError(f"No run has the cost '{name}'. Measure it with `tse-bench profile`.")
        raise ResultNotFoundError.from_name("metric", name, known_names)
    named_metrics = named_metrics or bool(metrics)
    runs_by_board = defaultdict(list)
    for run in views:
        runs_by_board[run.board].append(run)
    boards, errors = [], []
    with results.open_connection():
        for (suite, _), board_runs in runs_by_board.items():
            trials = results.read_trials(suite, board_runs)
            try:
                slices = _build_slices(trials, by, where or {})
            except InputError as error:
                errors.append(error)
                continue
            if columns := _select_columns(board_runs, metrics):
                if not named_metrics:
                    board_runs = add_costs(board_runs, COSTS)
                    columns = _promote_ranking_metric(columns) | _select_cost_columns(board_runs)
                board = _build_board(results, board_runs, columns, trials, slices, sort)
                boards.append(replace(board, named_metrics=named_metrics))
    if errors and not boards:
        raise errors[0]
    return boards


def _select_columns(runs: Sequence[StoredRun], requested: Sequence[str]) -> dict[str, StoredMetric]:
    """Return the newest definition of each metric, in the order of the run that has the most.

    A metric that only runs on larger suites have must be `requested`, since most rows would lack it.
    """
    metrics = [metric for run in sorted(runs, key=lambda run: run.started) for metric in run.metrics.values()]
    newest = {metric.metric: metric for metric in sorted(metrics, key=lambda metric: not metric.from_larger_run)}
    name_lists = [[name for name, metric in run.metrics.items() if not metric.from_larger_run] for run in runs]
    name_lists = name_lists if any(name_lists) else [list(run.metrics) for run in runs]
    order = requested or [name for names in sorted(name_lists, key=len, reverse=True) for name in names]
    return {name: newest[name] for name in order if name in newest}


def _select_cost_columns(runs: Sequence[StoredRun]) -> dict[str, StoredMetric]:
    """Return the costs that are known for one of `runs`."""
    metrics = [run.metrics[name] for name in COSTS for run in runs if name in run.metrics]
    return {metric.metric: metric for metric in metrics if metric.cost and metric.cost.is_known}


def _promote_ranking_metric(metrics: dict[str, StoredMetric]) -> dict[str, StoredMetric]:
    """Move the `ranking_metric` of the first metric with a direction to the front of `metrics`."""
    name = next((metric.display.ranking_metric for metric in metrics.values() if metric.direction), None)
    return {name: metrics[name]} | metrics if name and name in metrics else metrics


def _build_slices(trials: TrialIndex, by: Sequence[str], where: Mapping[str, str]) -> list[tuple[dict[str, str], Mask]]:
    selected = trials.build_mask(where)
    values = set(zip(*(trials.get_tag_values(tag)[selected] for tag in by), strict=True))
    if len(values) > MAX_SLICES:
        raise InputError(f"Slicing by {' and '.join(by)} gives {len(values):,} slices; the limit is {MAX_SLICES}.")
    slices = [(dict(where), selected)]
    for combination in sorted(values, key=lambda combination: [get_tag_sort_key(value) for value in combination]):
        tags = dict(zip(by, combination, strict=True))
        mask = np.logical_and.reduce([selected, *(trials.get_tag_values(tag) == value for tag, value in tags.items())])
        slices.append(({**where, **tags}, mask))
    return slices


def _build_board(
    results: Results,
    runs: list[RunView],
    metrics: dict[str, StoredMetric],
    trials: TrialIndex,
    slices: list[tuple[dict[str, str], Mask]],
    sort: SliceOrder,
) -> Board:
    selected = slices[0][1]
    comparable_runs = [replace(run, metrics=_select_comparable_metrics(run, metrics)) for run in runs]
    with results.open_connection() as connection:
        values = results.read_values_by_run(comparable_runs)
        states = read_output_states(connection, comparable_runs, trials, selected)
        data_notes = build_notes(connection, comparable_runs, states, values, trials, [mask for _, mask in slices])

    rankings = [
        {name: _rank_runs(comparable_runs, values, metric, mask) for name, metric in metrics.items()}
        for _, mask in slices
    ]
    # The first metric for which any run has a value, even if they have no trial in common.
    ranked_by = next(
        (name for name, ranking in rankings[0].items() if ranking.ranks or ranking.common_trial_count == 0), None
    )
    sections = []
    for (tags, mask), slice_rankings in zip(slices, rankings, strict=True):
        rows = [
            Row(
                system=run.system,
                label=run.label,
                models=run.models,
                run=run.run,
                slice=tags,
                trials=int(run_states.done[mask].sum()),
                mixtures=trials.count_mixtures(mask & run_states.done),
                failed=int(run_states.failed[mask].sum()),
                silent=int(run_states.silent[mask].sum()),
                complete=run.complete,
                oracle=run.oracle,
                outdated=bool(run.outdated_reason),
                metrics={
                    name: estimate_metric(metric, values[index][name], trials.groups, mask)
                    for name, metric in run.metrics.items()
                },
                rank=slice_rankings[ranked_by].ranks.get(index) if ranked_by else None,
                best_metrics=frozenset(name for name, ranking in slice_rankings.items() if index in ranking.best),
            )
            for index, (run, run_states) in enumerate(zip(comparable_runs, states, strict=True))
        ]
        sections.append(sorted(rows, key=lambda row: (not row.complete, row.outdated, row.oracle, row.rank or np.inf)))

    notes = list(describe_board_runs(runs, trials))
    for run, comparable_run in zip(runs, comparable_runs, strict=True):
        if stale_names := tuple(name for name in metrics if name in run.metrics and name not in comparable_run.metrics):
            message = "its values came from another version of the metric, so run it again"
            notes.append(Note("metric-version", message, run.label, stale_names))
    for row in sections[0]:
        is_rankable = row.complete and not row.oracle and not row.outdated
        if ranked_by and is_rankable and not row.metrics.get(ranked_by, Figure()).trials:
            message = f"not ranked, since it has no {ranked_by} (`--metric` can rank by another)"
            notes.append(Note("unranked", message, row.label))
    notes += [note for name, ranking in rankings[0].items() for note in ranking.get_notes(name)]

    order = list(range(len(slices)))
    if sort == "score" and ranked_by:
        order[1:] = sorted(order[1:], key=lambda index: -_average_scores(rankings[index][ranked_by]))
    rows = [row for index in order for row in sections[index]]
    return Board(runs, metrics, rows, notes + data_notes, mixtures=trials.count_mixtures(selected), ranked_by=ranked_by)


def _select_comparable_metrics(run: StoredRun, columns: Mapping[str, StoredMetric]) -> dict[str, StoredMetric]:
    """Return the metrics of `run` that have the same definition as in `columns`."""
    run_metrics = {name: run.metrics[name] for name in columns if name in run.metrics}
    return {name: metric for name, metric in run_metrics.items() if metric.definition == columns[name].definition}


def _rank_runs(runs: Sequence[RunView], values: Sequence[Values], metric: StoredMetric, mask: Mask) -> Ranking[int]:
    """Rank `runs` by their indices. Incomplete and outdated runs and oracles are left out."""
    name = metric.metric
    series = {
        index: values[index][name]
        for index, run in enumerate(runs)
        if run.complete and not run.oracle and not run.outdated_reason
        if name in run.metrics and run.metrics[name].meaningful
    }
    return rank_systems(series, mask, metric.direction, metric.digits)


def _average_scores(ranking: Ranking[int]) -> float:
    return float(np.mean(list(ranking.scores.values()))) if ranking.scores else -np.inf
