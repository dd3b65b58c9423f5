"""The ECAPA-TDNN speaker encoder, under the tensor names of WeSpeaker's ECAPA_TDNN_GLOB."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import Options

from ...runtime.cpu import linear
from .spectra import KaldiFbank

POOLED_CHANNELS, BOTTLENECK_CHANNELS, RES2_SCALE = 1536, 128, 8


class EcapaConfig(Options):
    channels: int = 512
    embedding: int = 192


class SpeakerFeatures(NamedTuple):
    embedding: Tensor  # (batch, embedding)
    frames: Tensor  # (batch, time, channels), from the last block


class Ecapa(nn.Module):
    """Features are (batch, time, channel). Its statistics span the clip, so clips must not be padded."""

    def __init__(self, config: EcapaConfig) -> None:
        super().__init__()
        self.config, self.fbank = config, KaldiFbank()
        self.layer1 = Tdnn(80, config.channels, 5)
        self.layer2, self.layer3, self.layer4 = (Block(config.channels, dilation) for dilation in (2, 3, 4))
        self.conv = Conv(3 * config.channels, POOLED_CHANNELS)
        self.pool = AttentivePool()
        self.bn = nn.BatchNorm1d(2 * POOLED_CHANNELS)
        self.linear = nn.Linear(2 * POOLED_CHANNELS, config.embedding)

    def forward(self, wave: Tensor) -> SpeakerFeatures:
        return self.encode_features(self.fbank(wave))

    def encode_features(self, features: Tensor) -> SpeakerFeatures:
        first = self.layer2(self.layer1(features))
        second = self.layer3(first)
        third = self.layer4(second)
        pooled = self.pool(self.conv(torch.cat([first, second, third], -1)).relu_())
        return SpeakerFeatures(self.linear(self.bn(pooled)).float(), third)


class Conv(nn.Conv1d):
    """A same-padded convolution as one matrix product, which avoids transposing the channels at every layer."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 1, dilation: int = 1) -> None:
        super().__init__(in_channels, out_channels, kernel_size, dilation=dilation)

    def forward(self, input: Tensor) -> Tensor:
        if padding := self.dilation[0] * (self.kernel_size[0] // 2):
            input = (
                F.pad(input, (0, 0, padding, padding))
                .unfold(1, 2 * padding + 1, 1)[..., :: self.dilation[0]]
                .flatten(2)
            )
        return linear(input, self.weight.flatten(1), self.bias)


class Norm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, 1)).view_as(input)


class Tdnn(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 1) -> None:
        super().__init__()
        self.conv, self.bn = Conv(in_channels, out_channels, kernel_size), Norm(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x).relu_())


class Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.se_res2block = nn.Sequential(
            Tdnn(channels, channels),
            Res2(channels // RES2_SCALE, dilation),
            Tdnn(channels, channels),
            SqueezeExcitation(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.se_res2block(x)


class Res2(nn.Module):
    """Res2Net convolutions: each channel group's input includes the output of the previous group."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(Conv(width, width, 3, dilation) for _ in range(RES2_SCALE - 1))
        self.bns = nn.ModuleList(Norm(width) for _ in range(RES2_SCALE - 1))

    def forward(self, x: Tensor) -> Tensor:
        *groups, passthrough = x.chunk(RES2_SCALE, -1)
        results: list[Tensor] = []
        for group, conv, norm in zip(groups, self.convs, self.bns, strict=True):
            results.append(norm(conv(group + results[-1] if results else group).relu_()))
        return torch.cat([*results, passthrough], -1)


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear1, self.linear2 = nn.Linear(channels, BOTTLENECK_CHANNELS), nn.Linear(BOTTLENECK_CHANNELS, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear2(self.linear1(x.mean(1, keepdim=True)).relu()).sigmoid()


class AttentivePool(nn.Module):
    """Attentive statistics pooling. The weights depend on each frame and on the whole clip's statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.linear1, self.linear2 = (
            Conv(3 * POOLED_CHANNELS, BOTTLENECK_CHANNELS),
            Conv(BOTTLENECK_CHANNELS, POOLED_CHANNELS),
        )

    def forward(self, x: Tensor) -> Tensor:
        # The clip's statistics are constant in time, so their term in linear1 is a bias.
        frame_weight, clip_weight = self.linear1.weight[..., 0].split([POOLED_CHANNELS, 2 * POOLED_CHANNELS], 1)
        clip_mean = x.float().mean(1)
        variance = (x - clip_mean[:, None]).square().sum(1) / (x.shape[1] - 1)
        bias = F.linear(torch.cat([clip_mean, (variance + 1e-7).sqrt()], 1), clip_weight, self.linear1.bias)
        weighted = self.linear2((linear(x, frame_weight.contiguous()) + bias[:, None]).tanh()).float().softmax(1) * x
        mean = weighted.sum(1)
        return torch.cat([mean, ((weighted * x).sum(1) - mean**2).clamp(min=1e-7).sqrt()], 1)
