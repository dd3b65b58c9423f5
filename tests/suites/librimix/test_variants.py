"""LibriMix at 8 kHz, in `max` mode, with three talkers and in babble."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from helpers import load_speech, save_audio, write_text
from tse_bench import InputError, load_audio
from tse_bench.audio.samples import load_recording

VARIANTS = {(16000, "min"): "", (8000, "min"): "8 kHz, ", (16000, "max"): "max, ", (8000, "max"): "8 kHz, max, "}


def read_utterance(data, name):
    return load_audio(data.joinpath("LibriSpeech/dev-clean", *name.split("-")[:2], f"{name}.flac"))


def write_generated_files(data, rate, mode, corpus="Libri2Mix"):
    """Write files as LibriMix does: scale, resample, cut or pad, sum, and quantise with libsndfile."""
    directory = data / corpus / f"wav{rate // 1000}k" / mode / "dev"
    for line in (data / f"{corpus.lower()}_dev-clean.csv").read_text().splitlines()[1:]:
        name, *fields = line.split(",")
        talkers = [
            resample_poly(read_utterance(data, utterance_id) * float(gain), rate, 16000)
            for utterance_id, gain in zip(name.split("_"), fields[1::2], strict=False)
        ]
        length = {"min": min, "max": max}[mode](map(len, talkers))
        talkers = [np.concatenate([talker, np.zeros(length, np.float32)])[:length] for talker in talkers]
        sources = {f"s{number}": talker for number, talker in enumerate(talkers, 1)}
        for kind, audio in {"mix_clean": sum(talkers), **sources}.items():
            save_audio(directory / kind / f"{name}.wav", audio, rate, subtype="PCM_16")
    return directory


def assert_same_audio(expected_suite, actual_suite):
    for trial, actual_trial in zip(expected_suite.trials, actual_suite.trials, strict=True):
        assert (trial.id, trial.text, trial.sources.keys()) == (
            actual_trial.id,
            actual_trial.text,
            actual_trial.sources.keys(),
        )
        for clip, source in trial.sources.items():
            expected, actual = load_recording(source), load_recording(actual_trial.sources[clip])
            assert expected.rate == actual.rate
            np.testing.assert_array_equal(expected.samples, actual.samples)


@pytest.mark.parametrize(("rate", "mode"), VARIANTS)
def test_variant_matches_generated_files_and_title(bench, data, rate, mode):
    mixed = bench.suite("libri2mix-clean", data=data, split="dev", rate=rate, mode=mode)
    assert mixed.title == f"libri2mix-clean dev ({VARIANTS[rate, mode]}own list)"
    assert {load_recording(source).rate for trial in mixed.trials for source in trial.sources.values()} == {rate}
    assert mixed.trials[1].text == ("WORDS OF 2-20-0" if mode == "max" else None)

    directory = write_generated_files(data, rate, mode)
    renamed = shutil.copytree(directory, data / "mine/dev")
    for data_directory in directory, directory.parent, directory.parents[1], directory.parents[2], renamed.parent:
        generated_suite = bench.suite("libri2mix-clean", data=data_directory, split="dev")
        assert generated_suite.title == mixed.title
        assert isinstance(generated_suite.trials[0].mixture, Path)
        assert_same_audio(mixed, generated_suite)


def test_generated_variant_does_not_override_requested_variant(bench, data):
    standard = bench.suite("libri2mix-clean", data=data, split="dev")
    directory = write_generated_files(data, 8000, "max")
    assert_same_audio(standard, bench.suite("libri2mix-clean", data=data, split="dev"))
    assert_same_audio(
        standard, bench.suite("libri2mix-clean", data=directory.parent, split="dev", rate=16000, mode="min")
    )


def test_cli_accepts_rate_and_mode(cli, data):
    cli("inputs out --suite libri2mix-clean --split dev --rate 8000 --mode max --data", data)
    assert {soundfile.info(path).samplerate for path in Path("out").rglob("*.wav")} == {8000}


def test_max_mode_requires_transcripts(bench, data):
    (data / "LibriSpeech/dev-clean/2/20/2-20.trans.txt").unlink()
    with pytest.raises(InputError, match=r"2-20\.trans\.txt does not exist"):
        bench.suite("libri2mix-clean", data=data, split="dev", mode="max")


def test_modified_file_invalidates_memoized_audio(bench, data):
    source = bench.suite("libri2mix-clean", data=data, split="dev").trials[0].target
    before = load_audio(source)
    save_audio(data / "LibriSpeech/dev-clean/1/9/1-9-1.flac", load_speech(5)[: len(before)], subtype="PCM_16")
    assert not np.array_equal(load_audio(source), before)


def test_three_talker_trials_match_list_and_generated_files(bench, data):
    first, second = "1-9-1_2-20-0_3-30-0", "2-20-1_3-30-1_1-9-2"
    header = "mixture_ID," + "".join(f"source_{n}_path,source_{n}_gain," for n in "123") + "noise_path,noise_gain\n"
    write_text(
        data / "libri3mix_dev-clean.csv",
        header + "\n".join(f"{mixture_id},a,0.5,b,0.6,c,0.7,n,1" for mixture_id in (first, second)),
    )
    write_text(
        data / "libri3mix_dev-clean_info.csv", f"mixture_ID,speaker_1_sex,speaker_2_sex,speaker_3_sex\n{first},M,F,M"
    )
    with pytest.raises(InputError, match="is not the map of this Libri3Mix dev list"):
        bench.suite("libri3mix-clean", data=data, split="dev")
    lines = []
    for mixture_id, other_id in (first, second), (second, first):
        other_speakers = [utterance_id[0] for utterance_id in other_id.split("_")]
        for target in mixture_id.split("_"):
            lines.append(f"{mixture_id} {target} s{other_speakers.index(target[0]) + 1}/{other_id}")
    write_text(data / "libri3mix/dev/map_mixture2enrollment", "\n".join(lines))

    suite = bench.suite("libri3mix-clean", data=data, split="dev")
    trial_1, trial_2, trial_3, trial_4, *_ = suite.trials
    assert (trial_2.interferer, trial_2.other_interferers) == (trial_1.target, (trial_3.target,))
    assert trial_2.enrollment == trial_4.target
    assert [trial.tags["sexes"] for trial in (trial_1, trial_2, trial_3)] == ["same", "different", "same"]
    generated = write_generated_files(data, 16000, "min", "Libri3Mix")
    assert_same_audio(suite, bench.suite("libri3mix-clean", data=generated.parent, split="dev"))


def test_babble_has_tagged_snr_and_excludes_mixture_speakers(bench, data):
    shutil.rmtree(data / "wham_noise")
    trials = bench.suite("libri2mix-babble", data=data, split="dev").trials
    for trial in trials:
        mixture, talkers = load_audio(trial.mixture), load_audio(trial.target) + load_audio(trial.interferer)
        snr = 10 * np.log10(np.square(talkers).sum() / np.square(mixture - talkers).sum())
        assert snr == pytest.approx(int(trial.tags["snr"]), abs=0.01)
        assert np.abs(mixture).max() < 0.9901

    before = load_audio(trials[0].mixture)  # of the speakers 1 and 2
    for name in "1/9/1-9-2", "2/20/2-20-1":
        (data / f"LibriSpeech/dev-clean/{name}.flac").unlink()
    np.testing.assert_array_equal(load_audio(trials[0].mixture), before)
    shutil.rmtree(data / "LibriSpeech/dev-clean/3")
    with pytest.raises(InputError, match=r"3-30-.\.flac"):
        load_audio(trials[0].mixture)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "fingerprint"),
    [("libri2mix-babble", "db2a9d26418bd9529a4839a10d98564a"), ("diagnose", "2c2c5c8f2833f2e74e4099f4a747bde0")],
)
def test_exact_suites_have_the_same_samples_on_every_machine(bench, data, suite, fingerprint):
    [run] = bench.run("mixture", suite=suite, data=data, split="dev", metrics=["si-sdr"]).runs
    assert run.suite == fingerprint
