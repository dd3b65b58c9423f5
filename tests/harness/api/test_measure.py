"""`measure`, and `Bench.score` of arrays."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import DEMO, get_metric_values, load_speech, make_noise, make_plugin, save_audio
from tse_bench import InputError, NoteWarning, Recording, Suite, Trial, fit_length, measure, release_judges
from tse_bench.audio.samples import resample

SIGNAL_METRICS = ["si-sdr", "si-sdri", "sdr", "stoi", "pesq", "wrong-speaker", "accuracy"]


def load_references(index):
    return {clip: load_speech(index, clip) for clip in ("target", "interferer", "mixture")}


def make_estimate(index):
    return load_speech(index) + 0.2 * load_speech(index, "interferer")


@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_values_equal_those_of_score_and_nothing_is_written(bench, rate):
    clips = {
        clip: resample(audio, 16000, rate)
        for clip, audio in (load_references(0) | {"output": make_estimate(0)}).items()
    }
    values = measure(**clips, rate=rate, metrics=SIGNAL_METRICS)
    assert not list(Path().iterdir())

    save_audio("out/t.wav", clips.pop("output"), rate)
    files = {clip: save_audio(f"{clip}.wav", audio, rate) for clip, audio in clips.items()}
    suite = Suite(name="one", trials=[Trial(id="t", enrollment=DEMO[0].enrollment, **files)])
    bench.score("out", "x", suite=suite, metrics=SIGNAL_METRICS)
    assert values == {name: get_metric_values(bench, name)["t"] for name in SIGNAL_METRICS}


def test_a_padded_batch_of_tensors_equals_its_clips_one_by_one():
    indices = (0, 2, 4)
    lengths = torch.tensor([len(load_speech(index)) for index in indices])

    def make_padded_batch(make):
        return torch.from_numpy(np.stack([fit_length(make(index), int(lengths.max())) for index in indices]))

    output = (make_padded_batch(make_estimate) + 1e-3).requires_grad_()[:, None]
    batch = measure(output, target=make_padded_batch(load_speech), lengths=lengths, metrics=["si-sdr", "stoi"])
    single_results = [
        measure(make_estimate(i) + np.float32(1e-3), target=load_speech(i), metrics=["si-sdr", "stoi"]) for i in indices
    ]
    assert {name: list(values) for name, values in batch.items()} == {
        name: [a[name] for a in single_results] for name in batch
    }
    bfloat16_values = measure(
        output.bfloat16(), target=make_padded_batch(load_speech), lengths=lengths, metrics=["si-sdr"]
    )
    assert bfloat16_values["si-sdr"] == pytest.approx(batch["si-sdr"], abs=0.05)


def test_a_buffer_that_is_refilled_is_measured_anew():
    target, output = make_noise(), make_noise() + 0.1 * make_noise(seed=1)
    first = measure(output, target=target, metrics=["si-sdr"])["si-sdr"]
    target[:] = make_noise(seed=2)
    assert measure(output, target=target, metrics=["si-sdr"])["si-sdr"] < 0 < first


def test_undefined_values_are_nan():
    values = measure([make_noise(), make_noise()], target=[make_noise(), 0 * make_noise()], metrics=["si-sdr"])[
        "si-sdr"
    ]
    assert np.isnan(values).tolist() == [False, True]


def test_a_judge_is_loaded_once():
    loads = []

    class Loudness:
        def __init__(self):
            loads.append(self)

        def judge(self, clips):
            return [float(clip.std()) for clip in clips]

    loud = type("Loud", (), {"needs": ("loudness:output",), "measure": lambda self, trial: trial.verdict("loudness")})
    plugin = make_plugin(judges={"loudness": Loudness}, metrics={"loud": loud})
    values = [
        measure(make_noise(level=level), metrics=["loud"], plugins=[plugin], device="cpu") for level in (0.1, 0.2)
    ]
    assert [result["loud"] for result in values] == pytest.approx([0.1, 0.2], abs=0.01)
    assert len(loads) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": ["si-sdri"]}, "needs a mixture"),
        ({"metrics": "si-sdr"}, "as a list"),
        ({"output": np.nan * make_noise()}, "NaN"),
        ({"output": np.stack([make_noise()] * 2)}, "`target` is for 1 clip, but `output` has 2"),
        ({"output": np.stack([make_noise()] * 2).T}, "along the last axis"),
        ({"lengths": [0.5]}, "whole numbers"),
        ({"lengths": [9000]}, "at most as long"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(arguments, message):
    with pytest.raises(InputError, match=message):
        measure(**{"output": make_noise(), "target": make_noise(), "metrics": ["si-sdr"]} | arguments)


def test_bench_scores_arrays_by_trial_id(bench, caplog):
    outputs = {DEMO[0].id: torch.from_numpy(make_estimate(0)), DEMO[5].id: make_estimate(5)}
    [row] = bench.score(outputs, "mine", limit=2, metrics=["si-sdr"]).rows
    assert (row.trials, row.failed) == (2, 1)
    assert get_metric_values(bench, "si-sdr") == {
        DEMO[0].id: measure(make_estimate(0), target=load_speech(0), metrics=["si-sdr"])["si-sdr"]
    }
    assert "its output is missing" in caplog.text and "Ignoring" not in caplog.text


@pytest.mark.parametrize("output", ["a.wav", ["a.wav"], None, Recording(np.ones(8000), 8000)])
def test_a_non_array_argument_is_rejected(output):
    with pytest.raises(InputError, match=r"`output` (must be an array|is a Recording)"):
        measure(output, target=np.ones(8000), metrics=["si-sdr"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "rate", "expected_kinds"),
    [
        (lambda audio: audio, 16_000, []),
        (lambda audio: np.roll(audio, 160), 16_000, ["lag"]),
        (lambda audio: audio[:8000], 16_000, ["length"]),
        (lambda audio: np.clip(audio * 10, -1, 1), 16_000, ["clipping"]),
        (np.zeros_like, 16_000, ["silence"]),
        (lambda audio: audio, 48_000, ["resampling"]),
    ],
)
def test_each_kind_of_note_warns_once(recwarn, transform, rate, expected_kinds):
    release_judges()
    target = np.random.default_rng(0).normal(0, 0.1, rate)
    warnings.simplefilter("always")
    for _ in range(2):
        measure(transform(target), target=target, metrics=["si-sdr", "stoi"], rate=rate)
    assert [warning.message.note.kind for warning in recwarn if warning.category is NoteWarning] == expected_kinds
