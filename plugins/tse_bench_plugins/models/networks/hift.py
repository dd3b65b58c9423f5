"""CosyVoice3's HiFT vocoder: a mel spectrogram to 24 kHz audio, from harmonics of a predicted pitch."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RATE, MEL_BANDS, HARMONIC_COUNT = 24_000, 80, 9
FFT_SIZE, HOP_LENGTH = 16, 4
STAGES = [(8, 16, 15, 7), (5, 11, 3, 7), (3, 7, 1, 11)]  # upsampling and its kernel; the source's stride and kernel
SAMPLES_PER_FRAME = HOP_LENGTH * math.prod(stage[0] for stage in STAGES)


class Hift(nn.Module):
    """Tensor names are the published ones, with weight norm folded in."""

    window: Tensor

    def __init__(self, width: int, pitch_width: int) -> None:
        super().__init__()
        widths = [width >> stage for stage in range(len(STAGES) + 1)]
        self.f0_predictor, self.blend = PitchPredictor(pitch_width), nn.Linear(HARMONIC_COUNT, 1)
        self.conv_pre, self.conv_post = (
            CausalConv(MEL_BANDS, width, 5, look_ahead=True),
            CausalConv(widths[-1], FFT_SIZE + 2, 7),
        )
        self.ups, self.source_downs, self.source_resblocks, self.resblocks = (nn.ModuleList() for _ in range(4))
        for (in_width, out_width), (_, kernel, stride, source_kernel) in zip(
            itertools.pairwise(widths), STAGES, strict=True
        ):
            self.ups.append(CausalConv(in_width, out_width, kernel))
            self.source_downs.append(
                CausalConv(FFT_SIZE + 2, out_width, 2 * stride if stride > 1 else 1, stride=stride)
            )
            self.source_resblocks.append(Residual(out_width, source_kernel))
            self.resblocks.extend(Residual(out_width, size) for size in (3, 7, 11))
        self.register_buffer("window", torch.hann_window(FFT_SIZE), persistent=False)

    def forward(self, mel: Tensor, noise: Tensor) -> Tensor:
        """`mel` is (1, mel, time). `noise` is uniform in 0 to 1, with a value for each sample and harmonic."""
        spectrum = torch.stft(
            self._generate_source(mel, noise), FFT_SIZE, HOP_LENGTH, window=self.window, return_complex=True
        )
        source, x = torch.cat([spectrum.real, spectrum.imag], 1), self.conv_pre(mel)
        for index, (factor, *_) in enumerate(STAGES):
            x = self.ups[index](F.leaky_relu(x, 0.1).repeat_interleave(factor, -1))
            if index == len(STAGES) - 1:
                x = F.pad(x, (1, 0), "reflect")
            x = x + self.source_resblocks[index](self.source_downs[index](source))
            x = torch.stack([self.resblocks[3 * index + offset](x) for offset in range(3)]).mean(0)
        log_magnitude, phase = self.conv_post(F.leaky_relu(x)).chunk(2, 1)
        spectrum = torch.polar(log_magnitude.exp().clamp(max=100), phase.sin())
        return torch.istft(spectrum, FFT_SIZE, HOP_LENGTH, window=self.window).clamp(-0.99, 0.99)

    def _generate_source(self, mel: Tensor, noise: Tensor) -> Tensor:
        """Generate the harmonic source. The phase is constant within a frame, as in CosyVoice's training."""
        pitch = self.f0_predictor.double()(mel.double()).float()
        cycles = pitch * torch.arange(1, HARMONIC_COUNT + 1, device=mel.device) / RATE % 1
        sines = 0.1 * (cycles.cumsum(1) * 2 * math.pi * SAMPLES_PER_FRAME).sin()
        sines, voiced = (part.repeat_interleave(SAMPLES_PER_FRAME, 1) for part in (sines, pitch > 10))
        return self.blend(torch.where(voiced, sines + 0.003 * noise, 0.1 / 3 * noise)).tanh()[..., 0]


class CausalConv(nn.Conv1d):
    """A convolution over past frames only, or over future frames only if `look_ahead`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        look_ahead: bool = False,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel, stride, dilation=dilation)
        padding = stride - 1 if stride > 1 else (kernel - 1) * dilation
        self.sides = (0, padding) if look_ahead else (padding, 0)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(F.pad(input, self.sides))


class PitchPredictor(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [CausalConv(MEL_BANDS, width, 4, look_ahead=True), *(CausalConv(width, width, 3) for _ in range(4))]
        self.condnet = nn.Sequential(*(module for layer in layers for module in (layer, nn.ELU())))
        self.classifier = nn.Linear(width, 1)

    def forward(self, mel: Tensor) -> Tensor:
        return self.classifier(self.condnet(mel).mT).abs()


class Residual(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(CausalConv(width, width, kernel, dilation=dilation) for dilation in (1, 3, 5))
        self.convs2 = nn.ModuleList(CausalConv(width, width, kernel) for _ in range(3))
        self.activations1, self.activations2 = (nn.ModuleList(Snake(width) for _ in range(3)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        for first_activation, dilated_conv, second_activation, conv in zip(
            self.activations1, self.convs1, self.activations2, self.convs2, strict=True
        ):
            x = x + conv(second_activation(dilated_conv(first_activation(x))))
        return x


class Snake(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + (x * self.alpha[:, None]).sin().square() / (self.alpha[:, None] + 1e-9)
