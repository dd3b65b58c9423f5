"""The block that the compact codec is built from."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvBlock(nn.Module):
    """A ConvNeXt block over (batch, time, channel), with a norm conditioned on `voice_size` features if not 0."""

    def __init__(self, width: int, voice_size: int = 0) -> None:
        super().__init__()
        self.mix = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.up, self.down = nn.Linear(width, 3 * width), nn.Linear(3 * width, width)
        self.steer = nn.Linear(voice_size, 2 * width) if voice_size else None
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor, voice: Tensor | None = None) -> Tensor:
        hidden = F.layer_norm(self.mix(x.mT).mT, x.shape[-1:])
        if self.steer:
            gain, shift = self.steer(voice)[:, None].chunk(2, -1)
            hidden = torch.addcmul(shift, hidden, 1 + gain)
        return x + self.down(F.gelu(self.up(hidden)))
