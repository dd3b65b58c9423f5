"""The field's other protocols and kinds of system, each from files to an imported leaderboard, by the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import istft, resample_poly, stft

from helpers import load_speech, parse_rows, save_audio, write_manifest

METRIC_OPTIONS = "--metric si-sdr --metric wrong-speaker"


def downsample(audio):
    return resample_poly(audio, 1, 2)


def load_talkers(index):
    """Three equally loud talkers of one length."""
    clips = load_speech(index), load_speech(index, "interferer"), load_speech(index + 10)
    return [clip[:44_000] / clip[:44_000].std() * 0.05 for clip in clips]


@pytest.fixture
def trials():
    """Both directions of two mixtures, as the rows of a manifest. The enrollment is the target."""
    rows = []
    for index in 0, 2:
        first, second, _ = load_talkers(index)
        mixture = save_audio(f"mix/m{index}.wav", first + second)
        for target, other in (first, second), (second, first):
            rows.append({"mixture": mixture, "enrollment": target, "target": target, "interferer": other})
    return rows


def make_estimate(trial):
    """Return an output with an SI-SDR of 20 dB."""
    return trial["target"] + 0.1 * trial["interferer"]


def write_outputs(directory, clips, rate=16_000):
    for number, clip in enumerate(clips):
        save_audio(f"{directory}/t{number}.wav", clip, rate)


@pytest.fixture
def round_trip(cli):
    """Export the workspace and import it elsewhere. Return each system's rank and means there, and the notes."""

    def export_and_import(metrics):
        cli("export runs.parquet")
        cli("import runs.parquet --workspace elsewhere")
        original, imported = (
            cli(f"leaderboard {metrics} --format json {option}") for option in ("", "--workspace elsewhere")
        )
        assert json.loads(original.stdout) == json.loads(imported.stdout)
        systems = {
            row["system"]: {"rank": row["rank"]} | {name: value["mean"] for name, value in row["metrics"].items()}
            for row in parse_rows(imported)
        }
        return systems, " ".join(cli(f"leaderboard {metrics} --workspace elsewhere").stdout.split())

    return export_and_import


@pytest.mark.slow
def test_8_khz_outputs_on_a_16_khz_suite_get_a_hint_to_use_the_8_khz_suite(cli, round_trip, trials):
    write_manifest("m.csv", *trials)
    write_outputs("out", [downsample(make_estimate(trial)) for trial in trials], 8000)
    cli(f"score out --name narrow --suite m.csv {METRIC_OPTIONS}")
    systems, notes = round_trip(METRIC_OPTIONS)
    assert systems["narrow"]["si-sdr"] < 19
    assert "the reference keeps its upper band" in notes
    assert "--rate 8000" in notes


@pytest.mark.slow
def test_an_8_khz_suite_is_measured_at_8_khz_also_when_rescored(cli, round_trip, trials):
    pesq = pytest.importorskip("pesq")
    pair = [{name: downsample(trial[name]) for name in ("target", "interferer")} for trial in trials[:2]]
    clips = [trial | {"mixture": sum(trial.values()), "enrollment": trial["target"]} for trial in pair]
    files = [
        {name: save_audio(f"{name}/{index}.wav", clip, 8000) for name, clip in row.items()}
        for index, row in enumerate(clips)
    ]
    write_manifest("m.csv", *files)
    write_outputs("out", map(make_estimate, pair), 8000)
    cli(f"score out --name narrow --suite m.csv {METRIC_OPTIONS}")
    cli("rescore --metric si-sdr --metric pesq")
    systems, notes = round_trip("--metric si-sdr --metric pesq")
    expected = np.mean([pesq.pesq(8000, trial["target"], make_estimate(trial), "nb") for trial in pair])
    assert systems["narrow"]["pesq"] == pytest.approx(expected, abs=0.005)
    assert systems["narrow"]["si-sdr"] == pytest.approx(20, abs=0.1)
    assert "PESQ is narrow band" in notes


