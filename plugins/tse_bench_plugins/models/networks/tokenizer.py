"""The compact tokenizer: layers of a frozen Whisper encoder, quantised to eight ternary digits."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoderLayer

from .convnext import ConvBlock
from .spectra import WhisperMel, disable_autocast


class WhisperLayers(nn.Module):
    """Whisper's encoder on unpadded audio of at most 30 s. Concatenates the outputs of `layer_numbers`, at 50 Hz."""

    def __init__(self, config: WhisperConfig, layer_numbers: Sequence[int]) -> None:
        super().__init__()
        config._attn_implementation = "sdpa"
        self.kept, self.mel = layer_numbers, WhisperMel(config.num_mel_bins)
        self.conv1 = nn.Conv1d(config.num_mel_bins, config.d_model, 3, padding=1)
        self.conv2 = nn.Conv1d(config.d_model, config.d_model, 3, stride=2, padding=1)
        self.embed_positions = nn.Embedding(config.max_source_positions, config.d_model)
        self.layers = nn.ModuleList(WhisperEncoderLayer(config) for _ in range(max(layer_numbers)))

    def forward(self, wave: Tensor) -> Tensor:
        x = F.gelu(self.conv2(F.gelu(self.conv1(self.mel(wave).mT)))).mT
        x = x.float() + self.embed_positions.weight[: x.shape[1]]
        outputs = []
        for number, layer in enumerate(self.layers, 1):
            x = layer(x, None)
            if number in self.kept:
                outputs.append(F.layer_norm(x, x.shape[-1:]))
        return torch.cat(outputs, -1)


class Tokenizer(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, feature_size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_size))
        self.register_buffer("spread", torch.ones(feature_size))
        self.stem = nn.Linear(2 * feature_size, width)
        self.blocks = nn.Sequential(*(ConvBlock(width) for _ in range(3)))
        self.digits = nn.Linear(width, 8)

    def standardise(self, layers: Tensor) -> Tensor:
        return (layers - self.mean) / self.spread

    def forward(self, layers: Tensor) -> Tensor:
        """Values at 25 Hz that round to −1, 0 or 1."""
        pairs = self.standardise(layers).unflatten(1, (-1, 2)).flatten(2)
        x = self.blocks(self.stem(pairs).float())
        with disable_autocast(x):
            return 1.49 * self.digits(F.layer_norm(x, x.shape[-1:])).tanh()
