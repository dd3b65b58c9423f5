"""The output level of a network whose training loss is scale-invariant."""

import numpy as np

from tse_bench import Audio
from tse_bench.audio.samples import compute_peak

PEAK = 0.9


def normalise_peak(estimate: Audio) -> Audio:
    """Scale `estimate` in place to a peak of `PEAK`, as WeSep does, and return it. Silence stays silent."""
    estimate *= np.float32(PEAK / np.float32(compute_peak(estimate) or 1))
    return estimate