@pytest.mark.slow
def test_the_third_talker_is_a_wrong_speaker(cli, round_trip):
    target, second, third = load_talkers(0)
    write_manifest(
        "m.csv", {"mixture": target + second + third, "target": target, "interferer": second, "interferer2": third}
    )
    write_outputs("out", [third + 0.1 * target])
    cli("score out --name third --suite m.csv --metric si-sdr")
    cli(f"rescore {METRIC_OPTIONS}")
    assert round_trip(METRIC_OPTIONS)[0]["third"]["wrong-speaker"] == 100


@pytest.mark.slow
def test_silence_beats_the_wrong_talker_where_the_target_is_absent(cli, round_trip, trials):
    present, other = trials[0], trials[0]["interferer"]
    write_manifest("m.csv", present, present | {"mixture": other, "target": "", "target_absent": "yes"})
    metrics = "--metric false-alarm --metric suppression --metric false-rejection --metric si-sdr"
    for name, output in {"quiet": 0 * other, "passing": other}.items():
        write_outputs(name, [make_estimate(present), output])
        cli(f"score {name} --name {name} --suite m.csv {metrics}")
    systems, notes = round_trip(metrics)
    expected_in_both = {"false-rejection": 0, "si-sdr": pytest.approx(20, abs=0.2)}
    assert systems["quiet"] == {"rank": 1, "false-alarm": 0, "suppression": 100, **expected_in_both}
    assert systems["passing"] == {"rank": 2, "false-alarm": 100, "suppression": pytest.approx(0), **expected_in_both}
    assert "scored as worst" not in notes


@pytest.mark.slow
def test_a_silent_target_that_is_not_marked_as_absent_gets_a_hint(cli, round_trip, trials):
    write_manifest("m.csv", trials[0], trials[1] | {"target": 0 * trials[1]["target"]})
    cli(f"run --system mixture --suite m.csv {METRIC_OPTIONS}")
    assert "the column `target_absent` (1 trial)" in round_trip(METRIC_OPTIONS)[1]


@pytest.mark.slow
def test_a_blind_separator_gets_a_hint_and_then_an_unranked_row(cli, round_trip, trials):
    write_manifest("m.csv", *(trial | {"talker": 1 + number % 2} for number, trial in enumerate(trials)))
    for number, trial in enumerate(trials):
        save_audio(f"out/s{2 - number % 2}/{Path(trial['mixture']).name}", make_estimate(trial))
    score = f"score out --suite m.csv {METRIC_OPTIONS} --name"
    assert "--separated" in cli(f"{score} unmatched", status=2).stderr
    cli(f"{score} in-order --pattern s{{talker}}/{{mixture}}")
    cli(f"{score} permuted --separated")
    systems, notes = round_trip(METRIC_OPTIONS)
    assert systems["in-order"]["si-sdr"] < -15
    assert systems["permuted"] == {"rank": None, "si-sdr": pytest.approx(20, abs=0.1), "wrong-speaker": 0}
    assert "--separated" in notes
    assert "permuted (oracle)" in notes


@pytest.mark.slow
def test_generative_outputs_get_a_hint_to_use_resynthesised(cli, round_trip, trials):
    spectrum = np.abs(stft(trials[0]["target"], nperseg=512)[2])
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectrum.shape))
    write_manifest("m.csv", trials[0])
    write_outputs("out", [istft(spectrum * phases, nperseg=512)[1]])
    cli(f"score out --name vocoder --suite m.csv {METRIC_OPTIONS}")
    assert "--resynthesised" in round_trip(METRIC_OPTIONS)[1]


@pytest.mark.slow
@pytest.mark.parametrize(("column", "option"), [("de", ""), ("", "--language zh")])
def test_the_english_recogniser_rejects_another_language_and_suggests_a_panel(cli, column, option):
    write_manifest("m.csv", {"language": column})
    assert "--judges multilingual" in cli(f"run --system mixture --suite m.csv --metric wer {option}", status=2).stderr
