"""A run on more trials joins the boards that it covers, and runs can be read on their common trials."""

import numpy as np
import pytest

from helpers import make_noise, make_noise_suite
from tse_bench import InputError, Suite
from tse_bench.contracts.notes import format_notes

FULL_SUITE = make_noise_suite(4)
SUBSET = Suite(name="part", trials=FULL_SUITE.trials[5:1:-1])


def score_outputs(bench, name, suite, gain=1, metrics=("si-sdr",), missing_trial=None):
    outputs = {trial.id: trial.mixture() + gain * trial.target() for trial in suite.trials if trial.id != missing_trial}
    return bench.score(outputs, name, suite=suite, metrics=metrics)


@pytest.mark.slow
def test_larger_run_is_scored_on_the_trials_of_a_smaller_board(bench):
    subset_row = score_outputs(bench, "small", SUBSET, metrics=["si-sdr", "wrong-speaker"]).rows[0]
    score_outputs(bench, "large", FULL_SUITE, metrics=["si-sdri", "si-sdr"], missing_trial="m0-0")
    score_outputs(bench, "incomplete", FULL_SUITE, missing_trial="m1-0")
    subset_board, full_board = bench.leaderboard()
    assert [row.system for row in subset_board.rows] == ["small", "large"]
    assert [row.system for row in full_board.rows] == ["large", "incomplete"]
    assert (subset_board.row("large").metrics, subset_board.row("large").trials) == (
        {"si-sdr": subset_row.metrics["si-sdr"]},
        4,
    )
    assert format_notes(subset_board.notes) == ["large: run on noises, and scored here on just these 4 trials."]
    assert [board.first_run.suite_title for board in bench.leaderboard(systems=["large"])] == ["noises"]

    [board] = bench.leaderboard(suite="part", metrics=["wrong-speaker", "si-sdri"])
    assert [row.rank for row in board.rows] == [1, None]
    assert format_notes(board.notes)[0].startswith("large: not ranked, since it has no wrong-speaker")


@pytest.mark.slow
def test_larger_run_replaces_a_boards_own_run_only_if_its_outputs_differ(bench):
    def get_row(**filters):
        [board] = bench.leaderboard(suite="part", **filters)
        return board.rows[0]

    own_run = score_outputs(bench, "mine", SUBSET, metrics=["si-sdr", "wrong-speaker"]).rows[0].run
    score_outputs(bench, "mine", FULL_SUITE, metrics=["si-sdri"])
    assert (get_row().run, list(get_row().metrics)) == (own_run, ["si-sdr", "wrong-speaker"])
    assert get_row(metrics=["si-sdri"]).metrics["si-sdri"].trials == 4

    changed_run = score_outputs(bench, "mine", FULL_SUITE, gain=2).rows[0].run
    assert (get_row().run, list(get_row().metrics)) == (changed_run, ["si-sdr"])


def test_trials_are_in_common_only_with_the_same_audio(bench):
    changed = FULL_SUITE.trials[4].model_copy(update={"enrollment": lambda: make_noise(0.25, 99)})
    score_outputs(bench, "a", SUBSET)
    score_outputs(bench, "b", Suite(name="other", trials=[*FULL_SUITE.trials[:4], changed]))
    score_outputs(bench, "c", Suite(name="rest", trials=FULL_SUITE.trials[6:]))
    assert [len(board.rows) for board in bench.leaderboard()] == [1, 1, 1]

    results = bench.results
    a, b, c = results.runs()
    trials = results.read_common_trials([a, b])
    assert (trials.ids, trials.count_mixtures()) == (["m1-1", "m1-0"], 1)
    np.testing.assert_array_equal(results.read_values(a, trials)["si-sdr"], results.read_values(b, trials)["si-sdr"])
    with pytest.raises(InputError, match="no trial in common"):
        results.read_common_trials([a, c])
