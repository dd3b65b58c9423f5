"""The paper's recipe for Qwen-TSE: Qwen2.5 and both projectors learn in bfloat16, with `bsrnn-tse` as evidence."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import Qwen2Model

from tse_bench import Bench, InputError, Suite, Trial, load_audio
from tse_bench.utils.files import write_atomically

from ..dsp.si_sdr import compute_si_sdr
from ..extractors.bsrnn import BsrnnExtractor
from ..generators.resynthesis import load_codec
from ..models import paper_qwen as qwen
from ..models.networks.qwen import FullQwen
from ..models.pretrained import load_pretrained
from ..models.speaker_encoders import load_ecapa
from ..runtime.precision import disable_cudnn_attention
from .loop import Budget, Metrics, Trainer, run_training
from .model_files import update_model_set

EPOCHS, ACCUMULATION_STEPS = 5, 8
WARMUP_FRACTION = 0.05  # the schedule is a linear warm-up, then cosine decay
LEARNING_RATES = {"llm": 2e-5, "speaker": 1e-4, "mixture": 1e-4}
GENERATOR_FILE = "generator.pt"


class Example(NamedTuple):
    trial: Trial
    embedding: Tensor
    evidence: Tensor
    target: Tensor


def train_full(
    bench: Bench,
    output_directory: Path,
    models: str,
    train: Suite,
    dev: Suite,
    *,
    steps: int | None = None,
    keep_all: bool = False,
) -> list[Metrics]:
    """Train the generator, keep the weights with the lowest DEV loss, and return that loss at each evaluation.

    Args:
        bench: Gives the device, the model sets and the progress display.
        output_directory: The model set to make.
        models: The model set with the extractor, the codec and the pretrained networks.
        train: The trials to learn from.
        dev: The trials that choose the checkpoint.
        steps: How many steps to take, in place of five epochs.
        keep_all: Also use trials whose evidence is poor.
    """
    if "test" in (train.split, dev.split):
        raise InputError("TEST is never trained on, and never chooses a checkpoint.")
    resume_path = output_directory / ".resume" / "generator.pt"
    if (output_directory / GENERATOR_FILE).exists() and not resume_path.exists():
        raise InputError(
            f"{output_directory / GENERATOR_FILE} exists already, and is not replaced. Delete it to train again."
        )
    torch.manual_seed(0)
    trainer = FullTrainer(bench, output_directory, models, train, dev, keep_all)
    budget = Budget(steps=steps or EPOCHS * math.ceil(len(trainer.examples) / ACCUMULATION_STEPS))
    with disable_cudnn_attention():
        history = run_training("generator", trainer, budget, resume_path, bench.progress)
    update_model_set(output_directory, models, {"generator": GENERATOR_FILE})
    return history


class FullTrainer(Trainer):
    def __init__(
        self, bench: Bench, output_directory: Path, models: str, train: Suite, dev: Suite, keep_all: bool
    ) -> None:
        self._file, self._device = output_directory / GENERATOR_FILE, bench.device
        example_cache = _ExampleCache(bench, output_directory / ".resume" / "examples", models)
        self._trained_with = {"codec": example_cache.codec.identity, "speaker_encoder": example_cache.speaker.identity}
        self.examples, self._held_out = (
            example_cache.load_examples(train, keep_all),
            example_cache.load_examples(dev, keep_all),
        )
        self._wavlm = qwen.WavLm(bench.weights("mixture_encoder", models), self._device)

        llm = load_pretrained(Qwen2Model, bench.weights("backbone", models).path, "cpu")
        llm.resize_token_embeddings(FullQwen.ROWS, mean_resizing=False)
        network = qwen.cast_to_bfloat16(
            FullQwen(llm, self._wavlm.width, example_cache.speaker.network.config.embedding)
        )
        self.model = self.network = network.to(self._device).requires_grad_(True)
        groups = [{"params": network.get_submodule(name).parameters()} for name in LEARNING_RATES]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
        self._step_count = 0

    def step(self, step_count: int, spent_fraction: float) -> dict[str, Tensor]:
        if spent_fraction < WARMUP_FRACTION:
            rate_factor = spent_fraction / WARMUP_FRACTION
        else:
            rate_factor = (1 + math.cos(math.pi * (spent_fraction - WARMUP_FRACTION) / (1 - WARMUP_FRACTION))) / 2
        for group, rate in zip(self.optimiser.param_groups, LEARNING_RATES.values(), strict=True):
            group["lr"] = rate_factor * rate
        epoch, batch_index = divmod(step_count, math.ceil(len(self.examples) / ACCUMULATION_STEPS))
        example_indices = np.random.default_rng(epoch).permutation(len(self.examples))[
            batch_index * ACCUMULATION_STEPS :
        ][:ACCUMULATION_STEPS]
        self.optimiser.zero_grad()
        total = torch.zeros((), device=self._device)
        for index in example_indices:
            loss = self._compute_loss(self.examples[index]) / len(example_indices)
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1)
        self.optimiser.step()
        self._step_count = step_count + 1
        return {"loss": total}

    def evaluate(self) -> Metrics:
        return {"loss": float(np.mean([float(self._compute_loss(example)) for example in self._held_out]))}

    def on_evaluation(self, history: list[Metrics]) -> None:
        if len(history) > 1 and history[-1]["loss"] <= min(metrics["loss"] for metrics in history[1:]):
            metadata = {
                "epoch": len(history) - 1,
                "global_step": self._step_count,
                "best_dev_loss": history[-1]["loss"],
            }
            with write_atomically(self._file) as temporary_path:
                qwen.save_checkpoint(temporary_path, self.network, **metadata, trained_with=self._trained_with)

    def _compute_loss(self, example: Example) -> Tensor:
        embedding, evidence, target = (tensor.to(self._device) for tensor in example[1:])
        table = self.network.get_token_table()
        prompt = self.network.build_prompt(
            table, embedding, self._wavlm(load_audio(example.trial.mixture)), evidence[None]
        )
        return F.cross_entropy(self.network(table, prompt, target[None])[0].float(), target)


class _ExampleCache:
    """Extracts and tokenizes each trial once, and keeps the result as a small file named by its inputs."""

    def __init__(self, bench: Bench, output_directory: Path, models: str) -> None:
        options = bench.options("extractor", "bsrnn-tse", models=models)
        self._directory, self._progress = output_directory, bench.progress
        self.codec = load_codec(bench.weights("codec", models).path, bench.device)
        self.speaker = load_ecapa(bench.weights("speaker_encoder", models).path, bench.device)
        self._extractor = BsrnnExtractor(options, bench.device)
        self._identity = f"{options.weights.digest} {self.codec.identity} {self.speaker.identity}".encode()

    def load_examples(self, suite: Suite, keep_all: bool) -> Sequence[Example]:
        """The trials whose evidence is 5 dB closer to the target than to the interferer, and beats the mixture."""
        examples = []
        with self._progress.track_task(f"Preparing {suite.title}", len(suite.trials), "trials"):
            for trial in suite.trials:
                prepared = self._prepare_example(trial)
                if keep_all or prepared["passes"]:
                    examples.append(Example(trial, prepared["embedding"], prepared["evidence"], prepared["target"]))
                self._progress.advance(1)
        self._progress.print_message(f"{suite.title}: using {len(examples):,} of {len(suite.trials):,} trials")
        if not examples:
            raise InputError(f"No evidence of {suite.title} passes quality control. --keep-all turns that off.")
        return examples

    def _prepare_example(self, trial: Trial) -> dict[str, Tensor]:
        if not (trial.enrollment and trial.target and trial.interferer):
            raise InputError(f"The trial '{trial.id}' needs an enrollment, a target and an interferer for training.")
        mixture, enrollment, target, interferer = clips = [
            load_audio(source) for source in (trial.mixture, trial.enrollment, trial.target, trial.interferer)
        ]
        if len(target) != len(mixture):
            raise InputError(
                f"The target of '{trial.id}' has {len(target)} samples; expected the mixture's {len(mixture)}."
            )
        file = (
            self._directory
            / hashlib.sha256(b"".join([self._identity, *(clip.tobytes() for clip in clips)])).hexdigest()
        )
        if not file.exists():
            [evidence] = self._extractor.extract_batch([mixture], [enrollment])
            quality = compute_si_sdr(evidence, target)
            margin = quality - compute_si_sdr(evidence, interferer)
            passes_quality_control = margin >= 5 and quality >= compute_si_sdr(mixture, target)
            tokens = {
                name: torch.from_numpy(self.codec.tokenize(audio))
                for name, audio in {"evidence": evidence, "target": target}.items()
            }
            other_tensors = {
                "embedding": self.speaker.embed(enrollment).cpu(),
                "passes": torch.tensor(passes_quality_control),
            }
            with write_atomically(file) as temporary_path:
                save_file(tokens | other_tensors, temporary_path)
        return {
            name: tensor.clone() for name, tensor in load_file(file).items()
        }  # clone, to release the memory-mapped file
