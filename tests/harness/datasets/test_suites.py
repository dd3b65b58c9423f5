"""Loading any suite: references, tags, options and 8 kHz audio."""

import numpy as np
import pytest
import soundfile

from helpers import get_metric_values, load_speech, make_noise, make_noise_suite, save_audio, write_manifest, write_text
from tse_bench import InputError, Recording, Suite, Trial, measure
from tse_bench.audio.samples import resample
from tse_bench.contracts.notes import format_notes


def test_references_are_truncated_to_the_mixture_length(bench):
    length = len(load_speech()) // 2
    write_manifest("whole.csv", {"mixture": load_speech(clip="mixture")[:length]})
    write_manifest("cut.csv", {clip: load_speech(clip=clip)[:length] for clip in ("mixture", "target", "interferer")})
    outputs = {"t0": load_speech()[:length] + 0.1 * load_speech(clip="interferer")[:length]}
    whole, cut = (bench.score(outputs, "x", suite=name, metrics=["si-sdr"]) for name in ("whole.csv", "cut.csv"))
    assert whole.rows[0].metrics["si-sdr"].mean == cut.rows[0].metrics["si-sdr"].mean > 10
    assert "longer than the mixture" in " ".join(format_notes(whole.notes))


def test_every_suite_is_tagged_with_durations_and_the_targets_level(bench):
    def make_trial(name, decibels, **fields):
        target, interferer = make_noise(5, 0) * 10 ** (decibels / 20), make_noise(5, 1)
        clips = {"mixture": target + interferer, "enrollment": make_noise(1, 2), "target": target}
        return Trial(id=name, **{clip: lambda audio=audio: audio for clip, audio in clips.items()}, **fields)

    trials = [make_trial("low", -8), make_trial("even", 0), make_trial("high", 3, tags={"duration": "mine"})]
    bench.run("mixture", suite=Suite(name="levels", trials=trials), metrics=["si-sdr"])
    tags = [row["tags"] for row in bench.results.query("FROM trials ORDER BY position")]
    assert [trial_tags["target_level"] for trial_tags in tags] == ["-5 dB or less", "-2 to 2 dB", "2 to 5 dB"]
    assert [trial_tags["duration"] for trial_tags in tags] == ["4 to 6 s", "4 to 6 s", "mine"]
    assert tags[0]["enrollment_duration"] == "2 s or less"


def test_suite_object_refuses_options(bench):
    with pytest.raises(InputError, match="would be ignored: metric"):
        bench.run("mixture", suite=make_noise_suite(), metric=["si-sdr"])


def test_an_8_khz_suite_is_written_and_rescored_at_8_khz(bench):
    clips = {clip: resample(load_speech(clip=clip), 16000, 8000) for clip in ("mixture", "enrollment", "target")}
    files = {clip: save_audio(f"{clip}.wav", audio, 8000, "PCM_16") for clip, audio in clips.items()}
    suite = Suite(name="narrow", trials=[Trial(id="t", **files)])
    bench.inputs("inputs", suite=suite)
    written, rate = soundfile.read("inputs/mixture/t.wav")
    assert rate == 8000 and np.array_equal(written, soundfile.read("mixture.wav")[0])

    # Noise at the very top of the band, which resampling to 16 kHz would remove.
    target = soundfile.read("target.wav", dtype="float32")[0]
    output = target + 0.1 * target.std() * (-1) ** np.arange(len(target))
    bench.score({"t": Recording(output, 8000)}, "x", suite=suite, metrics=["si-sdr"])
    assert get_metric_values(bench, "si-sdr")["t"] == pytest.approx(20, abs=0.01)
    bench.clean(everything=True)
    bench.rescore(metrics=["si-sdr"])
    assert get_metric_values(bench, "si-sdr")["t"] == pytest.approx(20, abs=0.01)


def test_audio_dict_error_names_accepted_types():
    audio = {"path": "a.wav", "array": load_speech(), "sampling_rate": 16000}
    for output in audio, [audio, audio]:
        with pytest.raises(InputError, match="a NumPy array, a torch tensor or a list of numbers, got dict"):
            measure(output, target=load_speech(), metrics=["si-sdr"])


@pytest.mark.parametrize("name", ["", " "])
def test_empty_recipe_name_defaults_to_file_name(bench, name):
    recipe = write_text("baseline.toml", f'name = "{name}"\nextractor = "mixture"\n')
    assert bench.run(recipe, suite=make_noise_suite(1), metrics=["si-sdr"]).rows[0].system == "baseline"
