"""The projection of a mixture on an estimate, and the memory that it takes."""

import tracemalloc

import numpy as np
import pytest

from helpers import make_noise
from tse_bench_plugins.dsp.projection import split_projection


@pytest.mark.parametrize("seconds", [0.1, 150])
def test_projection_equals_least_squares(seconds):
    estimate = make_noise(seconds, 1)
    mixture = 3 * estimate + make_noise(seconds, 2)
    [gain] = np.linalg.lstsq(estimate.astype(float)[:, None], mixture.astype(float))[0]
    energy, residual = split_projection(mixture, estimate)
    assert energy == pytest.approx(np.square(gain * estimate).sum(), rel=1e-9)
    np.testing.assert_allclose(residual, mixture - gain * estimate, atol=1e-7)


def test_a_long_recording_is_not_copied_in_float64():
    audio = np.ones(16_000_000, np.float32)
    tracemalloc.start()
    try:
        split_projection(audio, audio)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.5 * audio.nbytes
