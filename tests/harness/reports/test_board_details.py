"""A board's notes, labels, slices and derived metrics, and boards in notebooks."""

from pathlib import Path

import duckdb
import numpy as np
import pytest

from helpers import make_noise_suite, make_plugin, save_audio, write_text
from tse_bench import Bench, Options, Recording, Suite, Weights
from tse_bench.audio.samples import resample
from tse_bench.contracts.notes import format_notes
from tse_bench.results.trials import get_tag_sort_key, parse_tag_number
from tse_bench_leaderboard.regression import checking, freezing

SUITE = make_noise_suite(6)


def score_outputs(bench, output, name="mine", suite=SUITE, metrics=("si-sdr",)):
    return bench.score({trial.id: output(trial) for trial in suite.trials}, name, suite=suite, metrics=metrics)


def extract_target(trial):
    return trial.target() + 0.1 * trial.mixture()


def extract_interferer(trial):
    return trial.interferer() + 0.1 * trial.mixture()


@pytest.mark.parametrize("metric", ["si-sdr", "wrong-speaker"])
def test_permutation_note_requires_fully_swapped_mixtures(bench, metric):
    def get_notes(is_swapped):
        def extract(trial):
            return extract_interferer(trial) if is_swapped(trial.id) else extract_target(trial)

        return score_outputs(bench, extract, metrics=[metric]).notes

    [note] = get_notes(lambda trial: trial < "m3")
    assert "every trial of 3 mixtures has the wrong talker" in note.message
    assert "score --separated" in note.message
    assert get_notes(lambda trial: trial.endswith("0") or trial < "m2") == []


@pytest.mark.slow
def test_narrowband_outputs_get_a_note_only_on_a_wideband_suite(bench):
    def downsample(source):
        return lambda: Recording(resample(source(), 16_000, 8000), 8000)

    for trial in SUITE.trials:
        save_audio(f"out/{trial.id}.wav", resample(extract_target(trial), 16_000, 8000), 8000)
    [note] = bench.score("out", "mine", suite=SUITE, metrics=["si-sdr"]).notes
    assert "the reference keeps its upper band" in note.message
    assert "8 kHz suite" in note.message
    trials = [
        trial.model_copy(update={name: downsample(source) for name, source in trial.sources.items()})
        for trial in SUITE.trials
    ]
    assert bench.score("out", "mine", suite=Suite(name="narrow", trials=trials), metrics=["si-sdr"]).notes == []


@pytest.mark.slow
def test_silence_for_an_absent_target_is_not_penalised():
    quiet = type("Quiet", (), {"measure": lambda self, trial: float(trial.silent), "target_absent": True})
    bench = Bench(plugins=[make_plugin(metrics={"quiet": quiet})])
    absent = [trial.model_copy(update={"target": None, "target_absent": True}) for trial in SUITE.trials[:2]]
    suite = Suite(name="some absent", trials=[*absent, *SUITE.trials[2:]])
    outputs = {trial.id: np.zeros(4000) if trial.target_absent else extract_target(trial) for trial in suite.trials}
    board = bench.score(outputs, "a", suite=suite, metrics=["si-sdr", "quiet"])
    assert [estimate.trials for estimate in board.rows[0].metrics.values()] == [10, 2]
    assert format_notes(board.notes) == [
        "The target does not speak in 2 trials. Those count for quiet and for no other metric."
    ]
    bench.export_runs("runs.parquet")
    assert Bench("other").import_runs("runs.parquet").added


def test_notes_on_audio_are_counted(bench):
    annotated = SUITE.trials[0].model_copy(
        update={"target": lambda: Recording(SUITE.trials[0].target(), 16_000, ("odd",))}
    )
    suite = Suite(name="annotated", trials=[annotated, *SUITE.trials[1:]])
    for trial in SUITE.trials:
        save_audio(
            f"out/{trial.id}.wav",
            np.stack([extract_target(trial), extract_interferer(trial)], 1)
            if trial.id < "m1"
            else extract_target(trial),
        )
    run_note, suite_note = format_notes(bench.score("out", "mine", suite=suite, metrics=["si-sdr"]).notes)
    assert "channel" in run_note
    assert run_note.endswith("(2 trials).")
    assert suite_note.endswith("odd (1 trial).")
    assert bench.leaderboard(where={"condition": "noisy"})[0].notes == []


