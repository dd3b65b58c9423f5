"""A small plot for each axis of the diagnosis, with a panel for each metric and a curve for each system."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from matplotlib.figure import Figure as MatplotlibFigure

from tse_bench import Figure

from ..plotting import Chart, ChartAxis, Mark, draw_charts
from .axes import AXES, STRETCH_METRIC, Axis
from .findings import Diagnosis
from .points import Point
from .tables import METRIC_COLUMNS

CHART_WIDTH_INCHES = 4.2

LOOK_AHEAD_AXIS = Axis(
    "look-ahead",
    "Look-ahead",
    "The mixture is replaced by noise from some moment on. How long before that moment does the output change?",
    "Look-ahead",
    lambda _grid, _metric_names: iter(()),
)


def plot_axes(diagnoses: Sequence[Diagnosis]) -> Iterator[tuple[Axis, MatplotlibFigure]]:
    """Each axis for which any of `diagnoses` has a value, with its plot."""
    points_by_label = {diagnosis.run.label: diagnosis.points for diagnosis in diagnoses}
    for axis in AXES:
        if metrics := _get_axis_metrics(points_by_label, axis):
            charts = [_build_chart(points_by_label, axis, metric) for metric in metrics]
            column_count = min(len(charts), 2)
            yield axis, draw_charts(charts, width=CHART_WIDTH_INCHES * column_count, column_count=column_count)
    if any(diagnosis.look_ahead for diagnosis in diagnoses):
        chart = _build_look_ahead_chart(diagnoses)
        yield LOOK_AHEAD_AXIS, draw_charts([chart], width=2 * CHART_WIDTH_INCHES, names=list(points_by_label))


def plot_overview(diagnoses: Sequence[Diagnosis]) -> MatplotlibFigure:
    """One figure of how often each of `diagnoses` follows the wrong speaker, with a panel for each axis."""
    has_mixed_metrics = len({diagnosis.metric_names[0] for diagnosis in diagnoses}) > 1
    points_by_label = {}
    for diagnosis in diagnoses:
        if has_mixed_metrics and diagnosis.run.resynthesised:
            points_by_label[f"{diagnosis.run.label} (by voice)"] = _relabel_voice_rate(diagnosis.points)
        else:
            points_by_label[diagnosis.run.label] = diagnosis.points
    charts = [
        replace(_build_chart(points_by_label, axis, metrics[0]), title=axis.title)
        for axis in AXES
        if (metrics := _get_axis_metrics(points_by_label, axis))
    ]
    return draw_charts(charts, width=3 * CHART_WIDTH_INCHES, column_count=3)


def _relabel_voice_rate(points: Sequence[Point]) -> list[Point]:
    """Return `points` with `a-sw` relabelled as `wrong-speaker`, so that they share a panel with other systems."""
    return [
        replace(point, estimates={"wrong-speaker": point.estimates["a-sw"]})
        for point in points
        if "a-sw" in point.estimates
    ]


def _get_axis_metrics(points_by_label: Mapping[str, Sequence[Point]], axis: Axis) -> list[str]:
    axis_points = [point for points in points_by_label.values() for point in points if point.axis is axis]
    measured_names = {metric for point in axis_points for metric in point.estimates}
    return [metric for metric in dict.fromkeys([STRETCH_METRIC, *METRIC_COLUMNS]) if metric in measured_names]


def _build_chart(points_by_label: Mapping[str, Sequence[Point]], axis: Axis, metric: str) -> Chart:
    estimates: dict[str, dict[str, Figure]] = {
        label: {
            point.level.label: point.estimates[metric]
            for point in points
            if point.axis is axis and metric in point.estimates
        }
        for label, points in points_by_label.items()
    }
    labels = list(
        dict.fromkeys(
            label for level_estimates in sorted(estimates.values(), key=len, reverse=True) for label in level_estimates
        )
    )
    series = {
        name: [Mark(Figure(labels.index(label)), estimate) for label, estimate in level_estimates.items()]
        for name, level_estimates in estimates.items()
    }
    heading = METRIC_COLUMNS[metric].heading
    ticks = [label.removesuffix(" dB") if axis.is_ordered else label.replace(" ", "\n") for label in labels]
    if metric in ("wrong-speaker", "a-sw"):  # some levels count another error under these names
        levels = [point.level for points in points_by_label.values() for point in points if point.axis is axis]
        error_names = {level.label: level.error_name for level in levels if level.label in labels}
        if any(error_names.values()):
            heading = "Errors (%) ↓"
            names = [error_names[label] or "wrong speaker" for label in labels]
            ticks = [f"{label}:\n{textwrap.fill(name, 10)}" for label, name in zip(labels, names, strict=True)]
    unit = " (dB)" if any(label.endswith(" dB") for label in labels) else ""
    y_axis = ChartAxis(heading, is_rate=metric != "si-sdr")
    return Chart(ChartAxis(axis.x_label + unit, ticks), y_axis, series, "curves" if axis.is_ordered else "markers")


def _build_look_ahead_chart(diagnoses: Sequence[Diagnosis]) -> Chart:
    """Return a marker for each system, in a row of its own, at its look-ahead among the observed values."""
    probes = {diagnosis.run.label: diagnosis.look_ahead for diagnosis in diagnoses if diagnosis.look_ahead}
    sorted_probes = sorted(probes.values(), key=lambda probe: (probe.kind, probe.milliseconds))
    labels = list(dict.fromkeys(probe.label for probe in sorted_probes))
    names = list(reversed(probes))
    series = {
        name: [Mark(Figure(labels.index(probe.label)), Figure(names.index(name)))] for name, probe in probes.items()
    }
    return Chart(ChartAxis(LOOK_AHEAD_AXIS.x_label, labels), ChartAxis("", names), series, "scatter")
