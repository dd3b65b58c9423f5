"""DPCCN's list, `--targets` and `--enrollment-seconds`, and the protocol that a stored run of each shows."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import save_audio, write_text
from tse_bench import InputError, load_audio
from tse_bench.audio.samples import load_recording
from tse_bench_leaderboard.analysis.protocols import Protocol, find_protocol
from tse_bench_suites.librimix import corpus, dpccn, standard

STANDARD = Protocol(corpus="Libri2Mix", split="dev", condition="clean")


@pytest.fixture
def published_lists(monkeypatch):
    """Treat the test corpus as the published one."""
    monkeypatch.setattr(corpus.Corpus, "has_published_list", lambda self: True)
    monkeypatch.setattr(dpccn.DpccnCorpus, "has_published_list", lambda self: True)
    monkeypatch.setattr(standard, "CLEAN_FINGERPRINTS", {})
    monkeypatch.setattr("tse_bench_suites.librimix.babble.FINGERPRINTS", {})


def run_and_find_protocol(bench, suite, data="data", **options):
    bench.run("mixture", suite=suite, data=data, split="dev", metrics=["si-sdr"], **options)
    [board] = bench.leaderboard()
    return find_protocol(bench.results, board)


def test_dpccn_enrolls_whole_utterances_for_the_first_talker(bench, data):
    suite = bench.suite("libri2mix-dpccn-clean", data=data, split="dev")
    first_talker_trials = bench.suite("libri2mix-clean", data=data, split="dev").trials[::2]
    assert suite.title == "libri2mix-dpccn-clean dev (own list)"
    assert [(trial.id, trial.mixture, trial.target) for trial in suite.trials] == [
        (trial.id, trial.mixture, trial.target) for trial in first_talker_trials
    ]
    assert [trial.enrollment.name for trial in suite.trials] == ["1-10-0.flac", "2-20-0.flac", "3-30-0.flac"]

    narrow_suite = bench.suite("libri2mix-dpccn-clean", data=data, split="dev", rate=8000)
    enrollment = load_recording(narrow_suite.trials[0].enrollment)
    assert (enrollment.rate, len(enrollment.samples)) == (8000, 15_000)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("1-9-1_2-20-0", "line 1"),
        ("\n1-9-1_2-20-0 2-20-1.flac", "line 2, is not '<mixture> <a file of its first speaker>'"),
        ("1-9-1_2-20-0 1-10-0.flac", "It lacks:\n  2-20-1_3-30-0"),
    ],
)
def test_invalid_dpccn_list_is_rejected(bench, data, text, expected_message):
    write_text(data / "dpccn/cv_aux.lst", text)
    with pytest.raises(InputError, match=expected_message):
        bench.suite("libri2mix-dpccn-clean", data=data, split="dev")


def test_first_targets_are_a_subset_of_the_standard_trials(bench, data):
    trials = bench.suite("libri2mix-clean", data=data, split="dev", targets="first").trials
    assert trials == bench.suite("libri2mix-clean", data=data, split="dev").trials[::2]


@pytest.mark.parametrize("rate", [8000, 16000])
def test_enrollment_is_cut_to_a_seeded_excerpt(bench, data, rate):
    def load_enrollments(**options):
        suite = bench.suite("libri2mix-clean", data=data, split="dev", rate=rate, **options)
        return [load_recording(trial.enrollment).samples for trial in suite.trials]

    whole, excerpts = load_enrollments(), load_enrollments(enrollment_seconds=0.5)
    assert {len(excerpt) for excerpt in excerpts} == {rate // 2}
    byte_offsets = [full.tobytes().index(excerpt.tobytes()) for full, excerpt in zip(whole, excerpts, strict=True)]
    assert len(set(byte_offsets)) == len(whole)
    np.testing.assert_equal(load_enrollments(enrollment_seconds=0.5), excerpts)
    np.testing.assert_equal(load_enrollments(enrollment_seconds=30), whole)


@pytest.mark.parametrize(
    ("suite", "options", "expected_changes"),
    [
        ("libri2mix-clean", {}, {}),
        ("libri2mix-clean", {"limit": 1}, {}),
        ("libri2mix-clean", {"rate": 8000, "mode": "max", "limit": 2}, {"rate": 8000, "mode": "max"}),
        (
            "libri2mix-noisy",
            {"targets": "first", "enrollment_seconds": 1.5},
            {"condition": "noisy", "targets": "first", "enrollment_seconds": 1.5},
        ),
        ("libri2mix-dpccn-clean", {}, {"targets": "first", "enrollments": "dpccn"}),
        ("libri2mix-babble", {"limit": 2}, {"condition": "babble"}),
        ("libri2mix-controlled", {"limit": 2}, {"condition": "controlled"}),
    ],
)
def test_stored_run_shows_its_protocol(bench, data, published_lists, suite, options, expected_changes):
    assert run_and_find_protocol(bench, suite, **options) == replace(STANDARD, **expected_changes)


def test_generated_directory_shows_its_protocol(bench, data, published_lists):
    directory = data / "Libri2Mix/wav8k/max"
    for trial in bench.suite("libri2mix-clean", data=data, split="dev", rate=8000, mode="max").trials:
        for kind, source in {"mix_clean": trial.mixture, f"s{trial.tags['talker']}": trial.target}.items():
            save_audio(directory / "dev" / kind / f"{trial.group}.wav", load_recording(source).samples, 8000)
    assert run_and_find_protocol(bench, "libri2mix-clean", directory) == replace(STANDARD, rate=8000, mode="max")


def test_own_list_has_no_protocol(bench, data):
    assert run_and_find_protocol(bench, "libri2mix-clean") is None


def test_altered_audio_has_no_protocol(bench, data, monkeypatch):
    monkeypatch.setattr(corpus.Corpus, "has_published_list", lambda self: True)
    assert run_and_find_protocol(bench, "libri2mix-clean") is None


def test_user_list_with_a_built_in_name_has_no_protocol(bench, data):
    trial = bench.suite("libri2mix-clean", data=data, split="dev").trials[0]
    directory = Path("mine/libri2mix-clean")
    save_audio(directory / "mixture.wav", load_audio(trial.mixture))
    shutil.copy(trial.enrollment, directory / "other.flac")
    for name, file_name in {"wav": "mixture.wav", "spk1": "other.flac", "enroll_spk1": "other.flac"}.items():
        write_text(directory / f"{name}.scp", f"a {(directory / file_name).absolute()}\n")
    assert run_and_find_protocol(bench, directory) is None
    assert bench.results.runs()[0].suite_title == "libri2mix-clean dev"
