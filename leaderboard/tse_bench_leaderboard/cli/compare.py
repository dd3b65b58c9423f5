"""The `compare` command."""

from typing import Any

import click

from tse_bench import Bench, Report
from tse_bench.cli import options


@click.command()
@click.argument("baseline", shell_complete=options.create_name_completer("system"))
@click.argument(
    "systems", metavar="SYSTEM...", nargs=-1, required=True, shell_complete=options.create_name_completer("system")
)
@options.stored
@options.stored_metrics("Test only this metric. Repeatable.")
@options.where
@options.reporting
def compare(bench: Bench, baseline: str, systems: tuple[str, ...], **arguments: Any) -> Report:
    """Test whether systems differ from a baseline, trial by trial.

    Give each by its name or a run id. The table calls the baseline A, and each other system B. Runs on different
    numbers of trials are compared on the trials that they have in common.
    """
    from ..comparison.compare import build_comparison_report, compare_systems

    return build_comparison_report(compare_systems(bench, baseline, *systems, **arguments), arguments["metrics"])
