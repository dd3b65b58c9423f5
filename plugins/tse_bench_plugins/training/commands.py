"""`train`, `train-paper-generator` and `calibrate`. They import torch when they run, which keeps `--help` fast."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from tse_bench import Bench, InputError, Report
from tse_bench.cli import options
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.utils.files import check_replaceable, write_atomically

# Default training time of each stage. The times suit one H100.
RECIPE_SECONDS = {
    "speaker": 80,
    "judge": 60,
    "embedding": 1050,
    "context": 500,
    "codec": 320,
    "synthesiser": 120,
    "generator": 200,
}

_output_directory_argument = click.argument(
    "output_directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path)
)
_existing_directory = click.Path(exists=True, file_okay=False, path_type=Path)
_existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def _parse_stages(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    stages = {}
    for name, _, seconds in (value.partition(":") for value in values or RECIPE_SECONDS):
        default_seconds = RECIPE_SECONDS[str(click.Choice(list(RECIPE_SECONDS))(name))]
        stages[name] = click.FloatRange(0, min_open=True)(seconds or default_seconds) or default_seconds
    return stages


class _TrainCommand(click.Command):
    """`train DIR --models NAME` is another way to write `train-paper-generator DIR --models NAME`."""

    def make_context(
        self, info_name: str | None, args: list[str], *extra_arguments: Any, **settings: Any
    ) -> click.Context:
        if any(argument.partition("=")[0] == "--models" for argument in args):
            return train_paper_generator.make_context("train-paper-generator", args, *extra_arguments, **settings)
        return super().make_context(info_name, args, *extra_arguments, **settings)


@click.command(cls=_TrainCommand)
@_output_directory_argument
@click.option(
    "--speech",
    multiple=True,
    required=True,
    type=_existing_directory,
    metavar="DIR",
    help="Speech, with a subdirectory for each speaker. Repeatable.",
)
@click.option(
    "--noise",
    multiple=True,
    required=True,
    type=_existing_directory,
    metavar="DIR",
    help="Noise recordings. Repeatable.",
)
@click.option(
    "--dev",
    multiple=True,
    type=_existing_directory,
    metavar="DIR",
    help="Speech of other speakers, for the DEV metrics.  [default: one speaker in 20 is held out]",
)
@click.option(
    "--stage",
    "stages",
    multiple=True,
    callback=_parse_stages,
    metavar="NAME[:SECONDS]",
    help=f"Train only this one of: {', '.join(RECIPE_SECONDS)}. Repeatable.",
)
@click.option(
    "--start-from",
    metavar="NAME|DIR",
    help="Continue from the weights of this model set, such as compact.  [default: random weights]",
)
@click.option(
    "--steps", type=click.IntRange(1), metavar="N", help="Train each stage for N steps, whatever time that takes."
)
@click.option(
    "--hours",
    type=click.FloatRange(0, min_open=True),
    default=25,
    show_default=True,
    help="The most speech to hold in memory, in equal shares for each speaker.",
)
@click.option(
    "--batch-scale",
    type=click.FloatRange(0, min_open=True),
    help="Multiplies every batch size.  [default: 1 on a GPU, 1/16 on a CPU]",
)
@options.device
@options.reporting
def train(bench: Bench, output_directory: Path, stages: dict[str, float], steps: int | None, **settings: Any) -> Report:
    """Train the compact models on your own speech and noise.

    DIR becomes a model set, which `run --models DIR` accepts. Run the same command again to resume.
    """
    from .compact_set import train_compact
    from .loop import Budget

    budgets = {name: Budget(seconds, steps) for name, seconds in stages.items()}
    return _build_training_report(output_directory, train_compact(bench, output_directory, budgets, **settings))


@click.command("train-paper-generator")
@_output_directory_argument
@click.option(
    "--models",
    default="paper",
    show_default=True,
    metavar="NAME|FILE",
    help="The model set with the extractor, codec and pretrained networks to build on.",
)
@click.option(
    "--data", type=_existing_directory, metavar="DIR", help="A Libri2Mix directory with the train and dev splits."
)
@click.option(
    "--manifests", type=_existing_file, nargs=2, metavar="TRAIN DEV", help="Your own trials, in place of --data."
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Train for N steps.  [default: five epochs]")
@click.option("--keep-all", is_flag=True, help="Also train on trials on which the extractor did poorly.")
@options.device
@options.reporting
def train_paper_generator(
    bench: Bench,
    output_directory: Path,
    models: str,
    data: Path | None,
    manifests: tuple[Path, Path] | None,
    steps: int | None,
    keep_all: bool,
) -> Report:
    """Train the paper's full-size language model, whose weights are unpublished.

    DIR becomes a model set, which `run --models DIR` accepts. Run the same command again to resume.
    """
    if bool(data) == bool(manifests):
        raise InputError("The paper's generator is trained on trials: give either --data or --manifests.")
    from .full_generator import train_full

    if manifests:
        training, dev = map(bench.suite, manifests)
    else:
        training, dev = (bench.suite("libri2mix-clean", split=split, data=data) for split in ("train", "dev"))
    history = train_full(bench, output_directory, models, training, dev, steps=steps, keep_all=keep_all)
    return _build_training_report(output_directory, {"generator": history})


def _build_training_report(output_directory: Path, histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Report:
    rows: list[list[Cell]] = [
        [stage, label, Number(value, 3), Number(history[-1][label], 3)]
        for stage, history in histories.items()
        for label, value in history[0].items()
    ]
    table = Table(
        "On DEV",
        build_columns("Stage", "Figure", "Before", "After"),
        [rows],
        [f"Use it with --models {output_directory}"],
    )
    return Report([table], {"stages": histories})


@click.command()
@_output_directory_argument
@options.suite
@options.models
@click.option(
    "--method",
    type=click.Choice(["quartiles", "paper"]),
    default="quartiles",
    show_default=True,
    help="Fit bands of ξ itself, or go through an estimate of SNR as the paper does.",
)
@click.option(
    "--judges",
    default="tuning",
    show_default=True,
    metavar="NAME|FILE",
    help="The panel that measures the cost. It must not be the one that will score your results.",
)
@options.compute
@options.reporting
def calibrate(
    bench: Bench, output_directory: Path, models: str, method: str, judges: str, **suite_options: Any
) -> Report:
    """Fit on DEV how strongly adaptive grounding holds a generator to the extractor's output.

    This is a map from ξ, the share of the mixture that the output explains, to the strength λ. It is saved in the
    model set DIR, which is made from --models if it is new.
    """
    if suite_options.get("split") != "dev":
        raise InputError("Calibration is fitted on DEV only: pass --split dev, with a Libri2Mix suite or a manifest.")
    from . import calibration
    from .model_files import update_model_set

    if (output_directory / "models.toml").exists():
        if models not in (bench.registry.get_default_name("model"), str(output_directory)):
            raise InputError(
                f"{output_directory} is already a model set. Omit --models to calibrate it, or name a new directory."
            )
        models = str(output_directory)
    file = output_directory / "calibration.json"
    check_replaceable(file, "a file that `calibrate` wrote", calibration.is_fitted)
    suite = bench.suite(**suite_options)
    fit = calibration.fit_calibration(bench, suite, models, judges, use_paper_method=method == "paper")
    frozen = fit.calibration.model_copy(
        update={"fitted_on": f"{len(fit.xi)} trials of {suite.title}; method {method}; judges {Path(judges).name}"}
    )
    with write_atomically(file.resolve()) as temporary_path:
        temporary_path.write_text(frozen.model_dump_json(indent=2) + "\n", encoding="utf-8")
    update_model_set(output_directory, models, {"calibration": file.name})

    shares = {strength: 100 * float((fit.strengths == strength).mean()) for strength in sorted(fit.costs)}
    rows: list[list[Cell]] = [
        [f"{strength:g}", Number(share, 1), Number(float(fit.costs[strength].mean()), 4)]
        for strength, share in shares.items()
    ]
    notes = [
        *fit.notes,
        "The cost J = WER + C-sw. / 2 + (share of trials with WER over 50%) / 4, as fractions.",
        "The map's figure is from the trials that it was fitted on, so it is a little too good.",
    ]
    if max(shares.values()) >= 90:
        notes.insert(0, f"The map has collapsed: {max(shares.values()):.0f}% of trials get one λ, so it hardly adapts.")
    table_columns = [
        Column("lambda", "λ"),
        Column("share", "Trials given it", "%"),
        Column("cost", "J", direction="lower"),
    ]
    table = Table(
        f"Calibration on {suite.title}",
        table_columns,
        [rows, [["the map", None, Number(fit.cost, 4)]]],
        [*notes, f"Use it with --models {output_directory}"],
    )
    return Report([table], {"calibration": frozen.model_dump(), "shares": shares, "cost": fit.cost, "notes": notes})
