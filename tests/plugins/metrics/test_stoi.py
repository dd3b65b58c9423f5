import numpy as np
import pystoi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import load_speech, make_noise
from tse_bench import RATE, fit_length
from tse_bench_plugins.metrics.stoi import Estoi, Stoi

SPEECH = load_speech()


@pytest.mark.filterwarnings("ignore:Not enough STFT frames")
@settings(max_examples=20)
@given(st.sampled_from([8000, 16_000]), st.integers(1600, 24_000), st.floats(0, 0.1), st.integers(0, 9000))
def test_stoi_and_estoi_match_pystoi_with_output_gaps(make_trial, rate, length, level, gap):
    target = SPEECH[4000:][:length]
    output = target + make_noise(1.5, level=level)[:length]
    output[3000 : 3000 + gap] = 0
    for metric, extended in (Stoi(), False), (Estoi(), True):
        np.random.seed(0)
        expected = pystoi.stoi(target, output, rate, extended)
        measurement = metric.measure(make_trial(output, target, rate=rate))
        actual = measurement and measurement.value
        assert actual == (None if expected == 1e-5 else pytest.approx(expected, abs=1e-8))


def test_mostly_silent_output_has_deterministic_low_estoi(make_trial):
    sparse_trial = make_trial(fit_length(SPEECH[8000:11_000], len(SPEECH)), SPEECH)
    assert Estoi().measure(sparse_trial).value == Estoi().measure(sparse_trial).value < 0.2


def test_short_target_is_undefined_even_for_silent_output(make_trial):
    word = SPEECH[8000:11_000]
    for metric in Stoi(), Estoi():
        assert metric.measure(make_trial(word, word)) is metric.measure(make_trial(np.zeros(RATE), word)) is None
