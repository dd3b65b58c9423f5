"""The speaker encoders: speaker classification with an additive-margin softmax."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import RATE

from ...models.networks.ecapa import Ecapa, EcapaConfig
from ...models.networks.resnet import ResNet, ResNetConfig
from ..corpus import Corpus
from ..loop import Metrics
from ..muon import Optimiser
from .base import Losses, Stage, TrainingContext


class SpeakerStage(Stage):
    learning_rate, shapes = 3e-3, [(256, 2), (128, 4)]

    def __init__(self, name: str, context: TrainingContext) -> None:
        super().__init__(name, context)
        self.encoder = self.build_network()
        self.load_base_weights(self.encoder)
        self.classes = nn.Linear(self.encoder.config.embedding, context.train.speech.count, bias=False)
        self.model = nn.ModuleDict({"encoder": self.encoder, "classes": self.classes}).to(context.device)
        self.optimiser = Optimiser(self.model, 0.1, adam_prefixes=("classes",))

    def build_network(self) -> Ecapa | ResNet:
        return Ecapa(EcapaConfig(**self.context.open_base_checkpoint(self.name).config.network))

    def compute_losses(self, corpus: Corpus, count: int, *seconds: int) -> Losses:
        speaker_indices, sample_count = corpus.speech.sample_streams(count), seconds[0] * RATE
        wave = corpus.equalise(corpus.speech.crop(speaker_indices, sample_count), corpus.sample_response(count, 4))
        wave = wave + corpus.speech.sample_crops(count, sample_count) * corpus.sample_gains(count, 0.3, 6, 25)
        wave = wave + corpus.sample_background(count, sample_count, 0.6, 0, 25)
        with self.context.autocast():
            embedding = self.encoder.encode_features(_apply_spec_augment(corpus, self.encoder.fbank(wave))).embedding
        cosine = F.normalize(embedding) @ F.normalize(self.classes.weight).T
        is_target_class = torch.arange(corpus.speech.count, device=speaker_indices.device) == speaker_indices[:, None]
        return {
            "loss": F.cross_entropy(30 * (cosine - 0.2 * is_target_class), speaker_indices),
            "accuracy": (cosine.argmax(1) == speaker_indices).float().mean(),
        }

    def evaluate(self) -> Metrics:
        speech = self.context.dev.speech
        speaker_indices = torch.arange(max(self.context.scale_batch_size(400), 8), device=speech.device) % speech.count
        first, second = (
            F.normalize(self.encoder(wave).embedding)
            for wave in speech.sample_pair(speaker_indices, 3 * RATE, 3 * RATE)
        )
        scores, is_same_speaker = first @ second.T, speaker_indices[:, None] == speaker_indices
        thresholds = scores[is_same_speaker].sort().values[:: 1 + int(is_same_speaker.sum()) // 400, None]
        false_rejections, false_acceptances = (
            (scores[is_same_speaker] < thresholds).float().mean(1),
            (scores[~is_same_speaker] >= thresholds).float().mean(1),
        )
        return {"EER": 100 * float(torch.maximum(false_rejections, false_acceptances).min())}

    @torch.no_grad()
    def finish(self) -> None:
        """Scale the embedding, whose norm the loss ignores, to the unit RMS that other networks expect."""
        speech, _ = self.context.train.sample_speech(self.context.scale_batch_size(256), 4 * RATE, RATE, 0)
        embedding_rms = self.encoder.eval()(speech).embedding.square().mean().sqrt()
        for tensor in self.encoder.linear.parameters():
            tensor.div_(embedding_rms)
        self.context.save_checkpoint(self.name, self.encoder.config, self.encoder)


class JudgeStage(SpeakerStage):
    """Another architecture, so that the judge does not share the selector's mistakes."""

    def build_network(self) -> ResNet:
        return ResNet(ResNetConfig(**self.context.open_base_checkpoint(self.name).config.network))

    @torch.no_grad()
    def finish(self) -> None:
        """Centre the embedding, and damp the directions in which it varies for one speaker (WCCN)."""
        speech, encoder = self.context.train.speech, self.encoder.eval()
        pairs = [
            torch.stack([encoder(wave).embedding for wave in speech.sample_pair(speaker_indices, 3 * RATE, 3 * RATE)])
            for speaker_indices in speech.sample_streams(self.context.scale_batch_size(8000)).split(16)
        ]
        first, second = embeddings = torch.cat(pairs, 1)
        variances, directions = torch.linalg.eigh((first - second).T @ (first - second))
        damping = (directions / (variances / variances.mean() + 1).sqrt()).T
        encoder.linear.bias.copy_(damping @ (encoder.linear.bias - embeddings.mean((0, 1))))
        encoder.linear.weight.copy_(damping @ encoder.linear.weight)
        super().finish()


def _apply_spec_augment(corpus: Corpus, features: Tensor) -> Tensor:
    """Mask one range of time and one of frequency."""
    for axis, max_width in (1, 12), (2, 10):
        count, size = len(features), features.shape[axis]
        distance = (torch.arange(size, device=features.device) - corpus.sample_uniform(count, 0, size)).abs()
        features = features * (distance >= corpus.sample_uniform(count, 0, max_width / 2)).unsqueeze(3 - axis)
    return features
