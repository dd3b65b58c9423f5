"""`run`, `score`, `rescore` and `extract`."""

import functools
import shlex
from pathlib import Path
from typing import Any

import click

from .._api.bench import Bench
from ..audio.samples import get_audio_format, load_recording, write_audio
from ..contracts.tables import Report
from ..errors import SystemFailure
from ..reports.boards import build_report
from ..utils.files import check_replaceable
from . import options

_system_option = functools.partial(
    click.option,
    "--system",
    required=True,
    metavar="NAME|FILE",
    shell_complete=options.create_registry_completer("system", files=True),
)


@click.command()
@_system_option("systems", multiple=True, help="A system or a recipe file. Repeatable.")
@options.overrides
@options.suite
@options.channel
@options.models
@options.scoring
@click.option("--shard", metavar="I/N", help="Run only part I of N, in a job array. `import` joins the parts.")
@click.option(
    "--resume", is_flag=True, help="Continue each system's interrupted run, if its first outputs are the same."
)
@options.compute
@options.reporting
def run(bench: Bench, systems: tuple[str, ...], **arguments: Any) -> Report:
    """Run systems on a suite, score them and store every trial."""
    is_first_run = not bench.results.has_database()
    board = bench.run(*systems, **arguments)
    if is_first_run and board.complete:
        _suggest_next_command(board.runs[-1].system)
    return build_report([board], ok=not any(run.failed for run in board.runs))


@click.command()
@click.argument("outputs", type=click.Path(exists=True))
@click.option("--name", required=True, help="What to call the system in tables.")
@click.option("--pattern", metavar="TEXT", help="How outputs are named, from a trial's tags: 's{talker}/{mixture}'.")
@click.option(
    "--resynthesised",
    is_flag=True,
    help="The audio comes from a vocoder or codec, so leave out waveform metrics such as SI-SDR.",
)
@click.option("--separated", is_flag=True, help="The outputs are a blind separator's: several for each mixture.")
@click.option(
    "--selector",
    metavar="NAME",
    shell_complete=options.create_registry_completer("selector"),
    help="With --separated: the selector that picks the target's output. Without one, the clean references "
    "pick it, and the system is marked as an oracle and not ranked.",
)
@options.models
@click.option(
    "--copy/--no-copy",
    default=True,
    help="Keep a copy of the audio in the workspace (the default). Without it scoring is quicker, "
    "but `rescore` and listening are not possible.",
)
@options.suite
@options.channel
@options.scoring
@options.compute
@options.reporting
def score(bench: Bench, **arguments: Any) -> Report:
    """Score audio that was made elsewhere.

    OUTPUTS is a Kaldi wav.scp, or a directory with a file for each trial, named by its id or as `inputs` names it.
    """
    is_first_run = not bench.results.has_database()
    board = bench.score(**arguments)
    if is_first_run and board.complete and arguments["copy"]:
        _suggest_next_command(board.runs[-1].system)
    return build_report([board], ok=board.complete)


@click.command()
@options.systems
@options.stored_suite
@options.stored_split
@options.scoring
@options.compute
@options.reporting
def rescore(bench: Bench, systems: tuple[str, ...], **arguments: Any) -> Report:
    """Score stored outputs again, with other judges or metrics."""
    boards = bench.rescore(*systems, **arguments)
    return build_report(boards, ok=all(board.complete for board in boards))


@click.command()
@click.argument("mixture", type=click.Path(exists=True, dir_okay=False))
@click.argument("enrollment", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .wav or .flac file to write.",
)
@_system_option(help="A system or a recipe file.")
@options.channel
@options.models
@options.device
@options.with_bench
def extract(bench: Bench, mixture: str, enrollment: str, output: Path, system: str, **arguments: Any) -> None:
    """Extract the enrolled speaker from one file."""
    get_audio_format(output)
    check_replaceable(output, "an audio file", load_recording)
    if output.exists() and any(map(output.samefile, (mixture, enrollment))):
        raise click.BadParameter("it would overwrite an input", param_hint="--output")
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        result = bench.extract(mixture, enrollment, system, **arguments)
    except SystemFailure as error:
        raise click.ClickException(str(error)) from error
    write_audio(output, result.audio)
    choices = [
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in result.choices.items()
    ]
    click.echo(f"Wrote {output}" + (f" ({', '.join(choices)})" if choices else ""), err=True)


def _suggest_next_command(system: str) -> None:
    """Print the command that builds the site. It precedes the first table of a workspace."""
    workspace = click.get_current_context().params["workspace"]
    command = ["tse-bench", "leaderboard", "--site", "site", *(["--workspace", str(workspace)] if workspace else [])]
    click.echo(f"To hear what {system} made of the trials: {shlex.join(command)}", err=True)
