import numpy as np
import pytest

from helpers import load_speech, make_noise
from tse_bench import fit_length
from tse_bench_plugins.metrics.pesq import Pesq


def test_short_speech_never_yields_an_error_code(make_trial):
    word = load_speech()[8000:11_000]
    assert Pesq().measure(make_trial(word, word)) is None
    assert 1 <= Pesq().measure(make_trial(fit_length(word, len(load_speech())), load_speech())).value < 2


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_more_than_50_utterances_do_not_overflow(make_trial, rate):
    bursts = np.tile(fit_length(make_noise(0.25)[: rate // 4], rate // 2), 70)
    measurement = Pesq().measure(make_trial(bursts, bursts, rate=rate))
    assert measurement.value > 4.5
    assert "over 18 s" in measurement.warning
