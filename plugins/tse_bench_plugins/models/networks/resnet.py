"""A small two-dimensional ResNet speaker encoder. It shares neither layers nor features with ECAPA."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from tse_bench import Options

from .ecapa import SpeakerFeatures
from .spectra import WhisperMel

MEL_BANDS, HEAD_COUNT = 80, 4


class ResNetConfig(Options):
    channels: list[int] = [32, 64, 96, 96]  # of each block
    embedding: int = 192


class ResNet(nn.Module):
    """Works on (batch, channel, time, band). Its statistics span the clip, so clips must not be padded."""

    def __init__(self, config: ResNetConfig) -> None:
        super().__init__()
        self.config, self.mel = config, WhisperMel(MEL_BANDS)
        stem_channels, band_count = config.channels[0], MEL_BANDS // 2
        self.stem = nn.Conv2d(1, stem_channels, 5, stride=2, padding=2, bias=False)
        self.blocks = nn.Sequential(nn.BatchNorm2d(stem_channels), nn.ReLU(inplace=True))
        for in_channels, out_channels in pairwise([stem_channels, *config.channels]):
            # Each widening halves the bands. Only the first halves time too, to 25 frames per second.
            time_stride = 2 if in_channels == stem_channels else 1
            stride = (1, 1) if out_channels == in_channels else (time_stride, 2)
            self.blocks.append(Residual(in_channels, out_channels, stride))
            band_count = -(-band_count // stride[1])
        width = band_count * config.channels[-1]
        self.attention = nn.Sequential(nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, HEAD_COUNT))
        self.bn, self.linear = nn.BatchNorm1d(2 * width), nn.Linear(2 * width, config.embedding)

    def forward(self, wave: Tensor) -> SpeakerFeatures:
        return self.encode_features(self.fbank(wave))

    def fbank(self, wave: Tensor) -> Tensor:
        """Log-mel at a fixed level. The long-term spectrum, which ECAPA's features remove, stays in."""
        return self.mel(0.05 * wave / (wave.square().mean(-1, keepdim=True) + 1e-12).sqrt())

    def encode_features(self, features: Tensor) -> SpeakerFeatures:
        x = self.blocks(self.stem(features[:, None]).contiguous(memory_format=torch.channels_last))
        frames = x.permute(0, 2, 3, 1).flatten(2)
        heads = frames.float().unflatten(-1, (HEAD_COUNT, -1))  # each pools its own range of bands
        weighted = self.attention(frames).float().softmax(1)[..., None] * heads
        mean = weighted.sum(1)
        deviation = ((weighted * heads).sum(1) - mean**2).clamp(min=1e-5).sqrt()
        return SpeakerFeatures(self.linear(self.bn(torch.cat([mean, deviation], -1).flatten(1))).float(), frames)


class Residual(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        self.shortcut = (
            nn.Identity() if in_channels == out_channels else nn.Conv2d(in_channels, out_channels, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu_()
