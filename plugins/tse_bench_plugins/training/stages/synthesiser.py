"""The codec's synthesiser, fine-tuned with an adversarial loss, without which its spectra are over-smooth.

The tokenizer is frozen, so tokens keep their meaning. No judge enters a loss.
"""

import copy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import RATE

from ...models.checkpoints import Link
from ...models.compact_codec import get_tokenizer_hash, normalise_rms
from ...models.networks.discriminator import Discriminators
from ...models.networks.synthesiser import SynthesisOutput
from ..corpus import Corpus
from ..loop import Metrics
from ..muon import Optimiser
from ..pitch import track_pitch
from ..replay_buffer import ReplayBuffer
from .base import Losses, TrainingContext
from .codec import CodecTraining, compute_pitch_loss, compute_spectral_loss

LOSS_WEIGHTS = {"spectral": 1.0, "perceived": 4.0, "pitch": 5.0, "adversarial": 0.6, "matching": 1.0}
PERCEIVED_FRACTION = 3 / 8  # of a batch's clips, since Whisper's backward pass is slow
AVERAGING_RATE = 0.01  # each step's weight in the moving average
# The replay buffer starts with `INITIAL_REFILL_COUNT` refills of two batches each, and gets another at each interval.
INITIAL_REFILL_COUNT, REFILL_INTERVAL_STEPS, BUFFER_CAPACITY = 6, 10, 6000


class Example(NamedTuple):
    levels: Tensor  # the tokens' digits
    voice: Tensor  # of the enrollment
    target: Tensor  # the clean speech, from which the fields below are computed
    features: Tensor
    log_pitch: Tensor
    voiced: Tensor


