"""Training some or all of a compact model set into a directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from tse_bench import RATE, Bench, InputError

from ..models.checkpoints import is_checkpoint
from ..runtime.precision import use_fast_training_precision
from .corpus import Corpus
from .loop import Budget, Metrics, run_training
from .model_files import create_panel_if_missing, update_model_set
from .recordings import read_noises, read_speakers
from .stages.base import Stage, TrainingContext
from .stages.codec import CodecStage
from .stages.extractor import ExtractorStage
from .stages.generator import GeneratorStage
from .stages.speaker import JudgeStage, SpeakerStage
from .stages.synthesiser import SynthesiserStage

# Each stage's trainer, and the role that its result fills in the model set. Later stages build on earlier ones.
STAGES: dict[str, tuple[type[Stage], str | None]] = {
    "speaker": (SpeakerStage, "selector"),
    "judge": (JudgeStage, None),
    "embedding": (ExtractorStage, "extractor"),
    "context": (ExtractorStage, "context_extractor"),
    "codec": (CodecStage, "codec"),
    "synthesiser": (SynthesiserStage, "codec"),
    "generator": (GeneratorStage, "generator"),
}
CPU_BATCH_SCALE = 1 / 16


def train_compact(
    bench: Bench,
    output_directory: Path,
    budgets: Mapping[str, Budget],
    *,
    speech: Sequence[Path],
    noise: Sequence[Path],
    dev: Sequence[Path] = (),
    start_from: str | None = None,
    hours: float = 25,
    batch_scale: float | None = None,
) -> dict[str, list[Metrics]]:
    """Train the stages that `output_directory` lacks, and return the DEV metrics of each evaluation.

    Args:
        bench: Gives the device, the model sets and the progress display.
        output_directory: The model set to make, or to add to.
        budgets: The stages to train, and for how long.
        speech: Directories of speech, with a subdirectory for each speaker.
        noise: Directories of noise recordings.
        dev: Like `speech`, for the DEV metrics. Without it, one speaker in 20 is held out.
        start_from: A model set whose weights the stages continue from. Without it they start from random weights.
        hours: The maximum hours of speech to read. Noise and DEV speech get a fifth of that each.
        batch_scale: Multiplies every batch size. The default suits the device.
    """
    for name in budgets:
        stage_directory = output_directory / name
        is_occupied = stage_directory.is_file() or (stage_directory.is_dir() and any(stage_directory.iterdir()))
        if is_occupied and not is_checkpoint(stage_directory):
            raise InputError(
                f"{stage_directory} is not a trained stage, so it is not replaced. Move it, or name a new directory."
            )
    device, progress, base = bench.device, bench.progress, start_from or bench.registry.get_default_name("model")
    base_checkpoints = find_checkpoints(bench, base)
    speakers, noises = read_speakers(speech, hours, progress), read_noises(noise, hours / 5, progress)
    if dev:
        held_out = read_speakers(dev, hours / 5, progress)
    else:
        stride = max(2, min(20, len(speakers) // 2))
        held_out, speakers = speakers[::stride], [wave for index, wave in enumerate(speakers) if index % stride]
    if min(len(speakers), len(held_out)) < 2:
        raise InputError(
            f"There are {len(speakers)} speakers to train on and {len(held_out)} for DEV, but each needs at least 2. "
            "A speaker is a subdirectory with at least 10 s of speech."
        )
    speech_hours = sum(map(len, speakers)) / RATE / 3600
    progress.print_message(f"{len(speakers)} speakers ({speech_hours:.1f} h), and {len(held_out)} for DEV, on {device}")
    corpora = Corpus(speakers, noises, device, augment=True), Corpus(held_out, noises, device, augment=False)
    batch_scale = batch_scale or (1 if device.startswith("cuda") else CPU_BATCH_SCALE)
    context = TrainingContext(
        output_directory, *corpora, batch_scale, base_checkpoints, is_fine_tuning=bool(start_from)
    )

    histories = {}
    for seed, (name, (stage_class, role)) in enumerate(STAGES.items()):
        if name not in budgets:
            continue
        if is_trained := is_checkpoint(output_directory / name):
            progress.print_message(f"{name}: already trained. Delete {output_directory / name} to train it again.")
        else:
            torch.manual_seed(seed)
            resume_path = output_directory / ".resume" / f"{name}.pt"
            with use_fast_training_precision():
                histories[name] = run_training(name, stage_class(name, context), budgets[name], resume_path, progress)
        update_model_set(output_directory, base, {role: name} if role else {}, replace=not is_trained)
        if not role:
            create_panel_if_missing(output_directory, bench.registry.get_default_name("panel"), name, progress)
    return histories


def find_checkpoints(bench: Bench, models: str) -> dict[str, Path]:
    """Each stage's directory in a model set. The judge has no role: without one, the default set's is used."""
    directories = {}
    for name, (_, role) in STAGES.items():
        if role:
            directories[name] = bench.weights(role, models).path
            if not is_checkpoint(directories[name]):
                raise InputError(f"The {role} of '{models}' is not a compact model, so `train` cannot build on it.")
    judge = Path(models, "judge")
    default_judge = bench.weights("selector", bench.registry.get_default_name("model")).path.with_name("judge")
    return directories | {"judge": judge if is_checkpoint(judge) else default_judge}
