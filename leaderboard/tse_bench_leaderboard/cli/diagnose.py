"""The `diagnose` command."""

from pathlib import Path

import click

from tse_bench import Bench, Report
from tse_bench.cli import options

from ..diagnosis.findings import diagnose_run
from ..diagnosis.running import run_systems, select_stored_runs
from ..diagnosis.tables import build_diagnosis_report


def _validate_exports(context: click.Context, _parameter: click.Parameter, exports: tuple[str, ...]) -> tuple[str, ...]:
    if exports and context.params.get("data"):
        raise click.UsageError("--from reports on exported runs and --data runs systems. Give only one of them.")
    return exports


@click.command()
@click.option("--system", "systems", multiple=True, metavar="NAME|FILE", help="A system or a recipe file. Repeatable.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    is_eager=True,
    metavar="DIR",
    help="Where Libri2Mix is, as for libri2mix-clean. Without it nothing is run, and stored runs are reported.",
)
@click.option(
    "--split", type=click.Choice(["dev", "test"], case_sensitive=False), help="The part of Libri2Mix to draw from."
)
@click.option(
    "--mixtures",
    type=click.IntRange(1),
    metavar="N",
    help="How many mixtures to draw. Each gives 26 trials.  [default: 150]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the page, with its plots as PDF files, into this directory.",
)
@click.option(
    "--from",
    "exports",
    multiple=True,
    type=click.Path(exists=True),
    callback=_validate_exports,
    metavar="FILE|DIR",
    help="Read an export, or a directory of them, in place of the workspace. Repeatable.",
)
@options.models
@click.option("--judges", metavar="NAME|FILE", help="The panel of judges, if it is not the default one.")
@options.compute
@options.reporting
def diagnose(
    bench: Bench,
    systems: tuple[str, ...],
    data: Path | None,
    split: str | None,
    mixtures: int | None,
    output: Path | None,
    models: str | None,
    judges: str | None,
) -> Report:
    """Find out when a system follows the wrong speaker.

    Each system is run on Libri2Mix mixtures in which one thing is changed at a time: the enrollment, the levels,
    babble, the overlap, and who is there. For a system that runs elsewhere, use `inputs` and `score` with
    --suite diagnose, and then this command without --data.
    """
    if output and output.suffix.lower() in (".html", ".pdf"):
        raise click.BadParameter(
            f"expected a directory, such as {output.with_suffix('')}, got {output}", param_hint="--output"
        )
    if data is None:
        runs, notes = select_stored_runs(bench, systems, split, mixtures, judges)
    elif systems:
        suite_options = {"data": data, "split": split, "mixtures": mixtures}
        runs, notes = run_systems(bench, systems, models=models, judges=judges, **suite_options), []
    else:
        raise click.UsageError("Name a --system to run, or leave out --data to report on stored runs.")
    diagnoses = [diagnose_run(bench.results, run) for run in runs]
    if output:
        from ..site.diagnosis import write_page

        bench.progress.print_message(f"Wrote {write_page(bench.results, diagnoses, output)}")
    return build_diagnosis_report(diagnoses, notes)
