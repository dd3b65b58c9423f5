"""Discriminators between recorded and synthesised speech. They are used only in training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .spectra import MelPower, disable_autocast, power, stft

WINDOW_LENGTH, CHANNEL_COUNT = 512, 16  # of the spectrogram discriminator
BAND_COUNT, WIDTH = 96, 160  # of the mel discriminator


class Discriminators(nn.Module):
    """One discriminator for a log-power spectrogram, and one for a log-mel spectrogram.

    The phase is excluded: the synthesiser is minimum-phase by design, so the phase alone would identify its output.
    """

    def __init__(self) -> None:
        super().__init__()
        self.spectrogram, self.mel = SpectrogramDiscriminator(), MelDiscriminator()

    def forward(self, wave: Tensor) -> list[list[Tensor]]:
        """Each discriminator's layer outputs. The last holds its scores: 1 for recorded and 0 for synthesised."""
        quarter = wave.shape[1] // 4  # the 2-D convolutions are slow, so they get only the middle half of each clip
        return [self.spectrogram(wave[:, quarter:-quarter]), self.mel(wave)]


class SpectrogramDiscriminator(nn.Module):
    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(WINDOW_LENGTH), persistent=False)
        self.layers = nn.ModuleList(
            nn.Conv2d(in_channels, CHANNEL_COUNT, (3, 5), stride, padding=(1, 2))
            for in_channels, stride in [
                (2, (1, 2)),
                (CHANNEL_COUNT, (1, 2)),
                (CHANNEL_COUNT, (2, 2)),
                (CHANNEL_COUNT, (2, 1)),
            ]
        )
        self.scores = nn.Conv2d(CHANNEL_COUNT, 1, 3, padding=1)

    def forward(self, wave: Tensor) -> list[Tensor]:
        with disable_autocast(wave):
            log_power = (power(stft(wave, self.window, WINDOW_LENGTH // 4)) / WINDOW_LENGTH + 1e-8).log() / 4 + 3
        # The second plane encodes each bin's frequency, since a convolution is translation-invariant.
        frequency = torch.linspace(-1, 1, log_power.shape[-1], device=wave.device).expand_as(log_power)
        x, outputs = torch.stack([log_power, frequency], -1).permute(0, 3, 1, 2), []
        for layer in self.layers:
            outputs.append(x := F.leaky_relu(layer(x), 0.2))
        return [*outputs, self.scores(x).float()]


class MelDiscriminator(nn.Module):
    """Convolves over time only, so that it sees a frame's whole envelope, which a 2-D convolution does not."""

    def __init__(self) -> None:
        super().__init__()
        self.mel_power, self.stem = MelPower(400, BAND_COUNT), nn.Linear(BAND_COUNT, WIDTH)
        self.layers = nn.ModuleList(nn.Conv1d(WIDTH, WIDTH, 5, stride, padding=2) for stride in (1, 2, 2))
        self.scores = nn.Conv1d(WIDTH, 1, 3, padding=1)

    def forward(self, wave: Tensor) -> list[Tensor]:
        log_mel = (self.mel_power(wave) + 1e-7).log() / 3 + 2.5
        outputs = [F.leaky_relu(self.stem(log_mel), 0.2).mT]
        for layer in self.layers:
            outputs.append(F.leaky_relu(layer(outputs[-1]), 0.2))
        return [*outputs, self.scores(outputs[-1]).float()]
