"""`inputs` and `prepare`."""

from pathlib import Path
from typing import Any

import click

from .._api.bench import Bench
from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.suite
@options.channel
@click.option("--all-channels", is_flag=True, help="Write all channels of each mixture.")
@options.with_bench
def inputs(bench: Bench, **arguments: Any) -> None:
    """Write a suite's mixtures, enrollments and cues as files for your system.

    Name each output as its mixture is named, and give their directory to `score` with the same suite options.
    """
    click.echo(bench.inputs(**arguments))


@click.command()
@click.option("--suite", metavar="NAME", help="A suite whose data to download.")
@click.option("--split", type=click.Choice(["dev", "test", "train"], case_sensitive=False), help="Which split of it.")
@click.option("--data", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Where to put it.")
@click.option(
    "--archive",
    "archives",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A file that you have already downloaded, to use in place of fetching it. Repeatable.",
)
@options.models
@options.judges
@options.with_bench
def prepare(bench: Bench, **arguments: Any) -> None:
    """Download data and models, so that later runs work offline."""
    bench.prepare(**arguments)
