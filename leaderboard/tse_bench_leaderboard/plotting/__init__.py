"""Figures for papers, the site and the diagnosis. Each describes its data as `Chart`s, which `draw_charts` draws."""

from .charts import Chart, ChartAxis, Mark, draw_charts
from .stored_results import plot_results
from .style import render_svg, save_figure

__all__ = ["Chart", "ChartAxis", "Mark", "draw_charts", "plot_results", "render_svg", "save_figure"]
