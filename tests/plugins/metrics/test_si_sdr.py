import numpy as np
import pytest

from helpers import DEMO, get_metric_values, load_speech, save_audio
from tse_bench_plugins.metrics.si_sdr import Accuracy


def test_accuracy_requires_more_than_one_decibel():
    assert Accuracy().derive(np.array([-3, 1, 1.001, 20])).tolist() == [0, 0, 100, 100]


def test_improvement_and_accuracy_per_trial(bench):
    for index, leak in enumerate([0.1, 1]):
        save_audio(f"out/{DEMO[index].id}.wav", load_speech(index) + leak * load_speech(index, "interferer"))
    bench.score("out", "half", limit=2, metrics=["accuracy", "si-sdri"])
    assert [get_metric_values(bench, "si-sdri")[trial.id] for trial in DEMO[:2]] == pytest.approx([20, 0], abs=0.5)
    assert get_metric_values(bench, "accuracy") == {DEMO[0].id: 100, DEMO[1].id: 0}