@pytest.mark.slow
def test_derived_metric_is_available_for_every_run_with_its_source(bench):
    stored = score_outputs(bench, extract_target, "has", metrics=["accuracy"]).metrics["accuracy"]
    score_outputs(
        bench,
        lambda trial: (extract_target if trial.id < "m3" else extract_interferer)(trial),
        "lacks",
        metrics=["si-sdri"],
    )
    [board] = bench.leaderboard(metrics=["accuracy"])
    assert [row.metrics["accuracy"].mean for row in board.rows] == [100, 50]
    assert board.runs[1].metrics["accuracy"].definition == stored.definition

    table = freezing.freeze_results(bench, Path("t.toml"), metrics=["accuracy"], systems=["lacks"])
    assert checking.has_passed(checking.check_table(bench.results, table))


@pytest.mark.slow
def test_oracle_is_labelled_and_neither_ranked_nor_bold(bench):
    score_outputs(bench, lambda trial: trial.mixture(), "plain")
    score_outputs(bench, extract_interferer, "poor")
    score_outputs(bench, extract_target, "ideal")
    with duckdb.connect("tse-results/results.duckdb") as connection:
        connection.execute("UPDATE runs SET oracle = system = 'ideal'")
    [board] = bench.leaderboard()
    assert [(row.rank, row.label) for row in board.rows] == [(1, "plain"), (2, "poor"), (None, "ideal (oracle)")]
    assert [cells[-1].best for cells in board.to_table().rows] == [True, False, False]


@pytest.mark.slow
def test_labels_distinguish_checkpoints_by_file_name():
    class Model:
        class Settings(Options):
            weights: Weights

        def __init__(self, options):
            pass

        def extract(self, mixture, enrollment):
            return mixture

    bench = Bench(plugins=[make_plugin(extractors={"model": (Model, {"options": Model.Settings})})])
    for file in "a/epoch-3.pt", "a/best.pt", "b/best.pt":
        recipe = write_text(
            "mine.toml", f"extractor = {{ use = 'model', weights = '{write_text(file, file).absolute()}' }}"
        )
        bench.run(recipe, suite=SUITE, limit=2, metrics=["si-sdr"])
    [board] = bench.leaderboard()
    first, second, third = (row.label for row in board.rows)
    assert first == "mine [weights=epoch-3.pt]"
    assert second != third
    assert third.startswith("mine [weights=best.pt@")
    assert format_notes(board.notes) == [f"The latest of the 3 rows of mine is {third}."]


def test_tags_sort_by_their_numbers():
    for values in (
        ["-5", "−2,5", "0", "2,5", "7.5", "10", "clean", "nan"],
        ["-5 dB or less", "-5 to -2 dB", "-2 to 2 dB", "10 dB or more"],
        ["<2 s", "2-4 s", "10-12 s", ">12 s"],
    ):
        assert sorted([*values[2:], values[1], values[0]], key=get_tag_sort_key) == values
    assert [parse_tag_number(value) for value in ("2,5", "-1e1", "inf", "4 to 6 s", "")] == [2.5, -10, None, None, None]


def test_slices_sort_by_score_and_count_their_mixtures_also_in_pandas_and_html(bench):
    gains = {"-5": 2, "0": 1, "5": 4, "10": 3}
    score_outputs(bench, lambda trial: trial.mixture() + gains[trial.tags["snr"]] * trial.target(), "<b>$x$")
    [board] = bench.leaderboard(by=["snr"], sort="score")
    assert [(row.slice.get("snr"), row.mixtures) for row in board.rows] == [
        (None, 6),
        ("5", 1),
        ("10", 1),
        ("-5", 2),
        ("0", 2),
    ]
    assert "6 mixtures" in board.title
    assert "&lt;b&gt;$x$" in board._repr_html_()

    pytest.importorskip("pandas")
    by_snr = bench.results.to_pandas().groupby("snr")["si-sdr"].mean()
    assert board.to_pandas().set_index("snr")["si-sdr"][1:].to_dict() == pytest.approx(by_snr.to_dict())


def test_board_prints_means_and_filters_accept_a_single_name(bench):
    score_outputs(bench, extract_target, "mine", metrics=["si-sdr"])
    [board] = bench.leaderboard(systems="mine", metrics="si-sdr", by="condition")
    clean = board.row("mine", condition="clean").metrics["si-sdr"].mean
    assert f"  mine, condition=clean: si-sdr {clean:.2f}" in str(board).splitlines()
