"""The `freeze` and `check` commands."""

from pathlib import Path
from typing import Any

import click

from tse_bench import Bench, Report
from tse_bench.cli import options
from tse_bench.errors import format_count

_metrics_option = click.option(
    "--metric", "metrics", multiple=True, metavar="NAME", help="Only this metric. Repeatable."
)
_FILE_PATH = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE_PATH)
@options.stored
@options.systems
@_metrics_option
@click.option("--by", multiple=True, metavar="TAG", help="Also freeze a slice for each value of this tag. Repeatable.")
@options.where
@click.option(
    "--tolerance",
    "tolerances",
    multiple=True,
    callback=options.parse_key_value_pairs,
    metavar="METRIC=VALUE",
    help="How far a metric may drift. Repeatable.",
)
@options.with_bench
def freeze(bench: Bench, file: Path, tolerances: dict[str, str], **arguments: Any) -> None:
    """Write each system's latest results to a frozen table, for `check`."""
    from ..regression import freezing

    parsed_tolerances = {name: click.FLOAT(value) or 0.0 for name, value in tolerances.items()}
    table = freezing.freeze_results(bench, file, tolerances=parsed_tolerances, **arguments)
    value_count = sum(len(row.values) for board in table.boards for row in board.rows)
    click.echo(f"{file} has {format_count(value_count, 'frozen value')}.", err=True)


@click.command()
@click.argument("table", metavar="FILE|NAME")
@click.option("--suite", metavar="NAME", help="Only this suite.")
@options.stored_split
@options.systems
@_metrics_option
@click.option("--doubtful", is_flag=True, help="Also compare the values that carry a caution.")
@click.option("--allow-better", is_flag=True, help="Pass a value that left its tolerance in the better direction.")
@click.option("--junit", type=_FILE_PATH, help="Also write the outcome there as JUnit XML.")
@options.reporting
def check(bench: Bench, table: str, junit: Path | None, **arguments: Any) -> Report:
    """Compare each system's latest run with a frozen table.

    The table is a file that `freeze` wrote, or a built-in one: demo or paper.
    """
    from ..regression import checking, reporting

    outcome = checking.check_results(bench, table, **arguments)
    if junit:
        reporting.write_junit(junit, table, outcome.cells)
    return reporting.build_check_report(bench.results, outcome)
