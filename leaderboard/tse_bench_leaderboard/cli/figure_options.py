"""Options of the commands that write a figure."""

import functools
from pathlib import Path

import click

output_option = functools.partial(
    click.option, "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), show_default=True
)
