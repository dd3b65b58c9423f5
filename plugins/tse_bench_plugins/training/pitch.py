"""Pitch labels for the synthesiser, by YIN."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tse_bench import RATE

from ..models.networks.synthesiser import HOP_LENGTH, REFERENCE_PITCH

_MAX_LAG, _WINDOW_LENGTH = 320, 480


def track_pitch(wave: Tensor) -> tuple[Tensor, Tensor]:
    """Return log(pitch / REFERENCE_PITCH) at 100 Hz, interpolated where unvoiced, and the voicing mask."""
    frames = F.pad(wave, (_MAX_LAG, _WINDOW_LENGTH)).unfold(1, _WINDOW_LENGTH + _MAX_LAG, HOP_LENGTH)[:, :-1]
    lags = torch.arange(1, _MAX_LAG + 1, device=wave.device)
    cost, octaves = _compute_aperiodicity(frames, lags), (RATE / REFERENCE_PITCH / lags).log2()
    is_active = frames[..., :_WINDOW_LENGTH].square().mean(-1) > 2e-5

    # A first pass finds the speaker's median pitch, and the second penalises octave jumps from it.
    initial_lag = (cost - 0.05 * octaves).argmin(-1)
    is_confident = (cost.gather(-1, initial_lag[..., None])[..., 0] < 0.2) & is_active
    median_octave = (
        torch.where(is_confident, octaves[initial_lag], 9.0)
        .sort(1)
        .values.gather(1, is_confident.sum(1, keepdim=True) // 2)
        .clamp(max=1.5)
    )
    octave_deviation = ((octaves - median_octave[..., None]).abs() - 0.5).relu()
    best_lag = (cost - 0.04 * octaves + 0.4 * octave_deviation).argmin(-1, keepdim=True).clamp(1, _MAX_LAG - 2)

    left, middle, right = (cost.gather(-1, best_lag + shift)[..., 0] for shift in (-1, 0, 1))
    lag_offset = (0.5 * (left - right) / (left - 2 * middle + right).clamp(min=1e-6)).clamp(-0.5, 0.5)
    log_pitch = (RATE / REFERENCE_PITCH / (best_lag[..., 0] + 1 + lag_offset)).log()
    median = F.pad(log_pitch[:, None], (2, 2), "replicate")[:, 0].unfold(1, 5, 1).sort(-1).values[..., 2]
    voiced = ((middle < 0.35) & is_active & ((log_pitch - median).abs() < 0.08)).float()
    interpolated = (_smooth_track(voiced * log_pitch) + 1e-8 * median_octave * math.log(2)) / (
        _smooth_track(voiced) + 1e-8
    )
    return torch.where(voiced > 0, log_pitch, interpolated), voiced


def _compute_aperiodicity(frames: Tensor, lags: Tensor) -> Tensor:
    """YIN's normalised difference at each lag. Pitches over 500 Hz are ruled out."""
    spectra = torch.fft.rfft(frames, 1024) * torch.fft.rfft(frames[..., :_WINDOW_LENGTH], 1024).conj()
    correlation, energy = torch.fft.irfft(spectra)[..., 1 : _MAX_LAG + 1], frames.square().cumsum(-1)
    difference = (
        energy[..., _WINDOW_LENGTH - 1 : _WINDOW_LENGTH]
        + energy[..., _WINDOW_LENGTH:]
        - energy[..., :_MAX_LAG]
        - 2 * correlation
    ).clamp(min=0)
    return (difference * lags + 1e-6) / (difference.cumsum(-1) + 1e-6) + 9.0 * (lags < 32)


def _smooth_track(track: Tensor) -> Tensor:
    kernel = (-torch.arange(-60, 61, device=track.device).abs() / 3.0).exp()
    return F.conv1d(track[:, None], kernel[None, None], padding=60)[:, 0]
