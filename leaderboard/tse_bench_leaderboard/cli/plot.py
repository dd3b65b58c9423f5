"""The `plot` command."""

from pathlib import Path
from typing import Any

import click

from tse_bench import Bench
from tse_bench.cli import options
from tse_bench.contracts.notes import format_notes

from .figure_options import output_option


@click.command()
@click.option(
    "--x",
    required=True,
    metavar="NAME",
    help="The x axis: a swept option such as grounding.strength, a tag such as snr, or a metric for a scatter plot.",
)
@options.stored_metrics("Draw a panel for this metric. Repeatable.")
@output_option(default="figure.pdf", help="A .pdf, .svg or .png file.")
@options.systems
@options.where
@click.option("--log", multiple=True, metavar="NAME", help="Give this --x or --metric a logarithmic axis. Repeatable.")
@click.option("--x-label", metavar="TEXT", help="Replaces the label of the x axis.")
@click.option("--width", type=float, metavar="INCHES", help="The figure's width.  [default: 3.15, one column]")
@options.stored
@options.with_bench
def plot(bench: Bench, output: Path, **arguments: Any) -> None:
    """Draw stored results for a paper, with 95% intervals.

    There is a line for each system or remaining option, and a panel for each metric.
    """
    from ..plotting import save_figure
    from ..plotting.stored_results import build_plot

    figure, board = build_plot(bench.results, **{name: value for name, value in arguments.items() if value is not None})
    save_figure(figure, output)
    click.echo("\n".join([board.title, *format_notes(board.notes)]))
    click.echo(f"Wrote {output}", err=True)
