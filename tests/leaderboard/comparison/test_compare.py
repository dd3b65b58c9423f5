"""Paired comparisons, and rank groups."""

import json

import pytest
from scipy import stats

from helpers import make_noise_suite
from tse_bench.statistics import adjust_p_values
from tse_bench_leaderboard.analysis.paired_test import build_p_value_cell
from tse_bench_leaderboard.analysis.rank_groups import compute_rank_groups


def parse_comparisons(result):
    return json.loads(result.stdout)["comparisons"]


def test_compare_lists_fixed_and_broken_trials(cli, scripted):
    [comparison] = parse_comparisons(cli("compare bsrnn-tse cdcs-5 --format json"))
    difference = comparison["metrics"]["wrong-speaker"]
    assert (difference["fixed"], difference["broken"]) == ([f"m{n}-0" for n in range(2, 10)], ["m23-1"])
    assert difference["mcnemar"] == pytest.approx(stats.binomtest(1, 9).pvalue)
    assert difference["low"] < difference["difference"] == pytest.approx(-700 / 48)
    assert (difference["trials"], difference["mixtures"]) == (48, 24)
    assert difference["holm"] > difference["p"] >= difference["mcnemar"]
    [comparison] = parse_comparisons(cli("compare bsrnn-tse cdcs-5 --metric wrong-speaker --format json"))
    assert comparison["metrics"]["wrong-speaker"]["better"] == "B"


def test_holm_correction_covers_all_systems(cli, scripted):
    comparisons = parse_comparisons(
        cli("compare qwen-ud qwen-fixed-csg bsrnn-tse --metric wer --metric a-sw --format json")
    )
    assert [(comparison["a"], comparison["b"]) for comparison in comparisons] == [
        ("qwen-ud", "qwen-fixed-csg"),
        ("qwen-ud", "bsrnn-tse"),
    ]
    tests = [test for comparison in comparisons for test in comparison["metrics"].values()]
    assert len(tests) == 4
    assert [test["holm"] for test in tests] == adjust_p_values([test["p"] for test in tests])


def test_subset_run_limits_the_compared_trials(cli, scripted):
    scripted("bsrnn-tse", "bsrnn-tse", limit=12, metrics=["wrong-speaker"])  # a second way to the same eight trials
    scripted("partial", "cdcs-5", limit=8, metrics=["wrong-speaker"])
    [comparison] = parse_comparisons(cli("compare bsrnn-tse partial --format json"))
    difference = comparison["metrics"]["wrong-speaker"]
    assert (difference["trials"], difference["a"], difference["b"]) == (8, 50, 25)
    expected = "Only the 8 trials that all systems have in common are used; bsrnn-tse ran on more."
    assert expected in [note["message"] for note in comparison["notes"]]


def test_overlapping_runs_are_compared_on_common_trials(cli, scripted):
    suite = make_noise_suite(6)
    for name, recipe, trials in ("early", "bsrnn-tse", suite.trials[:8]), ("late", "cdcs-5", suite.trials[4:]):
        scripted(name, recipe, suite=suite.model_copy(update={"trials": trials}), metrics=["wrong-speaker"])
    [comparison] = parse_comparisons(cli("compare early late --format json"))
    assert comparison["metrics"]["wrong-speaker"]["fixed"] == ["m2-0", "m3-0"]
    assert any("4 trials" in note["message"] for note in comparison["notes"])


def test_run_id_selects_an_older_run(cli, bench, scripted):
    [old_run] = bench.results.select_runs(systems=["bsrnn-tse"])
    [new_run] = scripted("bsrnn-tse", "bsrnn-tse", metrics=["si-sdr"]).runs
    [comparison] = parse_comparisons(cli("compare --metric si-sdr --format json", old_run.run[:6], new_run.run))
    assert comparison["metrics"]["si-sdr"]["difference"] == 0


def test_different_judges_and_unknown_names_are_rejected(cli, scripted):
    scripted("other-judges", "cdcs-5", judges="second", limit=2, metrics=["si-sdr"])
    assert "the judges differ" in cli("compare cdcs-5 other-judges", status=2).stderr
    assert "Did you mean 'cdcs-5'" in cli("compare cdcs5 qwen-ud", status=2).stderr
    assert "Did you mean 'wer'" in cli("compare cdcs-5 qwen-ud --metric were", status=2).stderr


def test_a_tiny_p_value_is_not_shown_as_zero():
    assert [str(build_p_value_cell(p)) for p in (3e-9, 0.0123)] == ["<0.0001", "0.0123"]


def test_rank_groups_separate_only_significant_differences(bench, scripted):
    def compute_groups():
        systems = ["cdcs-5", "qwen-fixed-csg", "qwen-ud"]
        [board] = bench.leaderboard(judges="scripted", systems=systems, metrics=["wer"])
        group_by_run = compute_rank_groups(bench.results, board)
        return {row.system: group_by_run[row.run] for row in board.rows}

    assert compute_groups() == {"cdcs-5": 1, "qwen-fixed-csg": 1, "qwen-ud": 2}
