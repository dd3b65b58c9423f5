"""The metrics together, with the real judges of the compact panel."""

import numpy as np
import pytest

from helpers import DEMO, get_metric_values, load_speech, make_noise, save_audio
from tse_bench import RATE

pytestmark = pytest.mark.slow


def test_silence_has_the_documented_value_of_every_metric(bench):
    for index, audio in enumerate([np.zeros(RATE), np.zeros(0), load_speech()[8000:8400]]):
        save_audio(f"out/{DEMO[index].id}.wav", audio)
    [row] = bench.score("out", "mute", limit=3, metrics=["all"]).rows
    means = {name: estimate.mean for name, estimate in row.metrics.items()}
    assert [means.pop("si-sdri"), means.pop("sdri")] == pytest.approx([-50, -50], abs=2)
    assert means.pop("talker-similarity") < 1  # which describes the trials
    assert means.pop("speech-bert-score", 0) == 0  # left out where its model cannot be downloaded
    assert means.pop("rtf", None) is None
    assert means == {
        **dict.fromkeys(
            ["wer", "wer-capped", "wer-pooled", "wer-english", "wer-text", "c-sw", "a-sw", "wrong-speaker"], 100
        ),
        **dict.fromkeys(["dnsmos-p808", "dnsmos-sig", "dnsmos-bak", "dnsmos-ovrl", "pesq", "pesq-nb"], 1),
        "distill-mos": 1,
        "speaker-margin": -2,
        "wrong-stretches": 100,
        **dict.fromkeys(["enrollment-similarity", "target-similarity"], -1),
        **dict.fromkeys(["si-sdr", "sdr"], -50),
        **dict.fromkeys(["stoi", "estoi", "asr-loop", "accuracy", "activity-f1", "wrong-words"], 0),
        "leakage": None,  # the demo's talkers overlap throughout
    }
    assert (row.complete, row.silent) == (True, 3)
    assert bench.results.query("SELECT DISTINCT text FROM transcripts WHERE clip = 'output'") == [{"text": ""}]


def test_target_output_is_correct_and_interferer_output_switches(bench):
    (
        save_audio(f"out/{DEMO[0].id}.wav", load_speech(0)),
        save_audio(f"out/{DEMO[1].id}.wav", load_speech(1, "interferer")),
    )
    bench.score("out", "half-right", limit=2)
    for metric in "c-sw", "a-sw", "wrong-speaker":
        assert get_metric_values(bench, metric) == {DEMO[0].id: 0, DEMO[1].id: 100}
    assert get_metric_values(bench, "wer")[DEMO[0].id] == get_metric_values(bench, "wer-text")[DEMO[0].id] == 0
    first, second = get_metric_values(bench, "speaker-margin").values()
    assert first == pytest.approx(-second) and first > 0.3


def test_low_level_noise_has_warning(bench):
    save_audio(f"out/{DEMO[0].id}.wav", make_noise(3, level=1e-4))
    board = bench.score("out", "hiss", limit=1, metrics=["c-sw"])
    assert any("no word was recognised" in note.message for note in board.notes)
