from importlib import metadata

import numpy as np
import pytest

from helpers import get_metric_values, load_speech, save_audio
from tse_bench import RATE, Suite, Trial
from tse_bench_plugins.judges import silero_vad
from tse_bench_plugins.runtime.onnx import open_session


def test_activity_f1_and_leakage_of_known_outputs(bench):
    turn, pause = load_speech()[: 2 * RATE], np.zeros(RATE, np.float32)
    target, interferer = np.concatenate([turn, pause, 0 * turn]), np.concatenate([0 * turn, pause, turn])
    outputs = {
        "target": target,
        "mixture": target + interferer,
        "attenuated": target + interferer / 10,
        "interferer": interferer,
        "silence": 0 * target,
    }
    clips = {name: save_audio(f"{name}.wav", outputs[name]) for name in ("target", "interferer", "mixture")}
    trials = [Trial(id=name, enrollment=clips["target"], **clips) for name in outputs]
    bench.score(outputs, "known", suite=Suite(name="turns", trials=trials), metrics=["activity-f1", "leakage"])

    expected_leakage = {"target": -60, "mixture": 0, "attenuated": -20, "interferer": 0, "silence": -60}
    assert get_metric_values(bench, "leakage") == pytest.approx(expected_leakage, abs=0.01)
    f1 = get_metric_values(bench, "activity-f1")
    assert (f1["target"], f1["interferer"], f1["silence"]) == (100, 0, 0)
    assert f1["mixture"] == pytest.approx(200 / 3, abs=3)


def test_probabilities_equal_the_streaming_model(monkeypatch):
    monkeypatch.setattr(silero_vad, "FRAMES_PER_CALL", 25)
    clip = load_speech()[: 60 * 512]
    session = open_session(metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
    padded, state, expected = np.pad(clip, (64, 0)), np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(clip), 512):
        inputs = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(RATE)}
        probability, state = session.run(None, inputs)
        expected.append(probability.item())
    assert silero_vad.SileroVad().compute_probabilities(clip) == pytest.approx(expected, abs=1e-5)
