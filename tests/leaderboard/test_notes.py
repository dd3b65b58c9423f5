"""Every command and format shows the notes that concern its figures, and no others."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import DEMO, load_speech, save_audio
from tse_bench import Measurement
from tse_bench.contracts.notes import Note, format_notes
from tse_bench_plugins.metrics.text.wer import CappedWer, Wer

LAG = "10 ms late"
COMMANDS = ["leaderboard", "compare mixture late", "table t.toml", "trials --system late", "check frozen.toml"]


@pytest.fixture
def late_run(bench, cli):
    for index in range(2):
        save_audio(f"out/{DEMO[index].id}.wav", np.roll(load_speech(index), 160))
    options = {"limit": 2, "metrics": ["si-sdr", "false-rejection"]}
    bench.score("out", "late", **options)
    bench.run("mixture", **options)
    cli("freeze", "frozen.toml")


def write_spec(metric, settings=""):
    Path("t.toml").write_text(f'{settings}\nmetrics = ["{metric}"]\n[[rows]]\nsystems = ["late"]\n')


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_note_follows_its_metric(late_run, cli, command):
    def run_command(metric, output_format):
        write_spec(metric)
        selection = [] if command.startswith("table") else ["--metric", metric]
        return cli(command, *selection, "--format", output_format)

    for output_format in "table", "markdown", "latex":
        assert LAG in " ".join(run_command("si-sdr", output_format).stdout.split())
    result = run_command("si-sdr", "csv")
    assert LAG in result.stderr and LAG not in result.stdout
    data = json.loads(run_command("si-sdr", "json").stdout)
    [note] = [note for note in data.get("comparisons", [data])[0]["notes"] if note["kind"] == "lag"]
    assert (note["system"], note["metrics"], note["trial_count"]) == ("late", ["si-sdr"], 2)
    if not command.startswith("trials"):  # it always shows the metric that orders the trials
        assert LAG not in run_command("false-rejection", "markdown").output


def test_notes_false_prints_to_standard_error(late_run, cli):
    write_spec("si-sdr", "notes = false")
    result = cli("table", "t.toml")
    assert LAG in result.stderr and LAG not in result.stdout


def test_notebook_shows_notes(late_run, bench):
    [board] = bench.leaderboard()
    assert LAG in board._repr_html_() and LAG in str(board)
    assert "lag" in [note["kind"] for note in board.to_pandas().attrs["notes"]]


def test_rare_notes_of_one_kind_are_counted():
    [line] = format_notes(Note("lag", f"{lag} ms late", "a", trial_count=1) for lag in range(7))
    assert line.endswith("4 ms late (1 trial); 2 more notes of the kind 'lag'.")


@pytest.mark.slow
@pytest.mark.parametrize(("loop_wer", "has_note"), [(1900, True), (30, False)])
def test_recogniser_loop_does_not_decide_the_default_ranking(bench, monkeypatch, loop_wer, has_note):
    def measure_wer(self, trial):
        if np.array_equal(trial.output, trial.mixture):
            return 60
        if not np.array_equal(trial.target, load_speech()):
            return 20
        if isinstance(self, CappedWer):
            return min(loop_wer, 100)
        return Measurement(loop_wer, warning="loops", warning_kind="recogniser-loop")

    for metric in Wer, CappedWer:
        monkeypatch.setattr(metric, "needs", ("target",))
        monkeypatch.setattr(metric, "measure", measure_wer)
    for index in range(8):
        save_audio(f"out/{DEMO[index].id}.wav", load_speech(index))
    options = {"limit": 8, "metrics": ["wer", "wer-capped"]}
    assert bench.score("out", "good", **options).ranked_by == "wer"
    bench.run("mixture", **options)

    [board] = bench.leaderboard()
    assert (board.ranked_by, board.rows[0].system) == ("wer-capped", "good")
    [board] = bench.leaderboard(metrics=["wer"])
    assert board.rows[0].system == ("mixture" if has_note else "good")
    loop_notes = [(note.system, note.trial_count) for note in board.notes if note.kind == "recogniser-loop"]
    assert loop_notes == ([("good", 1)] if has_note else [])
