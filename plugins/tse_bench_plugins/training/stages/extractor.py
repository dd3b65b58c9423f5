"""The two extractors, on a frozen speaker encoder."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tse_bench import RATE

from ...models.checkpoints import StateDict
from ...models.networks.bsrnn import BAND_GROUPS, Bsrnn, BsrnnConfig
from ...models.networks.ecapa import SpeakerFeatures
from ...models.networks.spectra import power, stft
from ...models.speaker_encoders import load_ecapa
from ..corpus import Corpus
from ..loop import Metrics
from ..muon import Optimiser
from .base import Losses, Stage, TrainingContext


class ExtractorStage(Stage):
    """Without base weights, `embedding` is initialised randomly and `context` from `embedding`."""

    shapes, loss_scale = [(32, 3, 2), (32, 3, 4), (24, 4, 6)], 128.0

    def __init__(self, name: str, context: TrainingContext) -> None:
        super().__init__(name, context)
        with_context, self._encoder = name == "context", context.open_checkpoint("speaker")
        self.learning_rate = 1.5e-3 if with_context else 2.5e-3
        self.speaker = load_ecapa(self._encoder.directory, context.device).network
        self.model = self.network = Bsrnn(
            BsrnnConfig(**context.open_base_checkpoint(name).config.network), self.speaker.config
        )
        if not self.load_base_weights(self.network):
            _initialise_as_identity(self.network)
            if with_context:
                _initialise_from(self.network, context.open_checkpoint("embedding").read_state())
        self.optimiser = Optimiser(self.model.to(context.device), 0.05)

    def compute_losses(self, corpus: Corpus, count: int, *seconds: int) -> Losses:
        mixture, enrollment, target = corpus.sample_trials(count, *(length * RATE for length in seconds))
        estimate = self._extract(mixture, enrollment, jitter=0.8)
        # The roots compress the dynamic range. The floor keeps wrong-speaker trials from dominating the gradient.
        estimate_spectrum, target_spectrum = (
            (power(stft(wave, self.network.window, 128)) + 1e-6) ** 0.25 for wave in (estimate, target)
        )
        loss = (
            10 * F.l1_loss(estimate_spectrum, target_spectrum) / target_spectrum.mean()
            - si_sdr(estimate, target, floor=0.05).mean()
        )
        return {"loss": loss, "SI-SDR": si_sdr(estimate, target).mean()}

    def evaluate(self) -> Metrics:
        dev, pair_count = self.context.dev, self.context.scale_batch_size(256)
        first = dev.speech.sample_streams(pair_count)
        second = (first + torch.randint_like(first, 1, dev.speech.count)) % dev.speech.count
        target, enrollment = dev.speech.sample_pair(torch.cat([first, second]), 5 * RATE, 6 * RATE)
        talkers, metrics = target.view(2, pair_count, -1).sum(0), {}
        for label, mixture in {
            "clean": talkers,
            "noisy": talkers + dev.sample_background(pair_count, 5 * RATE, 1, 0, 10),
        }.items():
            mixture, batch_size = mixture.repeat(2, 1), self.context.scale_batch_size(64)
            estimate = torch.cat(
                [
                    self._extract(*batch, 0)
                    for batch in zip(mixture.split(batch_size), enrollment.split(batch_size), strict=True)
                ]
            )
            score = si_sdr(estimate, target)
            metrics[f"{label} SI-SDRi"] = float((score - si_sdr(mixture, target)).mean())
            metrics[f"{label} wrong"] = 100 * float(
                (si_sdr(estimate, target.roll(pair_count, 0)) > score).float().mean()
            )
        return metrics

    def finish(self) -> None:
        self.context.save_checkpoint(self.name, self.network.config, self.network, self._encoder)

    def _extract(self, mixture: Tensor, enrollment: Tensor, jitter: float) -> Tensor:
        with torch.no_grad(), self.context.autocast():
            embedding, frames = self.speaker(enrollment)
        embedding = embedding + jitter * self.context.train.sample_uniform(len(mixture)) * torch.randn_like(embedding)
        with self.context.autocast(torch.float16):
            return self.network(mixture, enrollment, SpeakerFeatures(embedding, frames.float()))


def si_sdr(estimate: Tensor, target: Tensor, floor: float = 1e-3) -> Tensor:
    """SI-SDR in dB, kept between about 10 log10(`floor`) and 30."""
    estimate, target = (wave - wave.mean(-1, keepdim=True) for wave in (estimate, target))
    squared_cosine = F.cosine_similarity(estimate, target, dim=-1).square()
    return 10 * ((squared_cosine + floor) / (1 - squared_cosine + 1e-3)).log10()


@torch.no_grad()
def _initialise_as_identity(network: Bsrnn) -> None:
    network.gate.bias.fill_(1)
    for index, (_, bins) in enumerate(BAND_GROUPS):
        network.get_parameter(f"heads.{index}.weight").mul_(0.1)
        network.get_parameter(f"heads.{index}.bias")[..., :bins] = 1


def _initialise_from(network: Bsrnn, source_state: StateDict) -> None:
    """Take the embedding extractor's weights. The TF-map is a third input plane, whose gain starts at zero."""
    state = network.state_dict()
    for name, value in source_state.items():
        if name.startswith("stems") and value.shape != state[name].shape:
            if not name.endswith("gain"):
                state[name].mul_(0)
            state[name][..., : value.shape[-1]] = value
        elif name != "gate.weight":
            state[name].copy_(value)
