"""Charts as plain data, and the code that draws them with their 95% intervals."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from numpy.typing import NDArray

from tse_bench import Figure, InputError

from .labels import arrange_labels, label_curve, label_point
from .style import Style, StyledFigure, apply_style, assign_styles

COLUMN_WIDTH_INCHES = 3.15  # 80 mm

_MIN_LABELLED_WIDTH_INCHES = 4.0  # a narrower chart has no room for names beside its curves, so it gets a legend
_MAX_CHART_HEIGHT_INCHES = 3.4
_MAX_CONNECTED_LABELS = 8  # with more connected marks, a scatter chart labels only the ends of each line
_TICK_ROTATION_DEGREES = 40
_DODGE_STEP = 3.0  # points between the markers of adjacent series
_MAX_DODGE_WIDTH = 26.0  # points
_COINCIDENCE_TOLERANCE = 0.025  # a fraction of each axis's range


class Mark(NamedTuple):
    """A marker at two estimates, which must have means. Each interval is drawn as a bar."""

    x: Figure
    y: Figure
    label: str = ""
    """Written beside the marker of a scatter chart."""


@dataclass(frozen=True)
class ChartAxis:
    label: str
    categories: Sequence[str] = ()
    """The tick labels of the positions 0, 1, 2 and so on. Empty for a numeric axis."""
    is_log: bool = False
    is_rate: bool = False
    """A linear axis then starts at 0 and spans at least 10%."""


@dataclass(frozen=True)
class Chart:
    """One panel of a figure. A series has the same style in all the charts of a figure."""

    x: ChartAxis
    y: ChartAxis
    series: Mapping[str, Sequence[Mark]]
    kind: Literal["curves", "markers", "scatter"] = "curves"
    """`curves` and the unconnected `markers` are offset sideways. A `scatter` chart has labelled, hollow markers."""
    baselines: Mapping[str, Figure] = field(default_factory=dict)
    """Estimates that do not depend on x, drawn as horizontal lines."""
    title: str = ""


def draw_charts(
    charts: Sequence[Chart], *, width: float, column_count: int = 1, names: Sequence[str] = ()
) -> MatplotlibFigure:
    """Return a figure with a panel for each of `charts`.

    Args:
        charts: The panels, row by row.
        width: The figure's width in inches.
        column_count: The number of panels in a row.
        names: Series that get the first styles, so that they look the same in several figures.
    """
    styles = assign_styles([*names, *(name for chart in charts for name in (*chart.series, *chart.baselines))])
    chart_width, row_count = width / column_count, max(math.ceil(len(charts) / column_count), 1)
    has_scatter = any(chart.kind == "scatter" for chart in charts)
    has_legend = has_scatter or chart_width < _MIN_LABELLED_WIDTH_INCHES
    chart_height = min((0.78 if has_scatter else 0.6) * chart_width, _MAX_CHART_HEIGHT_INCHES)
    if category_count := max((len(chart.y.categories) for chart in charts), default=0):
        chart_height = 0.8 + 0.3 * category_count
    elif not has_legend:  # the names of the curves form a column
        chart_height = max(chart_height, 0.7 + 0.15 * len(styles))
    with apply_style():
        figure = StyledFigure((width, chart_height * row_count), layout="constrained")
        legend_lines: dict[str, Line2D] = {}
        for index, chart in enumerate(charts):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            axes.set_title(chart.title, loc="left", fontsize=10, fontweight="bold")
            draw_series = _draw_scatter if chart.kind == "scatter" else _draw_curves
            lines = draw_series(axes, chart, styles)
            lines |= {name: _draw_baseline(axes, value, styles[name]) for name, value in chart.baselines.items()}
            _configure_axis(axes, "x", chart.x, [mark.x for marks in chart.series.values() for mark in marks])
            y_estimates = [mark.y for marks in chart.series.values() for mark in marks]
            _configure_axis(axes, "y", chart.y, [*y_estimates, *chart.baselines.values()])
            if column_count == 1 and index + 1 < len(charts) and charts[index + 1].x == chart.x:
                axes.set_xlabel("")
            if has_legend:
                legend_lines |= lines
            else:
                for name, line in lines.items():
                    label_curve(axes, line, name)
        if legend_lines:
            _add_legend(figure, {name: legend_lines[name] for name in styles if name in legend_lines})
        _finish_layout(figure)
    return figure


def _draw_curves(axes: Axes, chart: Chart, styles: Mapping[str, Style]) -> dict[str, Line2D]:
    """Draw each series with an offset in display coordinates, which keeps equal values visible. Returns the lines."""
    series = {name: chart.series[name] for name in styles if chart.series.get(name)}
    level_count = len({mark.x.mean for marks in series.values() for mark in marks})
    level_spacing = axes.bbox.width * 72 / axes.figure.dpi / max(level_count, 1)
    max_step = _DODGE_STEP if chart.kind == "curves" else 2 * _DODGE_STEP
    step = min(max_step, min(_MAX_DODGE_WIDTH, level_spacing / 3) / max(len(series) - 1, 1))
    lines = {}
    for index, (name, marks) in enumerate(series.items()):
        (x, _, _), (y, bottom, top) = _get_bounds(marks)
        colour, marker, dashes = styles[name]
        shift = ScaledTranslation(step * (index - (len(series) - 1) / 2) / 72, 0, axes.figure.dpi_scale_trans)
        transform = axes.transData + shift
        [lines[name]] = axes.plot(x, y, color=colour, marker=marker, ms=4.2, lw=1.2)
        lines[name].set(transform=transform, linestyle=dashes if chart.kind == "curves" else "")
        bars = np.array([[x, bottom], [x, top]]).transpose(2, 0, 1)
        axes.add_collection(
            LineCollection(list(bars), colors=colour, lw=0.9, alpha=0.6, transform=transform), autolim=False
        )
        axes.update_datalim(np.concatenate(bars))
    axes.margins(x=0.08)
    return lines


def _draw_scatter(axes: Axes, chart: Chart, styles: Mapping[str, Style]) -> dict[str, Line2D]:
    """Draw each mark with its label, and connect those of a series. Returns the lines of series with several marks."""
    bounds = _get_bounds([mark for marks in chart.series.values() for mark in marks])
    tolerances = _COINCIDENCE_TOLERANCE * np.ptp(bounds, axis=(1, 2))
    lines: dict[str, Line2D] = {}
    centres = np.empty((0, 2))
    connected_count = sum(len(marks) for marks in chart.series.values() if len(marks) > 1)
    for name, marks in chart.series.items():
        if not marks:
            continue
        (x, left, right), (y, bottom, top) = _get_bounds(marks)
        colour, marker, dashes = styles[name]
        # A marker that coincides with those of earlier series is enlarged to enclose them.
        coincident_count = (np.abs(centres - [x[0], y[0]]) <= tolerances).all(1).sum() if len(marks) == 1 else 0
        centres = np.vstack([centres, np.column_stack([x, y])])
        size = 5.5 + 4 * min(coincident_count, 3)
        [line] = axes.plot(x, y, color=colour, marker=marker, ls=dashes, lw=1.0, ms=size, mfc="none", mew=1.3)
        bars = np.concatenate([[[left, y], [right, y]], [[x, bottom], [x, top]]], axis=2).transpose(2, 0, 1)
        axes.add_collection(LineCollection(list(bars), colors=colour, lw=0.9, alpha=0.4))
        for index, mark in enumerate(marks):
            if mark.label and (connected_count <= _MAX_CONNECTED_LABELS or index in (0, len(marks) - 1)):
                label_point(axes, line, index, mark.label)
        if len(marks) > 1:
            lines[name] = line
    axes.margins(0.1)
    return lines


def _draw_baseline(axes: Axes, estimate: Figure, style: Style) -> Line2D:
    mean, low, high = _get_mean_and_bounds(estimate)
    axes.axhspan(low, high, color=style.colour, alpha=0.1, lw=0)
    line = axes.axhline(mean, color=style.colour, ls=style.dashes, lw=1.0, zorder=1.5)
    line.set(marker=style.marker, markevery=[1], markersize=4.2, clip_on=False)
    return line


def _configure_axis(axes: Axes, name: Literal["x", "y"], axis: ChartAxis, estimates: Sequence[Figure]) -> None:
    """Set the label, scale, ticks and limits of the axis `name`, on which `estimates` are drawn."""
    matplotlib_axis = axes.xaxis if name == "x" else axes.yaxis
    set_scale: Callable[..., object] = axes.set_xscale if name == "x" else axes.set_yscale
    set_limits: Callable[..., object] = axes.set_xlim if name == "x" else axes.set_ylim
    matplotlib_axis.set_label_text(axis.label)
    means, lows, highs = np.array([_get_mean_and_bounds(estimate) for estimate in estimates]).reshape(-1, 3).T
    levels = sorted(set(means))
    if axis.categories:
        matplotlib_axis.set_ticks(range(len(axis.categories)), axis.categories)
        matplotlib_axis.grid(name == "y")
        set_limits(-0.5, len(axis.categories) - 0.5)
    elif axis.is_log:
        if levels[0] < 0:
            raise InputError(f"{axis.label} has the negative value {levels[0]:g}, so its axis cannot be logarithmic.")
        # Below the lowest decade the scale is linear, so that it includes zero.
        min_power = math.floor(math.log10(min((level for level in levels if level > 0), default=1)))
        max_power = math.ceil(math.log10(max(highs.max(), 10**min_power)))
        steps = (1, 2, 5) if max_power - min_power <= (3 if name == "y" else 1) else (1,)
        ticks = [0, *(step * 10.0**power for power in range(min_power, max_power + 1) for step in steps)]
        set_scale("symlog", linthresh=10.0**min_power, linscale=0.4)
        axes.autoscale_view()
        limits = tuple(matplotlib_axis.get_view_interval())
        matplotlib_axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        lower_limit = limits[0] if lows.min() >= 10.0**min_power else min(limits[0], -0.2 * 10.0**min_power)
        set_limits(lower_limit, limits[1])
    elif axis.is_rate:
        max_value = min(highs.max(initial=10), 100)
        set_limits(-0.04 * max_value, 1.04 * max_value)
    elif name == "x" and all(float(level).is_integer() for level in levels) and (highs == means).all():
        if len(levels) <= 8 and all(b - a >= (levels[-1] - levels[0]) / 8 for a, b in pairwise(levels)):
            matplotlib_axis.set_ticks(levels)
        else:
            matplotlib_axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def _add_legend(figure: MatplotlibFigure, lines: Mapping[str, Line2D]) -> None:
    """Put a legend above the panels, in as many columns as fit, and make `figure` taller by its height."""
    max_name_length = int(14 * (figure.get_figwidth() - 0.5))
    names = [textwrap.fill(name, max_name_length) for name in lines]
    for column_count in range(min(len(lines), 6), 0, -1):
        legend = figure.legend(
            list(lines.values()),
            names,
            loc="outside upper center",
            ncols=column_count,
            frameon=False,
            handlelength=2.6,
            handletextpad=0.5,
            columnspacing=1.0,
            borderpad=0.2,
            labelspacing=0.3,
        )
        if column_count == 1 or legend.get_window_extent().width < 0.97 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def _finish_layout(figure: MatplotlibFigure) -> None:
    """Rotate tick labels that overlap, and position the labels, which need the final size of the axes."""
    figure.align_ylabels()
    figure.draw_without_rendering()
    added_heights: dict[int, float] = {}  # by the row's vertical position
    for axes in figure.axes:
        boxes = [label.get_window_extent().padded(1) for label in axes.get_xticklabels()]
        if any(left.overlaps(right) for left, right in pairwise(boxes)):
            axes.tick_params("x", labelrotation=_TICK_ROTATION_DEGREES, labelrotation_mode="xtick")
            row, height = (
                round(axes.bbox.y0),
                max(box.width for box in boxes) * math.sin(math.radians(_TICK_ROTATION_DEGREES)),
            )
            added_heights[row] = max(added_heights.get(row, 0), height)
    figure.set_figheight(figure.get_figheight() + sum(added_heights.values()) / figure.dpi)
    if (engine := figure.get_layout_engine()) and any(axes.texts for axes in figure.axes):
        engine.execute(figure)
        figure.set_layout_engine(None)  # or saving would move the axes away from the labels
        for axes in figure.axes:
            arrange_labels(axes)


def _get_bounds(marks: Sequence[Mark]) -> NDArray[np.float64]:
    """Return an array of the shape (2, 3, marks): for x and for y, the means and their lower and upper bounds."""
    return np.array([[_get_mean_and_bounds(mark.x), _get_mean_and_bounds(mark.y)] for mark in marks]).transpose(1, 2, 0)


def _get_mean_and_bounds(estimate: Figure) -> tuple[float, float, float]:
    """Return the mean and its interval bounds, which default to the mean."""
    mean = estimate.mean or 0.0
    return mean, mean if estimate.low is None else estimate.low, mean if estimate.high is None else estimate.high
