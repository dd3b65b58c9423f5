"""Charts of a board: one metric against a tag, a swept option or another metric. Only complete rows are drawn."""

import math
from collections.abc import Collection, Sequence

from tse_bench import Board, Figure
from tse_bench.reports.boards import Row
from tse_bench.results.trials import get_tag_sort_key, parse_tag_number
from tse_bench.utils.text import get_short_key

from .charts import Chart, ChartAxis, Mark
from .sweeps import find_main_key, format_value, get_sort_key, group_runs

MAX_SERIES = 20
_TAG_LABELS = {"snr": "SNR (dB)"}


def build_tag_chart(board: Board, tag: str, metric: str) -> Chart:
    """Return a curve of `metric` for each system of `board`, which must be sliced by `tag`."""
    rows = {(row.label, row.slice[tag]): row for row in board.rows if row.complete and row.slice.get(tag)}
    values = sorted({value for _, value in rows}, key=get_tag_sort_key)
    positions, categories = _assign_positions(values, [parse_tag_number(value) for value in values])
    series = {
        label: [
            Mark(positions[value], estimate)
            for value in values
            if (label, value) in rows and (estimate := _get_estimate(rows[label, value], metric))
        ]
        for label in dict.fromkeys(row.label for row in board.rows if row.complete)
    }
    is_ordered = any(math.isfinite(get_tag_sort_key(value)[0]) for value in values)
    x_axis = ChartAxis(_TAG_LABELS.get(tag, tag), categories)
    return Chart(x_axis, _build_axis(board, metric), series, "curves" if is_ordered else "markers")


def build_option_chart(board: Board, key: str, metric: str) -> Chart:
    """Return a curve of `metric` for each sweep of the option `key`, and a baseline for each other system."""
    rows = _get_unsliced_rows(board)
    groups = group_runs([run for run in board.runs if run.run in rows], key)
    values = sorted((run.overrides[key] for runs in groups.values() for run in runs), key=get_sort_key)
    numbers = {format_value(value): _get_number(value) for value in values}
    positions, categories = _assign_positions(list(numbers), list(numbers.values()))
    series = {
        name: [
            Mark(positions[format_value(run.overrides[key])], estimate)
            for run in runs
            if (estimate := _get_estimate(rows[run.run], metric))
        ]
        for name, runs in groups.items()
    }
    baselines = {
        run.label: estimate
        for run in board.runs
        if key not in run.overrides and run.run in rows and (estimate := _get_estimate(rows[run.run], metric))
    }
    return Chart(ChartAxis(key, categories), _build_axis(board, metric), series, baselines=baselines)


def build_scatter_chart(board: Board, x_metric: str, metric: str) -> Chart:
    """Return a labelled point for each system. Those of a sweep are connected along the option with the most values."""
    rows = _get_unsliced_rows(board)
    runs = [run for run in board.runs if run.run in rows]
    labels_by_series: dict[str, dict[str, str]] = {}
    if key := find_main_key(runs):
        labels_by_series = {
            name: {run.run: f"{get_short_key(key)}={format_value(run.overrides[key])}" for run in group}
            for name, group in group_runs(runs, key).items()
            if len(group) > 1
        }
    swept_ids = {run_id for labels in labels_by_series.values() for run_id in labels}
    for run_id, row in rows.items():
        if run_id not in swept_ids:
            name = f"{row.label} " if row.label in labels_by_series else row.label  # a recipe beside its own sweep
            labels_by_series[name] = {run_id: row.label}
    series = {
        name: [
            Mark(x, y, label + (x.mark or y.mark))
            for run_id, label in labels.items()
            if (x := _get_estimate(rows[run_id], x_metric)) and (y := _get_estimate(rows[run_id], metric))
        ]
        for name, labels in labels_by_series.items()
    }
    return Chart(_build_axis(board, x_metric), _build_axis(board, metric), series, "scatter")


def _assign_positions(
    values: Sequence[str], numbers: Collection[float | None]
) -> tuple[dict[str, Figure], Sequence[str]]:
    """Return the x of each of `values`, and the categories. Unless all have `numbers`, they are equally spaced."""
    if None in numbers:
        return {value: Figure(index) for index, value in enumerate(values)}, values
    return {value: Figure(number) for value, number in zip(values, numbers, strict=True)}, ()


def _build_axis(board: Board, metric: str) -> ChartAxis:
    return ChartAxis(board.metrics[metric].heading, is_rate=board.metrics[metric].is_rate)


def _get_unsliced_rows(board: Board) -> dict[str, Row]:
    return {row.run: row for row in board.rows if row.complete and row.slice == board.rows[0].slice}


def _get_estimate(row: Row, metric: str) -> Figure | None:
    estimate = row.metrics.get(metric)
    return estimate if estimate and estimate.mean is not None else None


def _get_number(value: object) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value) else None
