"""CosyVoice3's flow model: tokens and a prompt to a mel spectrogram, by ten Euler steps through a transformer."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .fsq import VOCABULARY_SIZE

MEL_BANDS, HEAD_SIZE, FRAMES_PER_TOKEN = 80, 64, 2
EULER_STEPS, GUIDANCE_SCALE = 10, 0.7


class Flow(nn.Module):
    noise: Tensor
    frequencies: Tensor

    def __init__(self, width: int, depth: int, lookahead_width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY_SIZE, MEL_BANDS)
        self.speaker = nn.Linear(192, MEL_BANDS)
        self.look_ahead, self.look_back = (
            nn.Conv1d(MEL_BANDS, lookahead_width, 4),
            nn.Conv1d(lookahead_width, MEL_BANDS, 3),
        )
        self.time = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))
        self.stem = nn.Linear(4 * MEL_BANDS, width)
        self.places = nn.ModuleList(nn.Conv1d(width, width, 31, groups=16) for _ in range(2))
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.steer, self.head = nn.Linear(width, 2 * width), nn.Linear(width, MEL_BANDS)
        self.register_buffer("frequencies", 10_000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))
        # CosyVoice draws the starting noise once, with this seed and in this shape.
        noise = torch.randn(1, MEL_BANDS, 15_000, generator=torch.Generator().manual_seed(0))
        self.register_buffer("noise", noise.mT, persistent=False)

    def forward(self, tokens: Tensor, prompt_tokens: Tensor, prompt_mel: Tensor, embedding: Tensor) -> Tensor:
        """The (1, time, mel) spectrogram of `tokens`, as a continuation of the prompt's."""
        content = self.tokens(torch.cat([prompt_tokens, tokens], 1)).mT
        content = content + self.look_back(F.pad(F.leaky_relu(self.look_ahead(F.pad(content, (0, 3)))), (2, 0)))
        content = content.mT.repeat_interleave(FRAMES_PER_TOKEN, 1)
        prompt_frames, frame_count = prompt_mel.shape[1], content.shape[1]
        speaker = self.speaker(F.normalize(embedding))[:, None].expand(-1, frame_count, -1)
        condition = torch.cat([F.pad(prompt_mel, (0, 0, 0, frame_count - prompt_frames)), content, speaker], -1)
        condition_pair = torch.cat([condition, torch.zeros_like(condition)])

        mel = self.noise[:, :frame_count]
        times = 1 - torch.cos(torch.linspace(0, 1, EULER_STEPS + 1, device=mel.device) * math.pi / 2)
        for current_time, next_time in itertools.pairwise(times):
            conditional, unconditional = self._predict_velocity(
                torch.cat([mel.expand(2, -1, -1), condition_pair], -1), current_time
            ).chunk(2)
            mel = mel + (next_time - current_time) * (
                (1 + GUIDANCE_SCALE) * conditional - GUIDANCE_SCALE * unconditional
            )
        return mel[:, prompt_frames:]

    def _predict_velocity(self, inputs: Tensor, time: Tensor) -> Tensor:
        time_angles = 1000 * time * torch.exp(torch.arange(128, device=time.device) * (-math.log(10_000) / 127))
        time_embedding = F.silu(self.time(torch.cat([time_angles.sin(), time_angles.cos()])[None]))
        x = self.stem(inputs)
        position_embedding = x.mT
        for convolution in self.places:
            position_embedding = F.mish(convolution(F.pad(position_embedding, (30, 0))))
        x = x + position_embedding.mT
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * self.frequencies
        rotations = torch.polar(torch.ones_like(angles), angles)
        for block in self.blocks:
            x = block(x, time_embedding, rotations)
        scale, shift = self.steer(time_embedding).chunk(2, -1)
        return self.head(_modulate(x, shift, scale))


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.steer = nn.Linear(width, 6 * width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x: Tensor, time_embedding: Tensor, rotations: Tensor) -> Tensor:
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.steer(time_embedding).chunk(6, -1)
        hidden = _modulate(x, shift, scale)
        projections = (
            _apply_rotary(self.query(hidden), rotations),
            _apply_rotary(self.key(hidden), rotations),
            self.value(hidden),
        )
        query, key, value = (projection.unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2) for projection in projections)
        x = x + gate * self.out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return x + mlp_gate * self.down(F.gelu(self.up(_modulate(x, mlp_shift, mlp_scale)), approximate="tanh"))


def _modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale)


def _apply_rotary(x: Tensor, rotations: Tensor) -> Tensor:
    """Apply rotary positions. CosyVoice does so before splitting the heads, so only the first head has them."""
    pairs = torch.view_as_complex(x[..., :HEAD_SIZE].unflatten(-1, (-1, 2)).contiguous())
    return torch.cat([torch.view_as_real(pairs * rotations).flatten(-2), x[..., HEAD_SIZE:]], -1)
