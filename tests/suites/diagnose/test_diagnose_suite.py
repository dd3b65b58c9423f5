"""The trials of the diagnosis: each varies one factor, by the amount in its tags."""

import numpy as np
import pytest

from helpers import load_speech, save_audio
from tse_bench import RATE, load_audio


def compute_energy_ratio_db(signal, reference):
    return 10 * np.log10(np.square(signal, dtype=float).sum() / np.square(reference, dtype=float).sum())


@pytest.fixture
def clips(bench, data):
    """The audio of the first mixture's trials, by axis and level."""
    trials = bench.suite("diagnose", data=data, split="dev", mixtures=1).trials
    assert [trial.tags["level"] for trial in trials if trial.target_absent] == ["absent"]
    return {
        (trial.tags["axis"], trial.tags["level"]): {name: load_audio(source) for name, source in trial.sources.items()}
        for trial in trials
    }


def test_unchanged_trials_equal_libri2mix_trials(bench, data):
    standard = [trial.sources for trial in bench.suite("libri2mix-clean", data=data, split="dev").trials]
    suite = bench.suite("diagnose", data=data, split="dev")
    assert suite.title == "diagnose dev (own list, 3 mixtures)"
    unchanged = [trial for trial in suite.trials if trial.tags["axis"] == "unchanged"]
    assert len(unchanged) == 3
    assert all(trial.sources in standard for trial in unchanged)
    smaller = bench.suite("diagnose", data=data, split="dev", mixtures=2).trials
    assert smaller == suite.trials[: len(smaller)]


def test_mixtures_with_long_enrollments_are_selected_first(bench, data):
    def list_unchanged_trials():
        return [
            trial
            for trial in bench.suite("diagnose", data=data, split="dev").trials
            if trial.tags["axis"] == "unchanged"
        ]

    last = list_unchanged_trials()[-1]
    for path, _ in last.enrollment.arguments[0]:
        save_audio(path, np.resize(load_speech(), 5 * RATE), subtype="PCM_16")
    lengths = {trial.id: len(load_audio(trial.enrollment)) > 4 * RATE for trial in list_unchanged_trials()}
    assert lengths[last.id]
    assert list(lengths.values()) == sorted(lengths.values(), reverse=True)


def test_trial_changes_either_enrollment_or_mixture(clips):
    baseline = clips.pop(("unchanged", "unchanged"))
    for (axis, _), trial in clips.items():
        unchanged_clips = ["mixture", "target", "interferer"] if axis.startswith("enrollment") else ["enrollment"]
        for name in unchanged_clips:
            np.testing.assert_array_equal(trial[name], baseline[name])
    np.testing.assert_array_equal(clips["enrollment-length", "1"]["enrollment"], baseline["enrollment"][:RATE])
    np.testing.assert_array_equal(clips["presence", "alone"]["mixture"], baseline["target"])
    np.testing.assert_array_equal(clips["presence", "absent"]["mixture"], baseline["interferer"])


def test_levels_and_overlaps_match_tags(clips):
    length = len(clips["unchanged", "unchanged"]["mixture"])
    for (axis, level), trial in clips.items():
        if axis == "babble":
            talkers = trial["target"] + trial["interferer"]
            assert compute_energy_ratio_db(talkers, trial["mixture"] - talkers) == pytest.approx(int(level), abs=0.01)
        if axis in ("target-level", "overlap"):
            np.testing.assert_allclose(trial["mixture"], trial["target"] + trial["interferer"], atol=2 / 32768)
        if axis == "target-level":
            assert compute_energy_ratio_db(trial["target"], trial["interferer"]) == pytest.approx(int(level), abs=0.01)
        if axis == "overlap":
            assert (2 * length - len(trial["mixture"])) / length == pytest.approx(int(level) / 100, abs=0.001)
    no_overlap = clips["overlap", "0"]
    assert not (no_overlap["target"] * no_overlap["interferer"]).any()


def test_degraded_enrollments_have_expected_snr_and_bandwidth(clips):
    clean = clips["unchanged", "unchanged"]["enrollment"]
    for level in "babble", "interferer":
        assert compute_energy_ratio_db(
            clean, clips["enrollment-quality", level]["enrollment"] - clean
        ) == pytest.approx(5, abs=0.1)

    window, frequencies = np.hanning(len(clean)), np.fft.rfftfreq(len(clean), 1 / RATE)
    before, after = (
        np.fft.rfft(audio * window) for audio in (clean, clips["enrollment-quality", "telephone"]["enrollment"])
    )
    passband, stopband = (frequencies > 450) & (frequencies < 3250), (frequencies < 170) | (frequencies > 3600)
    assert compute_energy_ratio_db(abs(before[passband]), abs((after - before)[passband])) > 30
    assert compute_energy_ratio_db(abs(before[stopband]), abs(after[stopband])) > 35
