"""The Libri2Mix suites, mixed on the fly and from generated files."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
import soundfile

from helpers import make_noise, parse_rows, save_audio, write_text
from tse_bench import RATE, InputError, load_audio
from tse_bench_suites.librimix import ControlledOptions, LibriMixOptions, controlled, standard
from tse_bench_suites.librimix.mixing import extend_noise


def run_suite(bench, suite, data, **options):
    return bench.run("mixture", suite=f"libri2mix-{suite}", split="dev", data=data, metrics=["si-sdr"], **options).runs[
        0
    ]


def write_generated_files(data):
    """Write the files that LibriMix would, and a list with another machine's paths."""
    directory, list_lines = data / "Libri2Mix/wav16k/min", ["mixture_ID,mixture_path,length"]
    with (data / "libri2mix_dev-clean.csv").open() as file:
        for row in csv.DictReader(file):
            first, second = (
                load_audio(data / "LibriSpeech" / row[f"source_{n}_path"]) * float(row[f"source_{n}_gain"])
                for n in (1, 2)
            )
            wham = soundfile.read(data / "wham_noise" / row["noise_path"], dtype="float32")[0][:, 0]
            wham = extend_noise(wham, max(len(first), len(second))) * float(row["noise_gain"])
            first, second, wham = (audio[: min(len(first), len(second))] for audio in (first, second, wham))
            noisy_mixture = (first + second + wham).astype(np.float32)
            for kind, audio in {
                "s1": first,
                "s2": second,
                "mix_clean": first + second,
                "mix_both": noisy_mixture,
            }.items():
                save_audio(directory / "dev" / kind / f"{row['mixture_ID']}.wav", audio, subtype="PCM_16")
            list_lines.append(f"{row['mixture_ID']},/gone/Libri2Mix/wav16k/min/dev/mix_clean/{row['mixture_ID']}.wav,1")
    write_text(directory / "metadata/mixture_dev_mix_clean.csv", "\n".join(list_lines))


@pytest.mark.slow
def test_generated_files_and_mixing_on_the_fly_give_the_same_suites(bench, data):
    suites = ("clean", "noisy", "controlled", "pooled")
    mixed = [run_suite(bench, suite, data) for suite in suites]
    assert [stored.expected for stored in mixed] == [6, 6, 30, 36]
    assert len({stored.suite for stored in mixed}) == 4

    write_generated_files(data)
    shutil.rmtree(data / "LibriSpeech/dev-clean/2")  # mixing on the fly would now fail
    for directory in data, data / "Libri2Mix":
        assert [run_suite(bench, suite, directory).suite for suite in suites] == [stored.suite for stored in mixed]


def test_trial_ids_and_enrollments(data):
    first, second, *_ = standard.build_clean_suite(LibriMixOptions(data=data, split="dev")).trials
    assert (first.id, second.id) == ("dev:1-9-1_2-20-0:1", "dev:1-9-1_2-20-0:2")
    assert (first.mixture, first.target, first.group) == (second.mixture, second.interferer, second.group)
    assert first.enrollment.name == "1-10-0.flac"  # the first other recording, in text order
    assert load_audio(second.enrollment).std() == pytest.approx(
        0.71234 * load_audio(data / "LibriSpeech/dev-clean/2/20/2-20-1.flac").std(), rel=0.05
    )


def test_the_training_split_enrolls_with_another_recording(data):
    (data / "LibriSpeech/dev-clean").rename(data / "LibriSpeech/train-clean-100")
    write_text(
        data / "libri2mix_train-clean-100.csv",
        (data / "libri2mix_dev-clean.csv").read_text().replace("dev-clean", "train-clean-100"),
    )
    trials = standard.build_clean_suite(LibriMixOptions(data=data, split="train")).trials
    assert [trial.enrollment.stem for trial in trials[:4]] == ["1-10-0", "2-20-1", "2-20-0", "3-30-1"]


