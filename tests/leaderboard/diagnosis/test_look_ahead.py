"""The look-ahead probe, on functions whose look-ahead is known."""

import numpy as np
import pytest

from helpers import load_speech
from tse_bench.errors import SystemFailure
from tse_bench_leaderboard.diagnosis import measure_look_ahead

MIXTURE = load_speech(0, "mixture")[:48_000]


@pytest.mark.parametrize("milliseconds", [0, 1, 32, 500])
@pytest.mark.parametrize("level", [1e-4, 1, 1e4])
def test_a_fixed_look_ahead_is_found_at_any_level(milliseconds, level):
    def system(mixture):
        return level * (mixture + 0.1 * np.pad(mixture, (0, 16 * milliseconds))[16 * milliseconds :])

    look_ahead = measure_look_ahead(system, MIXTURE)
    assert (look_ahead.kind, look_ahead.milliseconds) == ("bounded", milliseconds)


@pytest.mark.parametrize("block", [128, 160, 256, 320, 400, 480, 512, 640, 800, 1024, 1600, 4000])
def test_a_system_that_works_in_blocks_looks_ahead_by_one_block(block):
    def system(mixture):
        return np.concatenate([mixture[start : start + block][::-1] for start in range(0, len(mixture), block)])

    assert measure_look_ahead(system, MIXTURE).milliseconds == pytest.approx((block - 1) / 16)


def test_scaling_by_the_whole_input_is_offline():
    assert str(measure_look_ahead(lambda mixture: mixture / mixture.std(), MIXTURE)).startswith("It is offline")


def test_unknown_look_ahead_has_a_reason():
    def raise_failure(_):
        raise SystemFailure("it crashed.")

    random = np.random.default_rng(0)
    for system, reason in (
        (lambda mixture: mixture + 0.01 * random.normal(size=len(mixture)), "two different outputs"),
        (np.zeros_like, "did not change the output"),
        (raise_failure, "it crashed"),
    ):
        look_ahead = measure_look_ahead(system, MIXTURE)
        assert look_ahead.kind == "unknown"
        assert reason in look_ahead.reason
