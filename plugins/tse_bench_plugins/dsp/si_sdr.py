"""The scale-invariant signal-to-distortion ratio (Le Roux et al., 2019)."""

import math

import numpy as np
from numpy.typing import NDArray

from tse_bench import Audio

SILENT_DB = -50.0
"""The SI-SDR of a silent estimate, which the formula leaves undefined."""

# BLAS sums a block of this size on one thread. The last bits of a longer sum depend on the thread count.
_BLOCK_SIZE = 4096
_CHUNK_SIZE = 4096 * _BLOCK_SIZE  # 17 minutes, which bounds the float64 copy of a long recording
_ONES = np.ones(_BLOCK_SIZE)


def compute_si_sdr(estimate: Audio, reference: Audio) -> float:
    """Return the SI-SDR in dB of `estimate`, which is cut or padded at its end to the length of `reference`.

    Both signals are normalised to zero mean and unit power, so the formula's usual 1e-8 never dominates a quiet clip.
    The result then depends only on their correlation, which is computed from five sums in float64.
    """
    length = len(reference)
    chunks = [slice(start, min(start + _CHUNK_SIZE, length)) for start in range(0, length, _CHUNK_SIZE)]
    totals = sum((_compute_sums(estimate[chunk], reference[chunk]) for chunk in chunks), start=np.zeros(5))
    sums, squared_sums, product_sum = totals[:2], totals[2:4], totals[4]
    energies = squared_sums - sums**2 / length
    has_variance = energies > 1e-14 * squared_sums  # a constant leaves only rounding error
    if not has_variance[0]:
        return SILENT_DB
    inner_product = product_sum - sums[0] * sums[1] / length
    squared_correlation = 0.0
    if has_variance[1]:
        squared_correlation = min((inner_product / energies[0]) * (inner_product / energies[1]), 1.0)
    target_energy = length * squared_correlation
    distortion_energy = length * (1 - squared_correlation)
    return 10 * math.log10((target_energy + 1e-8) / (distortion_energy + 1e-8))


def _compute_sums(estimate: Audio, reference: Audio) -> NDArray[np.float64]:
    """Return the sum of each signal, the sum of each one's squares, and the sum of their product."""
    signals = np.empty((2, -(-len(reference) // _BLOCK_SIZE), _BLOCK_SIZE))
    for blocks, audio in zip(signals, (estimate, reference), strict=True):
        row = blocks.reshape(-1)
        row[: len(audio)], row[len(audio) :] = audio, 0
    sums, squared_sums = np.vecdot(signals, _ONES).sum(1), np.vecdot(signals, signals).sum(1)
    return np.array([*sums, *squared_sums, np.vecdot(signals[0], signals[1]).sum()])
