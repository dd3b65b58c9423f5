"""`score` on unusual audio, file names and lists."""

import csv
import re
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from helpers import DEMO, get_metric_values, load_speech, make_noise, parse_rows, save_audio, write_manifest, write_text
from tse_bench import RATE, InputError, Trial, load_audio
from tse_bench.audio.samples import resample
from tse_bench.contracts.notes import format_notes
from tse_bench.io.input_files import make_file_names

WAVEFORM_METRICS = ["si-sdr", "si-sdri", "wrong-speaker"]


def make_estimate(index=0):
    return load_speech(index) + 0.1 * load_speech(index, "interferer")


def score_single_output(bench, audio, *metrics, name="t0.wav", **save_options):
    shutil.rmtree("out", ignore_errors=True)
    save_audio(f"out/{name}", audio, **save_options)
    board = bench.score("out", "mine", suite=write_manifest("one.csv", {}), metrics=metrics or ["si-sdr"])
    return board.rows[0].metrics[(metrics or ["si-sdr"])[0]].mean, " ".join(format_notes(board.notes))


@pytest.mark.parametrize("rate", [8000, 22_050, 24_000, 44_100, 48_000])
def test_resampling_matches_torchaudio_kaiser_filter(rate):
    audio = make_noise(1.0)
    settings = {"lowpass_filter_width": 64, "rolloff": 0.9475937167399596, "beta": 14.769656459379492}
    expected = torchaudio.functional.resample(
        torch.from_numpy(audio).double(), rate, RATE, resampling_method="sinc_interp_kaiser", **settings
    )
    np.testing.assert_allclose(resample(audio, rate), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
def test_another_rate_is_resampled_and_recorded(bench, rate):
    value, notes = score_single_output(bench, resample_poly(make_estimate(), rate, RATE), rate=rate)
    assert value > (10 if rate == 8000 else 15)
    assert ("the reference keeps its upper band" if rate == 8000 else f"resampled from {rate / 1000:g} kHz") in notes
    assert bench.results.query("SELECT rate FROM outputs") == [{"rate": rate}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "subtype", "tolerance"),
    [
        ("t0.WAV", "PCM_24", 0.01),
        ("t0.wav", "PCM_16", 0.01),
        ("t0.flac", "PCM_24", 0.01),
        ("t0.ogg", "VORBIS", 8),
        ("t0.mp3", None, 8),
    ],
)
def test_formats_and_stereo_give_the_same_result(bench, name, subtype, tolerance):
    expected, _ = score_single_output(bench, make_estimate())
    stereo = np.stack([make_estimate(), load_speech(0, "interferer")], 1)
    assert score_single_output(bench, stereo, name=name, subtype=subtype)[0] == pytest.approx(expected, abs=tolerance)
    assert len(load_audio(f"out/{name}")) == len(load_speech())


@pytest.mark.slow
@pytest.mark.parametrize("gain", [3e4, 1e-7])
def test_the_level_changes_neither_storage_nor_scores(bench, gain):
    for metric in "si-sdr", "dnsmos-p808", "speaker-margin", "estoi", "pesq":
        expected, _ = score_single_output(bench, make_estimate(), metric)
        assert score_single_output(bench, gain * make_estimate(), metric)[0] == pytest.approx(expected, abs=0.02)
    stored = bench.results.audio(bench.results.query("FROM outputs")[-1]["audio"])
    assert stored.max() == pytest.approx(gain * make_estimate().max(), rel=1e-3)


@pytest.mark.slow
def test_another_length_is_truncated_or_padded_and_noted(bench):
    expected, notes = score_single_output(bench, np.append(make_estimate(), np.zeros(1600)))
    assert "longer or shorter" not in notes
    longer, notes = score_single_output(bench, np.append(make_estimate(), make_noise(1.0)))
    assert longer == pytest.approx(expected, abs=0.01)
    assert "more than 0.1 s longer or shorter than the mixture (1 trial)" in notes
    assert score_single_output(bench, make_estimate()[: 2 * RATE])[0] < expected - 5