@pytest.mark.parametrize("use_custom_noise", [False, True])
def test_controlled_snr_is_a_loudness_difference(data, use_custom_noise):
    save_audio("mine/deep/fan.wav", make_noise(9), rate=44_100)
    suite = controlled.build_controlled_suite(
        ControlledOptions(data=data, split="dev", noise=Path("mine") if use_custom_noise else None)
    )
    assert ("own noise" in suite.title) == use_custom_noise
    assert suite.trials[4].id == "controlled_dev:1-9-1_2-20-0:1:snr+5"
    assert {trial.group for trial in suite.trials[:10]} == {"1-9-1_2-20-0"}
    meter = pyloudnorm.Meter(RATE)
    for trial in suite.trials[:10]:
        mixture, talkers = load_audio(trial.mixture), load_audio(trial.target) + load_audio(trial.interferer)
        snr = meter.integrated_loudness(talkers) - meter.integrated_loudness(mixture - talkers)
        assert snr == pytest.approx(int(trial.tags["snr"]), abs=0.05)
        assert np.abs(mixture).max() < 0.9901


def test_extended_noise_has_constant_level_across_crossfades():
    np.testing.assert_allclose(extend_noise(np.ones(12_000), 50_000), np.ones(50_000))


def test_custom_list_or_map_changes_title_and_fingerprint(bench, data):
    before = run_suite(bench, "clean", data)
    assert before.suite_title == "libri2mix-clean dev (own list)"
    assert run_suite(bench, "clean", data, limit=2).suite_title == "libri2mix-clean dev (own list, first 2 trials)"
    path = data / "dev/map_mixture2enrollment"
    path.write_text(path.read_text().replace("1-9-2 s1/1-9-1_2-20-0", "1-9-2 s2/3-30-1_1-9-2"))
    assert run_suite(bench, "clean", data).suite != before.suite


def test_input_file_names_include_the_condition(bench, data):
    for suite in "clean", "pooled":
        bench.inputs(suite, suite=f"libri2mix-{suite}", split="dev", data=data)
    names = {path.stem for path in Path().glob("*/mixture/*.wav")}
    assert len(names) == 6 + 36
    assert {"clean_dev_1-9-1_2-20-0_1", "natural_dev_1-9-1_2-20-0_1", "controlled_dev_1-9-1_2-20-0_1_snr-5"} < names
    with pytest.raises(InputError, match="Nothing in"):
        bench.score("clean/mixture", "mixed up", suite="libri2mix-noisy", split="dev", data=data)


def test_missing_file_error_names_the_file(bench, data):
    with pytest.raises(InputError, match=r"no libri2mix_test-clean\.csv.*tse-bench prepare"):
        bench.run("mixture", suite="libri2mix-clean", split="test", data=data)
    shutil.rmtree(data / "LibriSpeech/dev-clean/3")
    with pytest.raises(InputError, match=r"(?s)names files that do not exist.*3-30-0.*3-30-1"):
        run_suite(bench, "clean", data)


@pytest.mark.slow
def test_real_speech_matches_reference_results(cli, bench, reference):
    options = ["--split", "dev", "--data", reference / "data", "--format", "json", "--metric", "si-sdr"]
    [row] = parse_rows(cli("run --system mixture --suite libri2mix-controlled --limit 20", *options))
    assert row["suite"] == "libri2mix-controlled dev (own list, own noise, first 20 trials)"

    study_results = [json.loads(line) for line in (reference / "study/results.jsonl").read_text().splitlines()]
    study_results = [trial["si_sdr"] for trial in study_results if trial["condition"] == "clean"][:2]
    for row in parse_rows(
        cli("run --system mixture --system bsrnn-tse --system cdcs-5 --suite libri2mix-clean --limit 2", *options)
    ):
        assert row["metrics"]["si-sdr"]["mean"] == pytest.approx(
            np.mean([trial[row["system"]] for trial in study_results]), abs=0.05
        )
