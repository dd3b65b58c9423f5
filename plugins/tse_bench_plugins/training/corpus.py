"""Training audio in device memory, from which crops, filters and mixtures are sampled."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.compact_codec import normalise_rms

SPEEDS = (1, 0.87, 0.93, 1.07, 1.14)
NOISE_SPEEDS = (1, 0.8, 1.25)
BLOCK_SAMPLES = 16  # gathering blocks is many times faster than gathering samples


def db_to_amplitude(gain: Tensor) -> Tensor:
    return 10 ** (gain / 20)


class LoopedWaveforms:
    """A looped waveform (stream) for each recording at each speed. Each speed counts as another speaker.

    Positions within a stream are counted in blocks of `BLOCK_SAMPLES` samples.
    """

    def __init__(self, waves: Sequence[Tensor], speeds: Sequence[float], device: str) -> None:
        speed_variants = [(wave, round(100 / speed)) for speed in speeds for wave in waves]
        lengths = [len(wave) * percent // 100 // BLOCK_SAMPLES for wave, percent in speed_variants]
        self.count, self.device = len(speed_variants), device
        self._recording_count = len(waves)
        self._audio = torch.empty(sum(lengths), BLOCK_SAMPLES, dtype=torch.half, device=device)
        for (wave, percent), destination in zip(speed_variants, self._audio.split(lengths), strict=True):
            destination.view(-1).copy_(
                normalise_rms(_time_stretch(wave.to(device).float(), percent))[: destination.numel()]
            )
        self._lengths = torch.tensor(lengths, device=device)
        self._starts = self._lengths.cumsum(0) - self._lengths
        weights = self._lengths.double() ** 0.4  # so that long sources are drawn more often, but do not dominate
        self._cumulative_probabilities = (weights / weights.sum()).cumsum(0).float()

    def select_first_speed(self) -> Self:
        """A view of the same audio that samples only the streams at the first of `speeds`."""
        view, probabilities = copy.copy(self), self._cumulative_probabilities[: self._recording_count]
        view.count, view._cumulative_probabilities = self._recording_count, probabilities / probabilities[-1]
        return view

    def sample_uniform(self, count: int, low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, device=self.device)

    def sample_streams(self, count: int) -> Tensor:
        return torch.searchsorted(self._cumulative_probabilities, self.sample_uniform(count)[:, 0]).clamp(
            max=self.count - 1
        )

    def crop(self, stream_indices: Tensor, sample_count: int, start_blocks: Tensor | None = None) -> Tensor:
        block_indices = (self._sample_start(stream_indices) if start_blocks is None else start_blocks) + torch.arange(
            sample_count // BLOCK_SAMPLES, device=self.device
        )
        return (
            F.embedding(
                self._starts[stream_indices, None] + block_indices % self._lengths[stream_indices, None], self._audio
            )
            .flatten(1)
            .float()
        )

    def sample_crops(self, count: int, sample_count: int) -> Tensor:
        return self.crop(self.sample_streams(count), sample_count)

    def sample_pair(self, stream_indices: Tensor, sample_count: int, enrollment_samples: int) -> tuple[Tensor, Tensor]:
        """A crop, and its enrollment from elsewhere in the same stream."""
        start_blocks, slack_blocks = (
            self._sample_start(stream_indices),
            (self._lengths[stream_indices, None] - (sample_count + enrollment_samples) // BLOCK_SAMPLES).clamp(min=0),
        )
        enrollment_start = (
            start_blocks
            + sample_count // BLOCK_SAMPLES
            + (self.sample_uniform(len(stream_indices)) * slack_blocks).long()
        )
        return self.crop(stream_indices, sample_count, start_blocks), self.crop(
            stream_indices, enrollment_samples, enrollment_start
        )

    def _sample_start(self, stream_indices: Tensor) -> Tensor:
        return (self.sample_uniform(len(stream_indices)) * self._lengths[stream_indices, None]).long()


class Corpus:
    """Samples batches of speech, noise and mixtures: `count` clips of `sample_count` samples each."""

    def __init__(self, speech: Sequence[Tensor], noise: Sequence[Tensor], device: str, *, augment: bool) -> None:
        self.speech = LoopedWaveforms(speech, SPEEDS if augment else (1,), device)
        self._noise = LoopedWaveforms(noise, NOISE_SPEEDS if augment else (1,), device)
        self.sample_uniform, self.device = self.speech.sample_uniform, device

    def select_original_speed(self) -> Self:
        """A view of the same audio that samples as a corpus without `augment` does."""
        view = copy.copy(self)
        view.speech, view._noise = self.speech.select_first_speed(), self._noise.select_first_speed()
        return view

    def sample_response(self, count: int, deviation_db: float) -> Tensor:
        """Random frequency responses, as gains in dB at twelve frequencies."""
        return torch.randn(count, 1, 12, device=self.device) * deviation_db

    def equalise(self, wave: Tensor, gains_db: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(wave)
        gains = F.interpolate(gains_db, spectrum.shape[-1], mode="linear", align_corners=True)[:, 0]
        return torch.fft.irfft(spectrum * db_to_amplitude(gains), wave.shape[-1])

    def sample_gains(self, count: int, probability: float, low: float, high: float) -> Tensor:
        """Random gains: an attenuation of `low` to `high` dB with `probability`, and otherwise zero."""
        return db_to_amplitude(-self.sample_uniform(count, low, high)) * (self.sample_uniform(count) < probability)

    def sample_background(self, count: int, sample_count: int, probability: float, low: float, high: float) -> Tensor:
        """A blend of recorded noise, babble and coloured noise, `low` to `high` dB under one speaker."""
        recorded = normalise_rms(self._noise.sample_crops(count, sample_count))
        babble = self.speech.sample_crops(6 * count, sample_count).view(count, 6, -1).sum(1) / 6**0.5
        tilt = -torch.arange(1, 13, device=self.device).log() * self.sample_uniform(count, 0, 16)[:, None]
        coloured_noise = normalise_rms(self.equalise(torch.randn(count, sample_count, device=self.device), tilt))
        blend = (
            recorded * self.sample_uniform(count, 0.1)
            + babble * self.sample_uniform(count) ** 3
            + coloured_noise * self.sample_uniform(count) ** 4
        )
        return normalise_rms(self.equalise(blend, self.sample_response(count, 4))) * self.sample_gains(
            count, probability, low, high
        )

    def sample_speech(
        self, count: int, sample_count: int, enrollment_samples: int, mismatch_db: float
    ) -> tuple[Tensor, Tensor]:
        """Speech, and enrollments whose frequency response differs from it by about `mismatch_db`."""
        speech, enrollment = self.speech.sample_pair(
            self.speech.sample_streams(count), sample_count, enrollment_samples
        )
        channel = self.sample_response(count, 2)
        return self.equalise(speech, channel), self.equalise(
            enrollment, channel + self.sample_response(count, mismatch_db)
        )

    def sample_trials(self, count: int, sample_count: int, enrollment_samples: int) -> tuple[Tensor, Tensor, Tensor]:
        """Mixtures, enrollments and targets: `count` / 2 mixtures, each in both directions."""
        targets, enrollments = self.sample_speech(count, sample_count, enrollment_samples, 2)
        targets = targets * db_to_amplitude(self.sample_uniform(count, -4, 4))
        mixtures = targets.view(2, count // 2, -1).sum(0) + self.sample_background(
            count // 2, sample_count, 0.5, -4, 16
        )
        return (
            mixtures.repeat(2, 1),
            enrollments + self.sample_background(count, enrollment_samples, 0.3, 15, 35),
            targets,
        )


def _time_stretch(wave: Tensor, percent: int) -> Tensor:
    """Fourier resampling. The padding keeps the FFT's sizes few and smooth."""
    if percent == 100:
        return wave
    fft_hundreds = 1 << max(0, math.ceil(math.log2(len(wave) / 100)))
    return torch.fft.irfft(torch.fft.rfft(wave, 100 * fft_hundreds), fft_hundreds * percent)[
        : len(wave) * percent // 100
    ]
