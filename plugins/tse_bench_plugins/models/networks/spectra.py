"""Spectral front ends. All work in float32, also under autocast, and put time before frequency."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tse_bench import RATE

from ...dsp.mel import build_mel_filters


def disable_autocast(tensor: Tensor) -> torch.autocast:
    return torch.autocast(tensor.device.type, enabled=False)


def stft(wave: Tensor, window: Tensor, hop: int) -> Tensor:
    return torch.stft(wave, len(window), hop, window=window, return_complex=True).mT


def istft(spectrum: Tensor, window: Tensor, hop: int, length: int) -> Tensor:
    """torch.istft without its window check, which synchronises with the device."""
    fft_size, frame_count = len(window), spectrum.shape[1]

    def overlap_add(segments: Tensor) -> Tensor:
        summed = F.fold(segments.mT, (1, fft_size + hop * (frame_count - 1)), (1, fft_size), stride=(1, hop))
        return summed[:, 0, 0, fft_size // 2 : fft_size // 2 + length]

    return overlap_add(torch.fft.irfft(spectrum, fft_size) * window) / overlap_add(
        window.square().expand(1, frame_count, fft_size)
    )


def power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


class MelPower(nn.Module):
    """A mel power spectrogram, with one frame for each whole hop."""

    window: Tensor
    filters: Tensor

    def __init__(self, fft_size: int, band_count: int, hop: int = 160) -> None:
        super().__init__()
        self.hop = hop
        self.register_buffer("window", torch.hann_window(fft_size), persistent=False)
        self.register_buffer("filters", torch.from_numpy(build_mel_filters(fft_size, band_count)), persistent=False)

    def forward(self, wave: Tensor) -> Tensor:
        with disable_autocast(wave):
            return power(stft(wave, self.window, self.hop)[:, :-1]) @ self.filters


class WhisperMel(MelPower):
    """Whisper's log-mel of audio that is not padded to 30 s."""

    def __init__(self, band_count: int) -> None:
        super().__init__(400, band_count)

    def forward(self, wave: Tensor) -> Tensor:
        log_mel = super().forward(wave).clamp(min=1e-10).log10()
        return (torch.maximum(log_mel, log_mel.detach().amax((1, 2), keepdim=True) - 8) + 4) / 4


class KaldiFbank(nn.Module):
    """Kaldi's 80 log filterbank energies at 25/10 ms, with a Hamming window and no dither, minus their mean over time.

    torchaudio's `kaldi.fbank` gives the same values, but for one clip at a time and outside a CUDA graph. Training
    needs whole batches, and the compact models must run where torchaudio does not import.
    """

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        low, high, bins = (
            1127 * torch.log1p(torch.as_tensor(hz) / 700) for hz in (20.0, RATE / 2, torch.arange(257) * RATE / 512)
        )
        edges = torch.linspace(low, high, 82)
        triangles = torch.minimum(bins[:, None] - edges[:-2], edges[2:] - bins[:, None]).clamp(min=0)
        self.register_buffer("filters", triangles / (edges[1] - edges[0]), persistent=False)
        self.register_buffer("window", torch.hamming_window(400, False), persistent=False)

    def forward(self, wave: Tensor) -> Tensor:
        with disable_autocast(wave):
            frames = (wave * 32768).unfold(-1, 400, 160)  # Kaldi works on 16-bit values
            frames = frames - frames.mean(-1, keepdim=True)
            frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
            energy = power(torch.fft.rfft(frames * self.window, 512)) @ self.filters
            log_mel = energy.clamp(min=torch.finfo(torch.float32).eps).log()
            return log_mel - log_mel.mean(1, keepdim=True)
