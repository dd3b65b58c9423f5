"""The band-split RNN extractor: the function of WeSep's TSE_BSRNN_SPK, with bands of one width stacked."""

from collections import OrderedDict
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tse_bench import Options

from ...runtime.cpu import is_onednn_eligible, linear
from .ecapa import EcapaConfig, SpeakerFeatures
from .spectra import disable_autocast, istft, stft

FFT_SIZE = 512
BAND_GROUPS = [(15, 3), (10, 6), (5, 16), (1, 64), (1, 8)]  # (band count, bins per band)
BAND_COUNT = sum(count for count, _ in BAND_GROUPS)


class BsrnnConfig(Options):
    cue: Literal["embedding", "context"]
    tf_map: bool
    width: int
    blocks: int
    hop: int
    heads: int = 2


class Bsrnn(nn.Module):
    """Features are (batch, band, time, channel)."""

    window: Tensor

    def __init__(self, config: BsrnnConfig, speaker: EcapaConfig) -> None:
        super().__init__()
        self.config = config
        width, plane_count = config.width, 3 if config.tf_map else 2
        self.register_buffer("window", torch.hann_window(FFT_SIZE), persistent=False)
        self.stems = nn.ModuleList(
            nn.Sequential(BandNorm(count, plane_count * bins), BandLinear(count, plane_count * bins, width))
            for count, bins in BAND_GROUPS
        )
        if config.cue == "context":
            self.keys = nn.Linear(speaker.channels, BAND_COUNT * width)
            self.attention = nn.MultiheadAttention(width, config.heads, batch_first=True)
        self.gate = nn.Linear(width if config.cue == "context" else speaker.embedding, width)
        self.layers = nn.ModuleList(ResidualBlstm(width) for _ in range(2 * config.blocks))
        # The keys are those of the checkpoints' tensors.
        expansion, hidden_layer = (
            BandLinear(BAND_COUNT, in_features, 4 * width, tanh=True) for in_features in (width, 4 * width)
        )
        self.trunk = nn.Sequential(OrderedDict({"0": BandNorm(BAND_COUNT, width), "1": expansion, "3": hidden_layer}))
        self.heads = nn.ModuleList(BandLinear(count, 4 * width, 4 * bins) for count, bins in BAND_GROUPS)

    def forward(self, mixture: Tensor, enrollment: Tensor, voice: SpeakerFeatures) -> Tensor:
        """Separate a batch of equally long mixtures."""
        spectrum, features = self.analyse(mixture, enrollment, voice)
        return self.resynthesise(spectrum, self.separate(features), mixture.shape[-1])

    def analyse(self, mixture: Tensor, enrollment: Tensor, voice: SpeakerFeatures) -> tuple[Tensor, Tensor]:
        """Return the spectrum of `mixture`, and its features multiplied by the speaker cue."""
        length, hop = mixture.shape[-1], self.config.hop
        spectrum = stft(F.pad(mixture, (0, max(-length % hop, FFT_SIZE - length))), self.window, hop)
        x = self._split_bands(spectrum, enrollment)
        return spectrum, (x * self.gate(self._compute_cue(x, voice))).float()

    def separate(self, x: Tensor, frame_counts: Tensor | None = None) -> Tensor:
        """Apply the recurrent layers, which dominate the cost. `frame_counts` holds the unpadded lengths."""
        for index, layer in enumerate(self.layers):  # alternately along time and across bands
            x = layer(x, None if index % 2 else frame_counts).transpose(1, 2).contiguous()
        return x

    def resynthesise(self, spectrum: Tensor, x: Tensor, length: int) -> Tensor:
        return istft(spectrum * self._predict_mask(x), self.window, self.config.hop, length)

    def _split_bands(self, spectrum: Tensor, enrollment: Tensor) -> Tensor:
        planes = [spectrum.real, spectrum.imag]
        if self.config.tf_map:
            planes.append(self._compute_tf_map(spectrum, enrollment))
        group_spectra = torch.stack(planes, 2).split([count * bins for count, bins in BAND_GROUPS], -1)
        bands = (
            group_spectrum.unflatten(-1, group).permute(0, 3, 1, 2, 4).flatten(3)
            for group_spectrum, group in zip(group_spectra, BAND_GROUPS, strict=True)
        )
        return torch.cat([stem(band) for stem, band in zip(self.stems, bands, strict=True)], 1)

    def _compute_tf_map(self, spectrum: Tensor, enrollment: Tensor) -> Tensor:
        """Project each mixture frame on a similarity-weighted sum of the enrollment frames."""
        with disable_autocast(enrollment):
            magnitude = spectrum.abs()
            basis = F.normalize(stft(enrollment, self.window, self.config.hop).abs(), dim=-1)
            direction = F.normalize((F.normalize(magnitude, dim=-1) @ basis.mT).softmax(-1) @ basis, dim=-1)
            return direction * (magnitude * direction).sum(-1, keepdim=True)

    def _compute_cue(self, x: Tensor, voice: SpeakerFeatures) -> Tensor:
        if self.config.cue == "embedding":
            return voice.embedding[:, None, None]
        keys = self.keys(voice.frames).unflatten(-1, (BAND_COUNT, -1)).transpose(1, 2).flatten(0, 1)
        return self.attention(x.flatten(0, 1), keys, keys, need_weights=False)[0].reshape(x.shape)

    def _predict_mask(self, x: Tensor) -> Tensor:
        groups = self.trunk(x).split([count for count, _ in BAND_GROUPS], 1)
        heads = (head(group) for head, group in zip(self.heads, groups, strict=True))
        logits = torch.cat(
            [head.unflatten(-1, (4, -1)).permute(0, 2, 3, 1, 4).flatten(3) for head in heads], -1
        ).float()
        value, gate = logits.chunk(2, 2)
        return torch.complex(*(value * gate.sigmoid()).unbind(2))


