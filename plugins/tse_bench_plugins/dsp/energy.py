"""The energy of a waveform."""

import numpy as np

from tse_bench import Audio


def compute_energy(audio: Audio) -> float:
    """Return the sum of the squares of `audio`, accumulated in float64."""
    return float(np.einsum("i,i", audio, audio, dtype=float))
