"""The compact synthesiser. It predicts a pitch and two spectral envelopes, which filter a pulse train and noise."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import RATE

from .convnext import ConvBlock
from .spectra import MelPower, disable_autocast, istft, stft

HOP_LENGTH, FFT_SIZE = 160, 640
HARMONIC_KNOTS, NOISE_KNOTS = 80, 40
REFERENCE_PITCH = 150  # Hz


class SynthesisOutput(NamedTuple):
    wave: Tensor
    log_pitch: Tensor  # log(pitch / REFERENCE_PITCH), at 100 Hz
    content: Tensor  # the features before the voice is applied


class Synthesiser(nn.Module):
    window: Tensor
    harmonic_knots: Tensor
    noise_knots: Tensor

    def __init__(self, width: int, voice_size: int, embedding_size: int) -> None:
        super().__init__()
        self.mel = MelPower(FFT_SIZE, 80)
        self.timbre = nn.Sequential(nn.Linear(80, 128), ConvBlock(128), ConvBlock(128))
        self.voice = nn.Sequential(nn.Linear(2 * 128 + embedding_size, 256), nn.GELU(), nn.Linear(256, voice_size))
        self.stem = nn.Sequential(nn.Linear(8, width), nn.GELU(), nn.Linear(width, width))
        self.content = nn.Sequential(*(ConvBlock(width) for _ in range(3)))
        self.slow = nn.ModuleList(ConvBlock(width, voice_size) for _ in range(4))
        self.upsample = nn.Linear(width, 4 * width)
        self.fast = nn.ModuleList(ConvBlock(width, voice_size) for _ in range(3))
        self.head = nn.Linear(width, 1 + HARMONIC_KNOTS + NOISE_KNOTS)
        self.register_buffer("window", torch.hann_window(FFT_SIZE), persistent=False)
        self.register_buffer("harmonic_knots", _build_interpolation_matrix(HARMONIC_KNOTS), persistent=False)
        self.register_buffer("noise_knots", _build_interpolation_matrix(NOISE_KNOTS), persistent=False)

    def encode_voice(self, enrollment: Tensor, embedding: Tensor) -> Tensor:
        timbre = self.timbre((self.mel(enrollment) + 1e-7).log() / 4 + 2).float()
        summary = torch.cat([timbre.mean(1), (timbre.var(1) + 1e-6).sqrt()], 1)
        return self.voice(torch.cat([F.layer_norm(summary, summary.shape[1:]), 8 * F.normalize(embedding, dim=1)], 1))

    def forward(self, levels: Tensor, voice: Tensor, noise: Tensor, log_pitch: Tensor | None = None) -> SynthesisOutput:
        """`noise` is white and as long as the result. Training supplies the true `log_pitch`."""
        x = content = self.content(self.stem(levels).float())
        for block in self.slow:
            x = block(x, voice)
        x = self.upsample(x).unflatten(-1, (4, -1)).flatten(1, 2).float()
        for block in self.fast:
            x = block(x, voice)
        with disable_autocast(x):
            pitch, harmonic, aperiodic = self.head(F.layer_norm(x, x.shape[-1:])).split(
                [1, HARMONIC_KNOTS, NOISE_KNOTS], -1
            )
            predicted = 0.2 * pitch[..., 0]
            pitch_hz = REFERENCE_PITCH * (predicted.detach() if log_pitch is None else log_pitch).clamp(-1.1, 1.3).exp()
            voiced = _to_minimum_phase(_repeat_last_frame(3 * harmonic - 3.5).clamp(-14, 3) @ self.harmonic_knots)
            unvoiced = (_repeat_last_frame(3 * aperiodic - 6).clamp(-14, 3) @ self.noise_knots).exp()
            spectrum = (
                stft(_generate_pulse_train(pitch_hz), self.window, HOP_LENGTH) * voiced
                + stft(noise, self.window, HOP_LENGTH) * unvoiced
            )
            return SynthesisOutput(istft(spectrum, self.window, HOP_LENGTH, noise.shape[1]), predicted, content)


def _build_interpolation_matrix(knot_count: int) -> Tensor:
    """Interpolate from `knot_count` knots, evenly spaced in mel, to the FFT bins."""
    mel = torch.log1p(torch.linspace(0, RATE / 2, FFT_SIZE // 2 + 1) / 700)
    return (1 - (mel / mel[-1] * (knot_count - 1) - torch.arange(knot_count)[:, None]).abs()).clamp(min=0)


def _repeat_last_frame(frames: Tensor) -> Tensor:
    return torch.cat([frames, frames[:, -1:]], 1)


def _generate_pulse_train(pitch_hz: Tensor) -> Tensor:
    """A band-limited pulse train of unit power: all harmonics of the pitch, summed in closed form."""
    length = pitch_hz.shape[1] * HOP_LENGTH
    pitch_hz = F.interpolate(_repeat_last_frame(pitch_hz)[:, None], length + 1, mode="linear", align_corners=True)[
        :, 0, :-1
    ]
    phase = 2 * math.pi * (((pitch_hz.double() / RATE).cumsum(1) + 0.5) % 1 - 0.5).float()
    phase = torch.where(phase.abs() < 1e-5, 1e-5, phase)
    harmonic_count = (7950 / pitch_hz).floor()
    return (((harmonic_count + 0.5) * phase).sin() / (2 * (phase / 2).sin()) - 0.5) * (2 / harmonic_count).sqrt()


def _to_minimum_phase(log_magnitude: Tensor) -> Tensor:
    cepstrum, half = torch.fft.irfft(log_magnitude, FFT_SIZE), FFT_SIZE // 2
    folded = torch.cat([cepstrum[..., :1], 2 * cepstrum[..., 1:half], cepstrum[..., half : half + 1]], -1)
    return torch.fft.rfft(folded, FFT_SIZE).exp()
