"""The `trials` and `listen` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tse_bench import Bench, InputError, Report
from tse_bench.cli import options
from tse_bench.errors import format_count

if TYPE_CHECKING:
    from ..trials.selection import TrialSelection

DEFAULT_LIMIT = 10

_selection_options = options.combine_decorators(
    click.argument("ids", metavar="[TRIAL]...", nargs=-1),
    click.option(
        "--system",
        "systems",
        multiple=True,
        metavar="NAME",
        shell_complete=options.create_name_completer("system"),
        help="A system or run id. Repeatable; --worst and --where look at the first one's values.",
    ),
    click.option(
        "--worst",
        metavar="METRIC",
        shell_complete=options.create_name_completer("metric"),
        help="Put the trials with the worst values first, after any that failed.",
    ),
    click.option(
        "--worse-than",
        metavar="NAME",
        shell_complete=options.create_name_completer("system"),
        help="Only trials on which the system is worse than this one, the largest gap first. --worst sets the metric.",
    ),
    click.option(
        "--where",
        multiple=True,
        metavar="CONDITION",
        help="By tag, id or value: 'condition=noisy', 'snr<0', 'id=*1089*', 'wer>50'. Repeatable.",
    ),
)


def _create_limit_option(default: str) -> options.Decorator:
    return click.option("--limit", type=click.IntRange(1), metavar="N", help=f"At most N trials.  [default: {default}]")


@click.command()
@_selection_options
@_create_limit_option(f"{DEFAULT_LIMIT} with --worst or --worse-than, else all")
@options.stored_metrics("Show only this metric. Repeatable.")
@options.stored
@options.reporting
def trials(bench: Bench, limit: int | None, **arguments: Any) -> Report:
    """List trials with their values, tags, choices and transcripts.

    \b
        tse-bench trials --system my-model --worst si-sdr --limit 5
        tse-bench trials --system my-model --worse-than cdcs-5 --worst wer
    """
    from ..trials.listing import build_trials_report

    default_limit = DEFAULT_LIMIT if not arguments["ids"] and (arguments["worst"] or arguments["worse_than"]) else None
    return build_trials_report(
        bench.results, _select_trials(bench, limit=limit or default_limit, **arguments), arguments["metrics"]
    )


@click.command()
@_selection_options
@_create_limit_option(f"{DEFAULT_LIMIT}, or all that are named")
@click.option(
    "-o",
    "--output",
    "output_directory",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write the page and its audio.",
)
@options.stored
@options.with_bench
def listen(bench: Bench, output_directory: Path, limit: int | None, **arguments: Any) -> None:
    """Write a page on which to hear some trials.

    Name the trials by id, or choose them with the options of `trials`.
    """
    from ..site import write_listening_page

    selections = _select_trials(bench, limit=limit or (None if arguments["ids"] else DEFAULT_LIMIT), **arguments)
    if not (ids := list(dict.fromkeys(trial for selection in selections for trial in selection.ids))):
        raise InputError("No trial meets those conditions.")
    runs = list({(run.board, run.run): run for selection in selections for run in selection.matched_runs.runs}.values())
    description = " ".join(dict.fromkeys(f"{selection.description}." for selection in selections))
    page = write_listening_page(bench, runs, ids, output_directory, about=description)
    click.echo(f"Wrote {page}, with {format_count(len(ids), 'trial')}.", err=True)


def _select_trials(
    bench: Bench, where: tuple[str, ...], suite: str | None, split: str | None, judges: str | None, **query_options: Any
) -> list[TrialSelection]:
    from ..trials.filters import TrialFilter
    from ..trials.selection import TrialQuery, select_trials

    trial_filters = [TrialFilter.parse(text) for text in where]
    return select_trials(
        bench.results, TrialQuery(where=trial_filters, **query_options), suite=suite, split=split, judges=judges
    )
