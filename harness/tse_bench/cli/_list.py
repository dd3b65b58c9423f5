"""`list`."""

import click

from .._api.bench import Bench
from .._plugins.registry import KINDS
from ..contracts.tables import Report, Table, build_columns
from . import options

_KIND_BY_HEADING = {f"{kind}s": kind for kind in KINDS}


@click.command("list", epilog=f"KIND is one of: {', '.join(_KIND_BY_HEADING)}, all.")
@click.argument("kinds", nargs=-1, type=click.Choice([*_KIND_BY_HEADING, "all"]), metavar="[KIND]...")
@options.reporting
def list_command(bench: Bench, kinds: tuple[str, ...]) -> Report:
    """Show what is available: by default the systems, suites and metrics."""
    headings = _KIND_BY_HEADING if "all" in kinds else kinds or ("systems", "suites", "metrics")
    items_by_heading = {heading: bench.available(_KIND_BY_HEADING[heading]) for heading in headings}
    tables = [
        Table(heading.capitalize(), build_columns("Name", "Plugin", "Summary"), [[item[1:] for item in items]])
        for heading, items in items_by_heading.items()
    ]
    data = {heading: [item._asdict() for item in items] for heading, items in items_by_heading.items()}
    return Report(tables, data | {"problems": bench.registry.error_messages})
