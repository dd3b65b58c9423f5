"""The `table` command."""

from pathlib import Path

import click

from tse_bench import Bench, Report
from tse_bench.cli import options


@click.command()
@click.argument("file", metavar="SPEC.toml", type=click.Path(dir_okay=False, path_type=Path))
@options.stored
@options.reporting
def table(bench: Bench, file: Path, **filters: str | None) -> Report:
    """Make the table for your paper, with seeds and significance marks.

    The smallest SPEC.toml names the metrics and a row. Several systems in a row give their mean ± standard deviation:

    \b
        metrics = ["si-sdri", "pesq"]
        [[rows]]
        label = "Our model"
        systems = ["ours-seed1", "ours-seed2"]

    docs/tables.md has the rest: a baseline, groups, blocks of columns, reported values and captions.
    """
    from ..custom_table.aggregation import aggregate_blocks
    from ..custom_table.layout import build_table_report
    from ..custom_table.quoting import quote_reported_rows
    from ..custom_table.spec import load_spec

    spec = load_spec(file)
    spec = spec.model_copy(update={name: value for name, value in filters.items() if value})
    spec, blocks = quote_reported_rows(bench.results, spec, aggregate_blocks(bench.results, spec))
    return build_table_report(spec, blocks)
