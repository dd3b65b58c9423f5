"""The `paper` and `claims` commands."""

from pathlib import Path
from typing import Any

import click

from tse_bench import Bench, InputError, Report
from tse_bench.cli import options
from tse_bench.reports.boards import build_report

from .figure_options import output_option


@click.command()
@click.argument("item", type=click.Choice(["table1", "table2a", "table2b", "figure2"]))
@options.stored
@output_option(default="figure2.pdf", help="For figure2: a .pdf, .svg or .png file.")
@options.reporting
def paper(bench: Bench, item: str, output: Path, **filters: Any) -> Report:
    """Rebuild a table or figure of the paper from stored results."""
    from ..paper import tables

    if item == "table1":
        return tables.build_table_1(bench, **filters)
    if item != "figure2":
        report = tables.build_table_2(bench, item.removeprefix("table2"), bench.results.select_board_runs(**filters))
        if not report.tables:
            raise InputError("Table 2 needs a complete run of cdcs-5 with the metric wrong-speaker.")
        return report
    from ..plotting import save_figure
    from ..plotting.stored_results import build_plot

    systems, metrics = tables.select_stored_names(bench, ["a-sw", "dnsmos-p808"], **filters)
    log = [name for name in metrics if name == "a-sw"]
    figure, board = build_plot(bench.results, x="tag:snr", metrics=metrics, systems=systems, log=log, **filters)
    save_figure(figure, output)
    click.echo(f"Wrote {output}", err=True)
    return build_report([board])


@click.command()
@options.stored
@options.reporting
def claims(bench: Bench, **filters: Any) -> Report:
    """Test the paper's claims on stored results, for any model set."""
    from ..paper import claims

    if not (families := claims.evaluate_claims(bench.results, bench.results.select_board_runs(**filters))):
        raise InputError("No claim can be tested yet. Run the paper's five systems on one suite first.")
    return claims.build_claims_report(families)
