"""A Qwen-TSE network with the encoders that build its prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tse_bench import Audio, Tokens
from tse_bench.audio.lru_cache import AudioLru

from ..runtime.precision import use_exact_float32
from ..runtime.tensors import to_batch
from .networks.qwen import Prompt, QwenTseNetwork
from .speaker_encoders import EcapaEncoder


@dataclass
class LanguageModel:
    network: QwenTseNetwork
    speaker: EcapaEncoder
    encode_mixture: Callable[[Audio], Tensor]
    window: int  # maximum tokens per decoding window
    _feature_cache: AudioLru[Tensor] = field(default_factory=lambda: AudioLru(1_000_000))

    def __post_init__(self) -> None:
        with torch.no_grad(), use_exact_float32():
            self.table = self.network.get_token_table()

    def build_prompt(self, mixture: Audio, enrollment: Audio, evidence: Tokens) -> Prompt:
        features, tokens = (
            self._feature_cache.get(mixture, self.encode_mixture),
            to_batch(evidence, self.speaker.device),
        )
        return self.network.build_prompt(self.table, self.speaker.embed(enrollment), features, tokens)
