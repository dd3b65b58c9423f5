"""`profile`."""

from dataclasses import asdict
from typing import Any

import click

from tse_bench import Bench, Figure, Report
from tse_bench.cli import options
from tse_bench.contracts.costs import COSTS
from tse_bench.contracts.notes import serialize_notes
from tse_bench.contracts.tables import Cell, Column, Table
from tse_bench.errors import SystemFailure
from tse_bench.reports.note_collection import describe_costs

from ..profiling import profile_systems


@click.command()
@click.option(
    "--system",
    "systems",
    multiple=True,
    required=True,
    metavar="NAME|FILE",
    shell_complete=options.create_registry_completer("system", files=True),
    help="A system's name, or a recipe file. Repeatable.",
)
@options.overrides
@options.models
@options.suite
@options.device
@options.reporting
def profile(bench: Bench, systems: tuple[str, ...], **arguments: Any) -> Report:
    """Measure and store what systems cost: parameters, MACs, memory, look-ahead and speed.

    It uses the suite's first four trials, or --limit. Other commands then take the costs as columns: parameters, macs,
    peak-memory, look-ahead and warm-rtf.
    """
    try:
        profiles = profile_systems(bench, *systems, **arguments)
    except SystemFailure as error:
        raise click.ClickException(str(error)) from error
    columns = [Column("system", "System"), *(Column(name, label, unit) for name, (label, unit, _) in COSTS.items())]
    rows: list[list[Cell]] = [
        [item.system, *(Figure.from_cost(item.costs[name]).to_cell(traits.digits) for name, traits in COSTS.items())]
        for item in profiles
    ]
    notes = [note for item in profiles for note in describe_costs(item.costs.values(), item.system)]
    table = Table(f"Costs on {profiles[0].inputs}", columns, [rows], notes)
    return Report([table], {"profiles": list(map(asdict, profiles)), "notes": serialize_notes(notes)})