@pytest.mark.parametrize(("lag", "expected_note"), [(80, "5 ms late (80 samples)"), (-32, "2 ms early (32 samples)")])
def test_delay_is_reported_and_not_compensated(bench, lag, expected_note):
    value, notes = score_single_output(bench, np.roll(make_estimate(), lag))
    assert value < 0
    assert expected_note in notes


def test_an_exact_copy_has_a_finite_si_sdr(bench):
    assert 80 < score_single_output(bench, load_speech())[0] < 200


def test_invalid_and_missing_outputs_fail_only_their_trials(cli, bench):
    for index, trial in enumerate(DEMO[:9]):
        save_audio(f"out/{trial.id}.wav", make_estimate(index), subtype="PCM_16")
    files = [Path(f"out/{trial.id}.wav") for trial in DEMO]
    save_audio(files[0], make_estimate() * np.nan)
    files[1].write_text("<html>not found</html>")
    files[2].unlink()
    for index, extension in enumerate([".wav", ".flac", ".ogg", ".mp3"], 3):
        files[index].unlink()
        path = save_audio(files[index].with_suffix(extension), make_estimate(index), subtype=None)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    write_text("out/.DS_Store", ""), write_text(f"out/._{DEMO[7].id}.wav", ""), write_text("out/log.txt", "")

    result = cli("score out --name mine --limit 8 --metric si-sdr --format json", status=1)
    preflight_output = result.stderr.partition("1 system on")[0]
    assert all(trial.id in preflight_output for trial in DEMO[:7])
    assert "._" not in result.stderr
    assert (parse_rows(result)[0]["trials"], parse_rows(result)[0]["failed"]) == (8, 7)
    reasons = {row["trial"]: row["failure"] for row in bench.results.query("FROM failures")}
    for trial, reason in zip(
        DEMO, ["NaN", "not WAV", "missing", "truncated", "damaged", "truncated", "truncated"], strict=False
    ):
        assert reason in reasons[trial.id]


def test_numpy_output_error_explains_conversion(cli):
    Path("out").mkdir()
    np.save(f"out/{DEMO[0].id}.npy", make_estimate())
    message = cli("score out --name mine --limit 1 --metric si-sdr", status=1).stderr
    assert "a NumPy array" in message and "soundfile.write" in message


def test_audio_past_the_limit_is_refused(cli):
    save_audio(f"out/{DEMO[0].id}.wav", np.zeros(241 * 60 * 100), rate=100)
    assert "241.0 minutes; the limit is 240" in cli("score out --name mine --limit 1", status=2).stderr


def test_an_overwritten_output_is_scored_again(bench):
    assert score_single_output(bench, make_estimate())[0] > 15
    assert score_single_output(bench, load_speech(0, "interferer"))[0] < -15
    assert [row.metrics["si-sdr"].mean < -15 for row in bench.leaderboard()[0].rows] == [True]


def test_a_silent_reference_is_undefined_and_a_silent_enrollment_is_refused(bench):
    zeros = np.zeros(RATE, np.float32)
    suite = write_manifest("odd.csv", {}, {"target": zeros}, {"enrollment": zeros}, {"interferer": ""})
    board = bench.run("mixture", suite=suite, metrics=WAVEFORM_METRICS)
    assert [trial for trial, value in get_metric_values(bench, "si-sdr").items() if value is None] == ["t1"]
    undefined = {note.metrics: note.trial_count for note in board.notes if note.kind == "undefined"}
    assert undefined == {("si-sdr", "si-sdri"): 1, ("wrong-speaker",): 2}
    [failure] = bench.results.query("FROM failures")
    assert "2-enrollment.wav is silent" in failure["failure"]
    with pytest.raises(InputError, match="enrollment is silent"):
        bench.extract(load_speech(), zeros, "mixture")