class BandLinear(nn.Module):
    """A separate linear layer for each band."""

    def __init__(self, band_count: int, in_features: int, out_features: int, *, tanh: bool = False) -> None:
        super().__init__()
        self.tanh = tanh
        self.weight = nn.Parameter((torch.rand(band_count, out_features, in_features) * 2 - 1) / in_features**0.5)
        self.bias = nn.Parameter(torch.zeros(band_count, 1, out_features))

    def forward(self, x: Tensor) -> Tensor:
        if is_onednn_eligible(x):
            bands = zip(x.unbind(1), self.weight, self.bias[:, 0], strict=True)
            return torch.stack(
                [linear(band.contiguous(), weight, bias, tanh=self.tanh) for band, weight, bias in bands], 1
            )
        y = torch.einsum("bktc,koc->bkto", x, self.weight)
        y = y + self.bias.to(y.dtype)
        return y.tanh() if self.tanh else y


class BandNorm(nn.Module):
    def __init__(self, band_count: int, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(band_count, 1, channels))
        self.bias = nn.Parameter(torch.zeros(band_count, 1, channels))

    def forward(self, x: Tensor) -> Tensor:
        return _apply_group_norm(x, self.gain, self.bias, torch.finfo(torch.float32).eps)


class ResidualBlstm(nn.Module):
    """A residual BLSTM along the third axis."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.rnn = nn.LSTM(width, 2 * width, batch_first=True, bidirectional=True)
        self.proj = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if lengths is None:
            hidden, _ = self.rnn(_apply_group_norm(x, self.gain, self.bias, 1e-5).flatten(0, 1))
        else:  # padding must affect neither the norm nor the backward LSTM
            normed = torch.zeros_like(x)
            for index, length in enumerate(lengths.tolist()):
                normed[index, :, :length] = _apply_group_norm(x[index, :, :length], self.gain, self.bias, 1e-5)
            band_lengths = lengths.repeat_interleave(x.shape[1])
            packed = pack_padded_sequence(normed.flatten(0, 1), band_lengths, batch_first=True, enforce_sorted=False)
            hidden, _ = pad_packed_sequence(self.rnn(packed)[0], batch_first=True)
        # The LSTM's output is time-major in memory, so projecting it in that order saves a copy.
        return x + self.proj(hidden.transpose(0, 1)).transpose(0, 1).unflatten(0, x.shape[:2])


def _apply_group_norm(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
    """A norm with one group over the last two axes, and a gain for each channel."""
    return torch.addcmul(bias, F.layer_norm(x.float(), x.shape[-2:], eps=eps), gain)
