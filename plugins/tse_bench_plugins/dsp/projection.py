"""Projecting a mixture on an estimate."""

import numpy as np

from tse_bench import Audio, fit_length

from .energy import compute_energy
from .windows import compute_windows

EPSILON = 1e-10
_BLOCK_SIZE = 2**20  # bounds the float64 copy of a long recording


def split_projection(mixture: Audio, estimate: Audio) -> tuple[float, Audio]:
    """Return the energy of `estimate` scaled to fit `mixture` best, by least squares, and the residual.

    The gain is never negative.
    """
    basis = fit_length(estimate, len(mixture))
    basis_energy = compute_energy(basis)
    gain = max(0.0, float(np.einsum("i,i", mixture, basis, dtype=float)) / (basis_energy + EPSILON))
    residual = np.empty(len(mixture), np.float32)
    for block in compute_windows(len(mixture), _BLOCK_SIZE, 0):
        residual[block] = mixture[block] - gain * basis[block].astype(float)
    return gain**2 * basis_energy, residual
