import mir_eval
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import load_speech, make_noise
from tse_bench import RATE, fit_length
from tse_bench.audio.samples import resample
from tse_bench_plugins.metrics.sdr import Sdr, SdrImprovement, compute_sdr

WIDEBAND = load_speech()[4000:16_000]
NARROWBAND = resample(
    resample(WIDEBAND, RATE, 8000), 8000
)  # the empty upper band makes the filter's equations ill-conditioned


@pytest.mark.filterwarnings("ignore:mir_eval.separation")
@settings(max_examples=12)
@given(st.booleans(), st.floats(-20, 60), st.integers(1600, 12_000), st.integers(-300, 300), st.floats(-6, 3))
def test_sdr_matches_bss_eval_at_any_level_and_length(is_narrowband, ratio, length, excess, exponent):
    target = (NARROWBAND if is_narrowband else WIDEBAND)[:length]
    output = fit_length(target + make_noise(1)[:length] * 10 ** (-ratio / 20), length + excess) * np.float32(
        10**exponent
    )
    pair = (audio[None].astype(float) for audio in (target, fit_length(output, length)))
    assert compute_sdr(output, target) == pytest.approx(mir_eval.separation.bss_eval_sources(*pair)[0][0], abs=0.005)


def test_sdr_is_finite_for_perfect_and_silent_outputs(make_trial):
    assert Sdr().measure(make_trial(WIDEBAND, WIDEBAND)).value == pytest.approx(120, abs=0.01)
    assert Sdr().measure(make_trial(np.concatenate([0 * WIDEBAND, WIDEBAND]), WIDEBAND)).value == -50
    assert SdrImprovement().measure(make_trial(WIDEBAND + make_noise(0.75), WIDEBAND, make_noise(0.75))).value == 0


@pytest.mark.parametrize("hertz", [100, 440, 3000])
def test_pure_tone_is_a_valid_reference(hertz):
    tone = (np.sin(2 * np.pi * hertz * np.arange(2 * RATE) / RATE) * np.hanning(2 * RATE)).astype(np.float32)
    white_noise = make_noise(2, level=0.1 * tone.std())
    assert compute_sdr(tone + white_noise, tone) == pytest.approx(20, abs=0.2)
