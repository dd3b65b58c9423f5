"""The `leaderboard` command."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tse_bench import Bench, Board, Report
from tse_bench.cli import options
from tse_bench.reports.boards import build_report


@click.command()
@options.stored
@options.systems
@options.stored_metrics("Only this metric. Repeatable; the first one ranks.")
@click.option(
    "--by",
    multiple=True,
    metavar="TAG",
    help="Add rows for each value of a tag: condition, snr, sexes or any column of a manifest. Repeatable.",
)
@click.option(
    "--sort",
    type=click.Choice(["tag", "score"]),
    default="tag",
    show_default=True,
    help="Order the rows that --by adds: by the tag's value, or the best score first.",
)
@options.where
@click.option("--reported", is_flag=True, help="Under each board, quote what others report on its protocol.")
@click.option(
    "--site",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the results as web pages to this directory.",
)
@click.option("--repository", metavar="URL", help="With --site: the repository that the pages link to.")
@options.reporting
def leaderboard(
    bench: Bench, reported: bool, site: Path | None, repository: str | None, **arguments: Any
) -> Report | None:
    """Rank stored results, in one table for each suite and panel of judges."""
    if arguments["sort"] == "score" and not arguments["by"]:
        raise click.UsageError("--sort orders the slices of --by. To rank by another metric, name it with --metric.")
    if site is None:
        if repository:
            raise click.UsageError("--repository is only for the pages that --site writes.")
        boards = bench.leaderboard(**arguments)
        return _build_report_with_reported(bench, boards) if reported else build_report(boards)
    from ..site import write_site

    click.echo(f"Wrote {write_site(bench, site, repository=repository, **arguments)}", err=True)
    return None


def _build_report_with_reported(bench: Bench, boards: list[Board]) -> Report:
    """Return the report of `boards`, with a table of reported results after each board that has some."""
    from ..analysis.reported import find_reported

    report = build_report(boards)
    tables, records = [], []
    for board, table in zip(boards, report.tables, strict=True):
        if reported := find_reported(bench.results, board):
            reported_table = reported.to_table()
            links = dict.fromkeys(f"{row.source}: {row.url}" for row in reported.rows)
            tables += [table, replace(reported_table, notes=[*reported_table.notes, *links])]
            board_keys = {"suite_fingerprint": board.first_run.suite, "panel_fingerprint": board.first_run.panel}
            records += [
                board_keys | {"board_trials": reported.board_trial_count} | row.to_dict() for row in reported.rows
            ]
        else:
            tables.append(replace(table, notes=[*table.notes, "No reported result has this board's protocol."]))
    return replace(report, tables=tables, data=report.data | {"reported": records})
