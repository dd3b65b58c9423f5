"""`runs`, `delete`, `clean`, `export` and `import`."""

from pathlib import Path
from typing import Any

import click

from .._api.bench import Bench
from ..contracts.tables import Cell, Column, Number, Report, Table, build_columns
from ..errors import format_count
from . import options

_JSON_FIELDS = (
    "run",
    "started",
    "system",
    "models",
    "suite_title",
    "suite",
    "panel_name",
    "done",
    "failed",
    "status",
    "rescored",
    "recipe",
    "provenance",
)


@click.command()
@options.stored
@options.systems
@options.reporting
def runs(bench: Bench, **filters: Any) -> Report:
    """List every stored run, oldest first."""
    stored_runs = bench.results.select_runs(**filters)
    optional_columns = [
        Column(label.lower(), label, optional=True) for label in ("Models", "Suite", "Judges", "Trials")
    ]
    columns = [*build_columns("Run", "Started", "System"), *optional_columns, *build_columns("Status")]
    rows: list[list[Cell]] = [
        [
            run.run,
            f"{run.started:%Y-%m-%d %H:%M}",
            run.system,
            run.models,
            run.suite_title,
            run.panel_name,
            Number(run.done),
            f"{run.status}, rescore of {run.rescored[:6]}" if run.rescored else run.status,
        ]
        for run in stored_runs
    ]
    data = [{name: getattr(run, name) for name in _JSON_FIELDS} | {"metrics": list(run.metrics)} for run in stored_runs]
    return Report([Table("Runs (times in UTC)", columns, [rows])], {"runs": data})


@click.command()
@click.argument("ids", metavar="RUN...", nargs=-1, required=True)
@options.with_bench
def delete(bench: Bench, ids: tuple[str, ...]) -> None:
    """Delete runs, by the ids that `runs` shows."""
    bench.delete(*ids)
    click.echo(f"Deleted {format_count(len(ids), 'run')}. `tse-bench clean` frees their audio's space.", err=True)


@click.command()
@click.option("--all", "everything", is_flag=True, help="Delete all cached work too, so that later runs redo it.")
@options.with_bench
def clean(bench: Bench, everything: bool) -> None:
    """Free disk space: delete audio that no stored run needs."""
    click.echo(f"Freed {bench.clean(everything=everything) / 1e6:,.1f} MB.", err=True)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("ids", metavar="[RUN]...", nargs=-1)
@options.stored_suite
@options.systems
@options.with_bench
def export(bench: Bench, file: Path, ids: tuple[str, ...], **filters: Any) -> None:
    """Write runs and profiles to a Parquet file, to share or submit.

    It holds no audio. Paths in its settings and error messages are cut to their file names.
    """
    exported_ids = bench.export_runs(file, *ids, **filters)
    profile_count = sum(profile.profile in exported_ids for profile in bench.results.profiles())
    counts = {"run": len(exported_ids) - profile_count, "profile": profile_count}
    description = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    click.echo(f"Wrote {description} to {file}.", err=True)


@click.command("import")
@click.argument("files", metavar="FILE|DIR...", nargs=-1, required=True, type=click.Path(exists=True))
@options.with_bench
def import_command(bench: Bench, files: tuple[str, ...]) -> None:
    """Add exported runs to the workspace.

    Runs that were made with --shard are joined into one, once all their parts are there.
    """
    added, existing, joined, pending, profiles = bench.import_runs(*files)
    click.echo(f"Added {format_count(len(added), 'run')}; {len(existing)} already here.", err=True)
    if profiles:
        click.echo(f"Added {format_count(len(profiles), 'profile')}.", err=True)
    if joined:
        click.echo(f"Joined shards into {format_count(len(joined), 'run')}.", err=True)
    if pending:
        shards = format_count(len(pending), "shard")
        click.echo(f"{shards} not joined yet: the other shards are missing, unfinished or different.", err=True)
