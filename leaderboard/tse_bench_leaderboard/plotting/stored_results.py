"""`plot`: selecting stored results, and drawing them with the notes that concern the figure."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from matplotlib.figure import Figure as MatplotlibFigure

from tse_bench import Bench, Board, Figure, InputError, NoteWarning
from tse_bench.contracts.costs import COSTS
from tse_bench.contracts.notes import Note, select_notes
from tse_bench.errors import ResultNotFoundError, build_unknown_name_error, format_list
from tse_bench.reports.boards import build_boards
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.utils.text import as_list

from .boards import MAX_SERIES, build_option_chart, build_scatter_chart, build_tag_chart
from .charts import COLUMN_WIDTH_INCHES, Chart, draw_charts
from .sweeps import get_sort_key

MIN_WIDTH_INCHES, MAX_WIDTH_INCHES = 2.0, 20.0
_RANKING_NOTE_KINDS = ("unranked", "common-trials", "oracle")
_CHART_BUILDERS = {"option": build_option_chart, "metric": build_scatter_chart, "tag": build_tag_chart}


class Plot(NamedTuple):
    figure: MatplotlibFigure
    board: Board
    """The values that are drawn, with the notes that concern them."""


def plot_results(
    bench: Bench,
    *,
    x: str,
    metrics: Sequence[str],
    systems: Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    log: Sequence[str] = (),
    x_label: str | None = None,
    width: float = COLUMN_WIDTH_INCHES,
    suite: str | None = None,
    split: str | None = None,
    judges: str | None = None,
) -> MatplotlibFigure:
    """Draw stored results with their 95% intervals. Each note that concerns the figure is a `NoteWarning`.

    Args:
        bench: Its workspace holds the results.
        x: A swept option, a metric or a tag, looked up in that order. `tag:NAME` is always a tag.
        metrics: A panel is drawn for each.
        systems: Only these systems, in this order, and their sweeps. If `x` is an option, a system that has no sweep
            of it is a horizontal line.
        where: Only the trials that have these values of tags.
        log: Those of `x` and `metrics` that get a logarithmic axis.
        x_label: Replaces the label of the x axis.
        width: The figure's width in inches. The default fits one column of a two-column paper.
        suite: As for `Bench.leaderboard`, and so are `split` and `judges`. They must select one board.
    """
    figure, board = build_plot(
        bench.results,
        x=x,
        metrics=as_list(metrics),
        systems=as_list(systems),
        where={tag: str(value) for tag, value in (where or {}).items()},
        log=as_list(log),
        x_label=x_label,
        width=width,
        suite=suite,
        split=split,
        judges=judges,
    )
    for note in board.notes:
        warnings.warn(NoteWarning(note), stacklevel=2)
    return figure


def build_plot(
    results: Results,
    *,
    x: str,
    metrics: Sequence[str],
    systems: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
    log: Sequence[str] = (),
    x_label: str | None = None,
    width: float = COLUMN_WIDTH_INCHES,
    **filters: Any,
) -> Plot:
    """Return the figure and its board. The arguments are those of `plot_results`."""
    if not metrics:
        raise InputError("Name at least one metric to draw, with --metric.")
    if not MIN_WIDTH_INCHES <= width <= MAX_WIDTH_INCHES:
        raise InputError(f"width must be from {MIN_WIDTH_INCHES:g} to {MAX_WIDTH_INCHES:g} inches, got {width:g}.")
    if unknown_names := [name for name in log if name not in (x, *metrics)]:
        raise build_unknown_name_error("axis for --log called", unknown_names[0], [x, *metrics])
    with results.open_connection():
        runs = _select_systems(results.select_board_runs(metrics=[x, *metrics], **filters), systems)
        kind, name, runs = _resolve_x(results, runs, x)
        if kind == "option":
            swept_systems = {run.base_system for run in runs if name in run.overrides}
            runs = [run for run in runs if name in run.overrides or (systems and run.base_system not in swept_systems)]
        names = list(dict.fromkeys([*metrics, name] if kind == "metric" else metrics))
        board = _build_board(results, runs, names, by=[name] if kind == "tag" else [], where=where)

    charts = []
    for metric in dict.fromkeys(metrics):
        chart = _CHART_BUILDERS[kind](board, name, metric)
        _check_chart(chart, x, metric, is_x_log=x in log)
        x_axis = replace(chart.x, label=chart.x.label if x_label is None else x_label, is_log=x in log)
        charts.append(replace(chart, x=x_axis, y=replace(chart.y, is_log=metric in log)))
    column_count = min(len(charts), max(math.floor(width / COLUMN_WIDTH_INCHES), 1))
    if kind == "tag" and (untagged_rows := [row for row in board.rows if row.slice.get(name) == ""]):
        note = Note("not-drawn", f"Trials without the tag {name} are not drawn", trial_count=untagged_rows[0].trials)
        board = replace(board, notes=[note, *board.notes])
    # Not by rank, which would give a system another style for each metric.
    names = sorted({name for chart in charts for name in chart.series}, key=get_sort_key)
    names = [name for name in systems if name in names] + names
    return Plot(draw_charts(charts, width=width, column_count=column_count, names=names), board)


def _select_systems(runs: Sequence[RunView], systems: Sequence[str]) -> list[RunView]:
    names_by_run = [{run.system, run.base_system, run.label} for run in runs]
    known_names = set[str]().union(*names_by_run)
    if unknown_names := [name for name in systems if name not in known_names]:
        raise ResultNotFoundError.from_name("", unknown_names[0], known_names)
    return [run for run, names in zip(runs, names_by_run, strict=True) if not systems or names.intersection(systems)]


def _resolve_x(results: Results, runs: Sequence[RunView], x: str) -> tuple[str, str, list[RunView]]:
    """Return the kind and the name of `x`, and those of `runs` whose board has it."""
    runs_by_name = defaultdict(list)
    for board in dict.fromkeys(run.board for run in runs):
        board_runs = [run for run in runs if run.board == board]
        tags = results.read_trials(board[0], board_runs).tags
        for run in board_runs:
            for kind, names in ("option", run.overrides), ("metric", run.metrics), ("tag", tags):
                for name in names:
                    runs_by_name[kind, name].append(run)
    for kind, name in ("option", x), ("metric", x), ("tag", x.removeprefix("tag:")):
        if matching_runs := runs_by_name.get((kind, name)):
            # A run is also listed on every smaller board that it covers, which must not make its own one ambiguous.
            direct_runs = [run for run in matching_runs if not run.source_suite_title]
            boards = {run.board for run in direct_runs or matching_runs}
            return kind, name, [run for run in runs if run.board in boards]
    if x in COSTS:
        raise ResultNotFoundError(f"No system has the cost {x}. `tse-bench profile --system NAME` measures it.")
    raise build_unknown_name_error("swept option, stored metric or tag", x, {name for _, name in runs_by_name})


def _build_board(
    results: Results,
    runs: Sequence[RunView],
    metrics: Sequence[str],
    by: Sequence[str],
    where: Mapping[str, str] | None,
) -> Board:
    """Return the one board of the `runs` that count and that has all `metrics`, with notes on what is not drawn."""
    notes_by_board: dict[tuple[str, str], list[Note]] = {run.board: [] for run in runs}
    valid_runs = []
    for run in runs:
        if reason := _explain_exclusion(run):
            notes_by_board[run.board].append(Note("not-drawn", f"not drawn, since {reason}", run.label))
        else:
            valid_runs.append(run)
    if not valid_runs:
        lines = [str(note) for notes in notes_by_board.values() for note in notes]
        raise InputError(format_list("There is no complete, current run to draw:", lines))
    boards = build_boards(results, valid_runs, metrics=metrics, by=by, where=where)
    boards = [board for board in boards if len(board.metrics) == len(metrics)]
    if not boards:
        raise ResultNotFoundError(f"No board has all of the metrics {', '.join(metrics)}. `rescore` can add them.")
    if len(boards) > 1:
        heading = "A figure shows one board. Choose it with --suite, --split or --judges, by name or hash:"
        raise InputError(format_list(heading, [board.title for board in boards]))
    [board] = boards
    board_notes = [note for note in select_notes(board.notes, metrics) if isinstance(note, Note)]
    board_notes = [note for note in board_notes if note.kind not in _RANKING_NOTE_KINDS]
    notes = [*notes_by_board[board.first_run.board], *_describe_missing_values(board), *board_notes]
    return replace(board, notes=notes)


def _explain_exclusion(run: RunView) -> str | None:
    if not run.complete:
        return f"its run is incomplete ({run.status})"
    # A value of a swept option has one point, so an earlier recipe of the same name does not count.
    return run.explain_replacement() if run.overrides else run.outdated_reason


def _describe_missing_values(board: Board) -> Iterator[Note]:
    for row in board.rows:
        names = tuple(name for name in board.metrics if row.metrics.get(name, Figure()).mean is None)
        if names and row.slice == board.rows[0].slice:
            yield Note("not-drawn", "not drawn where it has no value", row.label, names)


def _check_chart(chart: Chart, x: str, metric: str, *, is_x_log: bool) -> None:
    if not any(chart.series.values()):
        raise InputError(f"No system has a value of {metric} to draw against {x}.")
    if is_x_log and chart.x.categories:
        raise InputError(f"--log {x} needs numbers, got {', '.join(chart.x.categories)}.")
    if (count := sum(map(bool, chart.series.values())) + len(chart.baselines)) > MAX_SERIES:
        raise InputError(f"The figure has {count} series; the limit is {MAX_SERIES}. Choose some with --system.")