class SynthesiserStage(CodecTraining):
    """Trains the voice-conditioned layers against two discriminators. The result is the weights' moving average."""

    learning_rate, shapes = 5e-4, [(128, 2)]

    def __init__(self, name: str, context: TrainingContext) -> None:
        self._checkpoint = context.open_checkpoint("codec")
        # The layers that read the speaker embedding are frozen, so they need the encoder that they were trained with.
        super().__init__(name, context, self._checkpoint, self._checkpoint.open_link("speaker_encoder", "ecapa"))
        self.codec.load_state_dict(self._checkpoint.read_state())
        self.codec.requires_grad_(False)
        synthesiser = self.synthesiser
        self.averaged, self.discriminators = copy.deepcopy(synthesiser), Discriminators().to(context.device)
        trainable = nn.ModuleList([synthesiser.slow, synthesiser.upsample, synthesiser.fast, synthesiser.head])
        self.model = nn.ModuleDict(
            {"synthesiser": synthesiser, "averaged": self.averaged, "discriminators": self.discriminators}
        )
        self.optimiser = Optimiser(trainable.requires_grad_(True), 0.01)
        self.discriminator_optimiser = Optimiser(self.discriminators, 0.03)
        self._corpus = context.train.select_original_speed()  # the discriminators must learn from natural speech
        self._buffer: ReplayBuffer | None = None

    def step(self, step_count: int, spent_fraction: float) -> Losses:
        learning_rate = self.learning_rate * min(1, (step_count + 1) / 30, (1 - spent_fraction) / 0.4 + 0.05)
        self.optimiser.learning_rate.fill_(learning_rate)
        self.discriminator_optimiser.learning_rate.fill_(2 * learning_rate)
        buffer = self._refill_buffer(step_count)
        buffer.select_batch()
        return self.run_as_graph(self.shapes[0], lambda: self._train_on(Example(*buffer.get_batch())))

    @torch.no_grad()
    def sample_example(self, corpus: Corpus, count: int, sample_count: int) -> Example:
        """Clean speech and its tokens. Half of the tokens come from a copy with noise and a faint second talker."""
        target, enrollment = map(normalise_rms, corpus.sample_speech(count, sample_count, 3 * RATE, 0.5))
        half = count // 2
        degraded = target[:half] + corpus.sample_background(half, sample_count, 0.7, 8, 28)
        degraded = degraded + corpus.speech.sample_crops(half, sample_count) * corpus.sample_gains(half, 0.6, 10, 26)
        with self.context.autocast():
            layers = self.whisper(target)
            features = self.tokenizer.standardise(layers).half()
            layers[:half] = self.whisper(normalise_rms(degraded))
            voice = self.synthesiser.encode_voice(enrollment, self.speaker(enrollment).embedding).float()
            levels = self.tokenizer(layers).round()
        return Example(levels, voice, target, features, *track_pitch(target))

    def compute_adversarial_losses(self, example: Example) -> Losses:
        """`loss` is the synthesiser's, and `discriminator` the discriminators'."""
        with self.context.autocast():
            noise = torch.randn_like(example.target)
            speech = self.synthesiser(example.levels, example.voice, noise, example.log_pitch)
            real, fake = self.discriminators(example.target), self.discriminators(speech.wave)
        terms = self._compute_reconstruction_losses(speech, example, round(PERCEIVED_FRACTION * len(noise)))
        terms |= {"adversarial": _compute_score_loss(1, fake), "matching": _compute_matching_loss(fake, real)}
        loss = torch.stack([LOSS_WEIGHTS[label] * term for label, term in terms.items()]).sum()
        return {"loss": loss, **terms, "discriminator": _compute_score_loss(1, real) + _compute_score_loss(0, fake)}

    def evaluate(self) -> Metrics:
        count = self.context.scale_batch_size(64)
        example = self.sample_example(self.context.dev, count, 6 * RATE)
        speech = self.averaged(example.levels, example.voice, torch.randn_like(example.target))
        losses = self._compute_reconstruction_losses(speech, example, count)
        return {label: float(value) for label, value in losses.items()}

    def finish(self) -> None:
        """Write a whole codec. Its link to the tokenizer lets generators that were trained on those tokens use it."""
        self.synthesiser.load_state_dict(self.averaged.state_dict())
        tokenizer = Link(path="../codec", sha256=get_tokenizer_hash(self._checkpoint))
        self.context.save_checkpoint(self.name, self.config, self.codec, self.encoder, tokenizer=tokenizer)

    def get_resumable_objects(self) -> dict[str, Any]:
        return super().get_resumable_objects() | {"discriminator_optimiser": self.discriminator_optimiser}

    def _refill_buffer(self, step_count: int) -> ReplayBuffer:
        size, seconds = self.shapes[0]
        batch_size = self.context.scale_batch_size(size)

        def sample_refill() -> Example:
            return self.sample_example(self._corpus, 2 * batch_size, seconds * RATE)

        if self._buffer is None:
            self._buffer = ReplayBuffer(sample_refill(), max(BUFFER_CAPACITY, 2 * batch_size), batch_size)
            for _ in range(INITIAL_REFILL_COUNT - 1):
                self._buffer.add_batch(sample_refill())
        elif step_count % REFILL_INTERVAL_STEPS == 0:
            self._buffer.add_batch(sample_refill())
        return self._buffer

    def _train_on(self, example: Example) -> Losses:
        losses = self.compute_adversarial_losses(example)
        # Both gradients come from one forward pass, so they are taken before either network is updated.
        gradients = torch.autograd.grad(
            losses["discriminator"], list(self.discriminators.parameters()), retain_graph=True
        )
        self.optimiser.step(losses["loss"], 1)
        self.discriminator_optimiser.apply_gradients(gradients, 1)
        with torch.no_grad():
            torch._foreach_lerp_(list(self.averaged.parameters()), list(self.synthesiser.parameters()), AVERAGING_RATE)
        return {label: value.detach() for label, value in losses.items()}

    def _compute_reconstruction_losses(self, speech: SynthesisOutput, example: Example, perceived_count: int) -> Losses:
        """Compare spectrum and pitch with the target's, and Whisper's features of the first `perceived_count` clips."""
        with self.context.autocast():
            features = self.extract_features(speech.wave[:perceived_count])
        return {
            "spectral": compute_spectral_loss(self.mels[1:], speech.wave, example.target),
            "perceived": F.smooth_l1_loss(features, example.features[:perceived_count].float()),
            "pitch": compute_pitch_loss(speech.log_pitch, example.log_pitch, example.voiced),
        }


def _compute_score_loss(label: float, outputs: list[list[Tensor]]) -> Tensor:
    """The mean squared distance of the discriminators' scores from `label`."""
    return torch.stack([(layers[-1] - label).square().mean() for layers in outputs]).mean()


def _compute_matching_loss(fake_outputs: list[list[Tensor]], real_outputs: list[list[Tensor]]) -> Tensor:
    """The relative L1 distance between the discriminators' hidden layers on synthesised and on recorded speech."""
    distances = []
    for fake_layers, real_layers in zip(fake_outputs, real_outputs, strict=True):
        for fake, real in zip(fake_layers[:-1], map(Tensor.detach, real_layers[:-1]), strict=True):
            magnitude = real.abs().mean(dtype=torch.float32) + 1e-6
            distances.append((fake - real).abs().mean(dtype=torch.float32) / magnitude)
    return torch.stack(distances).mean()