def test_wav_scp_accepts_bom_crlf_tabs_and_spaces(cli):
    first, second = (save_audio(f"my outputs/take {index}.wav", make_estimate(index)) for index in (0, 1))
    text = f"\ufeff\r\n{DEMO[0].id}\t{first.absolute()}  \r\n\r\n{DEMO[1].id}   {second.name}\r\n"
    Path("my outputs/wav.scp").write_bytes(text.encode())
    [row] = parse_rows(cli("score --name mine --limit 2 --metric si-sdr --format json", "my outputs/wav.scp"))
    assert row["metrics"]["si-sdr"]["mean"] == pytest.approx(20, abs=0.5)


def test_wav_scp_repeats_and_pipes_are_refused_together(cli):
    write_text("wav.scp", "a one.wav\n\na two.wav\nb touch ran |\n")
    message = cli("score wav.scp --name mine", status=2).stderr
    assert "line 3 repeats the id 'a' of line 1" in message
    assert "line 4 is a command" in message
    assert not Path("ran").exists()


def test_pattern_distinguishes_talkers(cli):
    suite = write_manifest("pairs.csv", {"pair": "a", "talker": "1"}, {"pair": "a", "talker": "2"})
    save_audio("out/s1/a.wav", make_estimate(0)), save_audio("out/s2/a.wav", make_estimate(1))
    score = f"score out --name mine --suite {suite} --metric wrong-speaker --format json"
    assert parse_rows(cli(score, "--pattern", "s{talker}/{pair}.wav"))[0]["metrics"]["wrong-speaker"]["mean"] == 0
    assert "tell them all apart" in cli(score, "--pattern", "s1/{pair}", status=2).stderr
    assert "Did you mean 'talker'" in cli(score, "--pattern", "{talk}", status=2).stderr
    assert "--pattern" in cli(score, status=2).stderr


def test_two_files_for_one_trial_are_refused(cli):
    save_audio(f"out/{DEMO[0].id}.wav", make_estimate())
    save_audio(f"out/{DEMO[0].id}.flac", make_estimate(), subtype=None)
    assert "more than one output" in cli("score out --name mine --limit 1", status=2).stderr


UNUSUAL_IDS = ["../../up", "a/b", "<b>50%_'x'", "=1+1", "Zoë", "zoë", "NUL", "007", "a:b", "a_b"]


def test_unusual_ids_round_trip_through_inputs_and_score(cli, bench):
    suite = write_manifest("odd.csv", *({"id": name} for name in UNUSUAL_IDS))
    cli("inputs deep/in --suite", suite)
    with Path("deep/in/inputs.csv").open() as file:
        input_rows = list(csv.DictReader(file))
    assert list(input_rows[0]) == ["id", "mixture", "enrollment"]
    assert len(list(Path("deep").rglob("*.wav"))) == 2 * len(UNUSUAL_IDS)
    assert np.array_equal(load_audio(Path("deep/in", input_rows[3]["enrollment"])), load_speech(3, "enrollment"))

    cli("score deep/in/mixture --metric si-sdri --suite", suite, "--name", "'); DROP TABLE runs; --")
    assert get_metric_values(bench, "si-sdri") == dict.fromkeys(UNUSUAL_IDS, 0)
    assert "not empty" in cli("inputs deep/in", status=2).stderr


def test_nfd_file_name_matches_nfc_id(bench):
    save_audio(unicodedata.normalize("NFD", "out/Zoë.wav"), make_estimate())
    assert bench.score("out", "mine", suite=write_manifest("z.csv", {"id": "Zoë"}), metrics=["si-sdr"]).complete


@given(st.sets(st.text("aA_:+-/.é1 ", min_size=1, max_size=4) | st.text(min_size=1), min_size=1, max_size=30))
def test_file_names_are_safe_and_distinct(ids):
    names = make_file_names([Trial(id=name, mixture=Path(), enrollment=Path()) for name in ids])
    assert all(re.fullmatch(r"[A-Za-z0-9][\w-]{0,130}", name, re.ASCII) for name in names.values())
    assert len({name.lower() for name in names.values()}) == len(ids)
