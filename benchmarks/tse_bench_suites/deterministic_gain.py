"""Level adjustment that gives identical samples on any CPU.

Only integer sums and the operations that IEEE 754 rounds correctly (+, ×, / and the square root) are used. A sum of
floats depends on the summation order, and `pow` and `log` depend on the maths library.
"""

import math
from decimal import Context
from pathlib import Path

import numpy as np

from tse_bench import Audio, InputError, load_audio

from .sources import Samples, quantise_to_pcm16

MAX_PEAK = 0.99


def compute_energy(samples: Samples) -> int:
    """Return the sum of the squares of `samples`, quantised to 16-bit integers."""
    pcm_values = np.rint(samples.astype(float) * 32768).astype(np.int64)
    return int((pcm_values * pcm_values).sum())


def scale_to_level(samples: Samples, reference: Samples, decibels: int) -> Samples:
    """Scale `samples` so that their energy is `decibels` above that of `reference`."""
    input_energy, reference_energy = compute_energy(samples), compute_energy(reference)
    if not input_energy or not reference_energy:
        raise InputError("a recording is silent, so its level cannot be set")
    context = Context(prec=28)
    amplitude_ratio = float(context.power(10, context.divide(decibels, 20)))
    return samples.astype(float) * (math.sqrt(reference_energy / input_energy) * amplitude_ratio)


def load_at_rms(path: Path, rms_steps: int) -> Samples:
    """Load the recording at `path`, scaled to an RMS of `rms_steps` in 16-bit units."""
    samples = load_audio(path)
    if not (energy := compute_energy(samples)):
        raise InputError(f"{path} is silent, so its level cannot be set")
    return samples.astype(float) * (rms_steps * math.sqrt(len(samples) / energy))


def limit_and_quantise(*clips: Samples) -> list[Audio]:
    """Quantise `clips` to 16 bits. If any peak exceeds `MAX_PEAK`, all are first attenuated by the same gain."""
    gain = MAX_PEAK / max(MAX_PEAK, *(float(np.abs(clip).max()) for clip in clips))
    return [quantise_to_pcm16(clip.astype(float) * gain) for clip in clips]
