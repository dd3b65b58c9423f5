"""The codec interface: speech to tokens, and tokens to speech in an enrolled voice."""

import numpy as np
import torch

from tse_bench import RATE, Audio, Tokens
from tse_bench.audio.lru_cache import AudioLru

from ..dsp.windows import compute_windows, splice_windows
from ..runtime.precision import use_exact_float32
from .networks.fsq import SAMPLES_PER_TOKEN, TOKEN_RATE, count_tokens

OVERLAP_TOKENS = 2 * TOKEN_RATE  # tokens
NOISE_SEED = 1986


class Codec:
    """Base class that windows long audio and caches tokens. Subclasses implement `tokenize_window` and `render`."""

    rate = RATE
    window: int  # maximum tokens per forward pass
    identity: str  # hash of the tokenizer's weights

    def __init__(self) -> None:
        self._token_cache = AudioLru[Tokens]()

    def tokenize(self, audio: Audio) -> Tokens:
        """Return ceil(len(audio) / 640) tokens."""
        return self._token_cache.get(audio, self._tokenize).copy()

    @torch.no_grad()
    @use_exact_float32()
    def synthesise(self, tokens: Tokens, enrollment: Audio, length: int) -> Audio:
        """Synthesise `tokens` in the voice of `enrollment` at `rate`, truncated to `length` 16 kHz samples."""
        noise = torch.Generator().manual_seed(NOISE_SEED)
        return self.render(tokens, enrollment, noise)[: length * self.rate // RATE]

    def tokenize_window(self, audio: Audio) -> Tokens:
        raise NotImplementedError

    def render(self, tokens: Tokens, enrollment: Audio, noise: torch.Generator) -> Audio:
        raise NotImplementedError

    @torch.no_grad()
    @use_exact_float32()
    def _tokenize(self, audio: Audio) -> Tokens:
        spans = compute_windows(count_tokens(len(audio)), self.window, OVERLAP_TOKENS)
        window_tokens = [self.tokenize_window(audio[to_sample_slice(span)]) for span in spans]
        return splice_windows(window_tokens, spans).astype(np.int64)


def to_sample_slice(tokens: slice, samples_per_token: int = SAMPLES_PER_TOKEN) -> slice:
    """Convert a slice of token indices to the corresponding slice of samples."""
    return slice(tokens.start * samples_per_token, tokens.stop * samples_per_token)
