"""The codec: tokens from degraded speech, and clean speech back from the tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import RATE, Weights

from ...models.checkpoints import Checkpoint
from ...models.compact_codec import CodecConfig, load_whisper_layers, normalise_rms
from ...models.networks.spectra import MelPower
from ...models.networks.synthesiser import HARMONIC_KNOTS, NOISE_KNOTS, Synthesiser, SynthesisOutput
from ...models.networks.tokenizer import Tokenizer
from ...models.speaker_encoders import load_ecapa
from ..corpus import Corpus
from ..loop import Metrics
from ..muon import Optimiser
from ..pitch import track_pitch
from .base import Losses, Stage, TrainingContext

MEL_SIZES = (256, 32, 64), (512, 64, 128), (1024, 128, 160)  # FFT size, bands and hop of each spectral loss


class Example(NamedTuple):
    degraded_features: Tensor  # Whisper's layers for the degraded speech: the tokenizer's input
    enrollment: Tensor
    embedding: Tensor  # of the enrollment
    target: Tensor  # the clean speech, from which the fields below are computed
    features: Tensor
    target_embedding: Tensor
    log_pitch: Tensor
    voiced: Tensor


class CodecTraining(Stage):
    """What the `codec` and `synthesiser` stages share: the networks, which `config_checkpoint` sizes."""

    def __init__(self, name: str, context: TrainingContext, config_checkpoint: Checkpoint, encoder: Checkpoint) -> None:
        super().__init__(name, context)
        self.config = config = CodecConfig(**config_checkpoint.config.network)
        self.encoder, device = encoder, context.device
        self.speaker = load_ecapa(self.encoder.directory, device).network
        self.whisper = load_whisper_layers(
            Weights.locate(config.whisper, config_checkpoint.directory), config.layers, device
        )
        self.tokenizer = Tokenizer(config.features, config.width)
        self.synthesiser = Synthesiser(config.width, config.voice, self.speaker.config.embedding)
        # For training only: predicts two frames of Whisper's last layer from each token.
        self.recall = nn.Linear(config.width, 2 * config.features // len(config.layers))
        modules = {"tokenizer": self.tokenizer, "synthesiser": self.synthesiser, "recall": self.recall}
        self.codec = nn.ModuleDict(modules).to(device)
        self.mels = [MelPower(*sizes).to(device) for sizes in MEL_SIZES]

    def extract_features(self, wave: Tensor) -> Tensor:
        return self.tokenizer.standardise(self.whisper(wave))


class CodecStage(CodecTraining):
    """Trains the tokenizer and the synthesiser together."""

    learning_rate, shapes = 2e-3, [(40, 4), (48, 3), (24, 7), (10, 18)]

    def __init__(self, name: str, context: TrainingContext) -> None:
        super().__init__(name, context, context.open_base_checkpoint(name), context.open_checkpoint("speaker"))
        self.model = self.codec
        if not self.load_base_weights(self.codec):
            self._initialise()
        self.optimiser = Optimiser(self.model, 0.03)

    def compute_losses(self, corpus: Corpus, count: int, *seconds: int) -> Losses:
        example = self._sample_example(corpus, count, seconds[0] * RATE)
        with self.context.autocast():
            unrounded_levels = self.tokenizer(example.degraded_features)
        speech, losses = self._reconstruct(
            unrounded_levels + (unrounded_levels.round() - unrounded_levels).detach(), example
        )
        with self.context.autocast():
            predicted_features = self.recall(speech.content).float().unflatten(-1, (2, -1)).flatten(1, 2)
        content_loss = F.smooth_l1_loss(predicted_features, example.features[..., -predicted_features.shape[-1] :])
        return losses | {"loss": losses["loss"] + 3 * content_loss + 0.2 * _compute_usage_penalty(unrounded_levels)}

    def evaluate(self) -> Metrics:
        losses = self.compute_losses(self.context.dev, self.context.scale_batch_size(64), 6)
        return {label: float(value) for label, value in losses.items()}

    def finish(self) -> None:
        self.context.save_checkpoint(self.name, self.config, self.codec, self.encoder)

    @torch.no_grad()
    def _sample_example(self, corpus: Corpus, count: int, sample_count: int) -> Example:
        """Clean speech, and the same with noise and a faint second talker, as an extractor would leave it."""
        target, enrollment = map(normalise_rms, corpus.sample_speech(count, sample_count, 4 * RATE, 0.5))
        pitch = track_pitch(target)
        degraded = corpus.equalise(target, corpus.sample_response(count, 2)) + corpus.sample_background(
            count, sample_count, 0.4, 8, 30
        )
        degraded = degraded + corpus.speech.sample_crops(count, sample_count) * corpus.sample_gains(count, 0.3, 12, 30)
        with self.context.autocast():
            layers, features = self.whisper(normalise_rms(degraded)), self.extract_features(target)
            embedding, target_embedding = self.speaker(enrollment).embedding, self._embed_speaker(target)
        embedding = embedding + 0.7 * corpus.sample_uniform(count) * torch.randn_like(embedding)
        return Example(layers, enrollment, embedding, target, features, target_embedding, *pitch)

    def _reconstruct(self, levels: Tensor, example: Example) -> tuple[SynthesisOutput, Losses]:
        """Synthesise the tokens' digits, and compare spectrum, content, pitch and voice with the target's."""
        target = example.target
        teacher_pitch = example.log_pitch if self.model.training else None
        with self.context.autocast():
            voice = self.synthesiser.encode_voice(example.enrollment, example.embedding)
            speech = self.synthesiser(levels, voice, torch.randn_like(target), teacher_pitch)
            perceptual_loss = F.smooth_l1_loss(self.extract_features(speech.wave), example.features)
            speaker_similarity = F.cosine_similarity(self._embed_speaker(speech.wave), example.target_embedding).mean()
        spectral = compute_spectral_loss(self.mels, speech.wave, target)
        pitch = compute_pitch_loss(speech.log_pitch, example.log_pitch, example.voiced)
        loss = spectral + 6 * perceptual_loss + 5 * pitch + 0.5 * (1 - speaker_similarity)
        losses = {
            "loss": loss,
            "spectral": spectral,
            "perceived": perceptual_loss,
            "pitch": pitch,
            "likeness": speaker_similarity,
        }
        return speech, losses

    def _embed_speaker(self, wave: Tensor) -> Tensor:
        return self.speaker(wave[:, : 4 * RATE]).embedding

    @torch.no_grad()
    def _initialise(self) -> None:
        """Measure Whisper's features, and start the synthesiser from the spectral slope that speech has."""
        speech, _ = self.context.train.sample_speech(self.context.scale_batch_size(64), 8 * RATE, RATE, 0)
        sample = self.whisper(speech).flatten(0, 1)
        self.tokenizer.mean.copy_(sample.mean(0))
        self.tokenizer.spread.copy_(sample.std(0) + 0.01)
        slopes = torch.zeros(1), torch.linspace(0, -1.5, HARMONIC_KNOTS), torch.linspace(0, -0.3, NOISE_KNOTS)
        self.synthesiser.head.weight.zero_()
        self.synthesiser.head.bias.copy_(torch.cat(slopes))


def compute_spectral_loss(mels: Sequence[MelPower], wave: Tensor, target: Tensor) -> Tensor:
    """The mean L1 distance between log-mel spectrograms."""
    return torch.stack([F.l1_loss((mel(wave) + 1e-7).log(), (mel(target) + 1e-7).log()) for mel in mels]).mean()


def compute_pitch_loss(log_pitch: Tensor, target_log_pitch: Tensor, voiced: Tensor) -> Tensor:
    return ((log_pitch - target_log_pitch).abs() * (voiced + 0.1)).mean()


def _compute_usage_penalty(unrounded_levels: Tensor) -> Tensor:
    """Low when all three values of every digit are in use, and the digits are uncorrelated."""
    flat = unrounded_levels.flatten(0, 1)
    covariance = flat.T @ flat / len(flat) - 0.75 * torch.eye(8, device=flat.device)
    return covariance.square().sum() + flat.mean(0).square().sum()
