"""Speech tokens as both codecs make them, by finite scalar quantisation (FSQ): each is eight ternary digits."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tse_bench import RATE

TOKEN_RATE = 25  # tokens per second
SAMPLES_PER_TOKEN = RATE // TOKEN_RATE
VOCABULARY_SIZE = 3**8
DIGITS = torch.arange(VOCABULARY_SIZE)[:, None] // 3 ** torch.arange(8) % 3  # least significant first


def to_tokens(levels: Tensor) -> Tensor:
    """Token ids from digits given as −1, 0 and 1."""
    return ((levels.round().long() + 1) * 3 ** torch.arange(8, device=levels.device)).sum(-1)


def to_levels(tokens: Tensor) -> Tensor:
    return DIGITS.to(tokens.device)[tokens].float() - 1


def count_tokens(sample_count: int) -> int:
    return -(-sample_count // SAMPLES_PER_TOKEN)


def mean_hamming_distance(tokens: ArrayLike, reference: ArrayLike) -> float:
    """The mean number of digits in which `tokens` differ from `reference`."""
    digits = DIGITS.numpy()
    return float((digits[np.asarray(tokens)] != digits[np.asarray(reference)]).sum(-1).mean())
