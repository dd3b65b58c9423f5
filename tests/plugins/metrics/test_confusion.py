import numpy as np
import pytest

from helpers import make_noise
from tse_bench import RATE
from tse_bench_plugins.metrics.confusion import WrongSpeaker, WrongStretches

TARGET, SECOND, THIRD = (make_noise(4, seed) for seed in range(3))
IS_FIRST_HALF = np.arange(4 * RATE) < 2 * RATE


@pytest.mark.parametrize("metric", [WrongSpeaker, WrongStretches])
def test_output_matching_any_interferer_is_wrong(make_trial, metric):
    actual_values = [
        metric().measure(make_trial(output + 0.1 * TARGET, TARGET, SECOND, THIRD)).value
        for output in (TARGET, SECOND, THIRD)
    ]
    assert actual_values == [0, 100, 100]


def test_segments_detect_mid_utterance_switch(make_trial):
    switching = make_trial(np.where(IS_FIRST_HALF, TARGET, 0.7 * SECOND), TARGET, SECOND)
    assert WrongSpeaker().measure(switching).value == 0
    measurement = WrongStretches().measure(switching)
    assert (measurement.value, measurement.counts) == (50, {"wrong": 4, "active": 8, "wrong_late": 4, "active_late": 4})


def test_non_overlapping_talkers(make_trial):
    target, interferer = TARGET * IS_FIRST_HALF, SECOND * ~IS_FIRST_HALF
    outputs = target, target + 0.1 * interferer, target + interferer, interferer
    assert [WrongStretches().measure(make_trial(output, target, interferer)).value for output in outputs] == [
        0,
        0,
        50,
        100,
    ]


def test_output_active_only_in_pauses_is_wrong(make_trial):
    assert (
        WrongStretches()
        .measure(make_trial(THIRD * ~IS_FIRST_HALF, TARGET * IS_FIRST_HALF, SECOND * IS_FIRST_HALF))
        .value
        == 100
    )


def test_clip_shorter_than_segment_is_one_segment(make_trial):
    assert WrongStretches().measure(make_trial(TARGET, TARGET[:1600], SECOND[:1600])).counts["active"] == 1
