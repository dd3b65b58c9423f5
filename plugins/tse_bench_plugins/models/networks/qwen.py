"""Qwen-TSE: a Qwen2 that predicts the target's tokens from a speaker, the mixture and the evidence."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Qwen2Config, Qwen2Model

from tse_bench import Options

from .fsq import DIGITS


class Prompt(NamedTuple):
    """The model's prefix: start, speaker, separator, mixture frames, separator, evidence tokens, output marker."""

    embeddings: Tensor  # (batch, length, width)
    positions: Tensor  # ids of the prompt and of every output token except the last

    @property
    def length(self) -> int:
        return self.embeddings.shape[1]

    @property
    def steps(self) -> int:
        return len(self.positions) - self.length + 1


class QwenTseNetwork(nn.Module):
    """Base class of both sizes, which differ in their token table and their position ids."""

    llm: Qwen2Model
    speaker: nn.Module
    mixture: nn.Module

    def get_token_table(self) -> Tensor:
        """The speech tokens' embeddings, which are the output layer too."""
        raise NotImplementedError

    def get_marker_embeddings(self) -> Tensor:
        """The embeddings of the start, separator and output markers."""
        raise NotImplementedError

    def build_positions(self, frame_count: int, token_count: int, device: torch.device) -> Tensor:
        raise NotImplementedError

    def build_prompt(self, table: Tensor, embedding: Tensor, mixture: Tensor, evidence: Tensor) -> Prompt:
        start, separator, output_marker = (
            marker.expand(len(evidence), 1, -1) for marker in self.get_marker_embeddings()
        )
        speaker, mixture_frames = (
            self.speaker(embedding.to(table.dtype))[:, None],
            self.mixture(mixture.to(table.dtype)),
        )
        segments = [start, speaker, separator, mixture_frames, separator, F.embedding(evidence, table), output_marker]
        positions = self.build_positions(mixture.shape[1], evidence.shape[1], evidence.device)
        return Prompt(torch.cat([segment.to(table.dtype) for segment in segments], 1), positions)

    def forward(self, table: Tensor, prompt: Prompt, history: Tensor) -> Tensor:
        """Teacher forcing: the logits of every step, given the tokens in `history` before it."""
        inputs = torch.cat([prompt.embeddings, F.embedding(history[:, :-1], table)], 1)
        # An explicit "no mask" means plain causal attention. Without it, transformers would treat
        # positions that restart as several packed sequences.
        mask = {"full_attention": None}
        hidden = self.llm(
            inputs_embeds=inputs, position_ids=prompt.positions[None], attention_mask=mask, use_cache=False
        )
        return hidden.last_hidden_state[:, -prompt.steps :] @ table.T


class CompactQwenConfig(Options):
    features: int
    width: int
    feed_forward: int
    layers: int
    heads: int
    key_heads: int


class CompactQwen(QwenTseNetwork):
    """Its token table is a function of the digits, and positions count 20 ms frames within each part."""

    one_hot: Tensor

    def __init__(self, config: CompactQwenConfig, embedding_size: int) -> None:
        super().__init__()
        width = config.width
        backbone = Qwen2Config(
            vocab_size=1,
            hidden_size=width,
            intermediate_size=config.feed_forward,
            num_hidden_layers=config.layers,
            num_attention_heads=config.heads,
            num_key_value_heads=config.key_heads,
        )
        self.llm = Qwen2Model(backbone)
        del self.llm.embed_tokens
        self.register_buffer("one_hot", F.one_hot(DIGITS).flatten(1).float(), persistent=False)
        self.linear_part = nn.Linear(24, width, bias=False)
        self.learned_part = nn.Sequential(nn.Linear(24, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.markers = nn.Parameter(0.1 * torch.randn(3, width))
        self.speaker = build_projector(embedding_size, width)
        self.mixture = build_projector(config.features, width)

    def get_token_table(self) -> Tensor:
        return 0.3 * (self.linear_part(self.one_hot) + self.learned_part(self.one_hot)).float()

    def get_marker_embeddings(self) -> Tensor:
        return self.markers

    def build_positions(self, frame_count: int, token_count: int, device: torch.device) -> Tensor:
        frame_positions = torch.arange(frame_count, device=device)
        zero, token_positions = frame_positions.new_zeros(1), 2 * torch.arange(token_count, device=device)
        return torch.cat([zero, zero, zero, frame_positions, zero, token_positions, token_positions])


class FullQwen(QwenTseNetwork):
    """The paper's model: a text model whose embedding table is extended by the speech tokens and markers."""

    ROWS = 158_625
    FIRST_TOKEN = 152_000
    START_ID, OUTPUT_ID, SEPARATOR_ID = 158_563, 158_564, 158_565

    def __init__(self, llm: Qwen2Model, feature_size: int, embedding_size: int) -> None:
        super().__init__()
        self.llm = llm
        self.speaker = build_projector(embedding_size, llm.config.hidden_size)
        self.mixture = build_projector(feature_size, llm.config.hidden_size)

    def get_token_table(self) -> Tensor:
        return self.llm.embed_tokens.weight[self.FIRST_TOKEN : self.FIRST_TOKEN + len(DIGITS)]

    def get_marker_embeddings(self) -> Tensor:
        return self.llm.embed_tokens.weight[[self.START_ID, self.SEPARATOR_ID, self.OUTPUT_ID]]

    def build_positions(self, frame_count: int, token_count: int, device: torch.device) -> Tensor:
        return torch.arange(4 + frame_count + 2 * token_count, device=device)


def build_projector(in_features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(in_features), nn.Linear(in_features, width))
