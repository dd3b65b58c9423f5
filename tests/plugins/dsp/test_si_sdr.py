import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_noise
from tse_bench import fit_length
from tse_bench_plugins.dsp.si_sdr import SILENT_DB, compute_si_sdr


@given(st.integers(0, 99), st.floats(-30, 60), st.floats(-8, 8), st.integers(2000, 9000))
def test_si_sdr_matches_definition_at_any_level_and_length(seed, ratio, exponent, length):
    target = 100 * make_noise(0.3, seed).astype(float) + 2
    estimate = fit_length(target + 100 * make_noise(0.3, seed + 100) * 10 ** (-ratio / 20) + 1, length)
    fitted = fit_length(estimate, len(target))
    centred_estimate, centred_target = fitted - fitted.mean(), target - target.mean()
    projection = centred_target * (centred_estimate @ centred_target) / (centred_target @ centred_target + 1e-8)
    distortion_energy = np.square(centred_estimate - projection).sum()
    expected = 10 * np.log10((projection @ projection + 1e-8) / (distortion_energy + 1e-8))
    assert compute_si_sdr(estimate * 10**exponent, target) == pytest.approx(expected, abs=1e-4)


def test_si_sdr_is_finite_for_perfect_and_silent_estimates():
    target = make_noise()
    assert compute_si_sdr(target, target) == pytest.approx(10 * np.log10(len(target) / 1e-8))
    assert compute_si_sdr(0 * target, target) == compute_si_sdr(0 * target + 0.3, target) == SILENT_DB
