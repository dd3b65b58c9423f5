"""Grouping runs into rows and boards."""

import itertools

import pytest
from scipy import stats

from helpers import make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError, Measurement, Options
from tse_bench.contracts.notes import format_notes

SUITE = make_noise_suite(4)


class Blend:
    """The enrollment is the target in `make_noise_suite`, so `share` sets the quality."""

    class Settings(Options):
        share: float = 1.0

    def __init__(self, options):
        self.share = options.share

    def extract(self, mixture, enrollment):
        return mixture + self.share * enrollment


def make_varying_extractor(*gains):
    """Return an extractor factory that uses the next of `gains` in each command. None raises an error."""
    gain_iterator = iter(gains)

    def create_extractor():
        gain = next(gain_iterator)
        factory, _ = make_extractor(lambda mixture, enrollment: mixture + gain * enrollment)
        return factory()

    return create_extractor


def test_last_complete_run_is_shown_without_a_rank_after_a_failed_run():
    bench = Bench(plugins=[make_plugin(extractors={"varying": make_varying_extractor(1, 3, None)})])
    _, second, third = (bench.run("varying", suite=SUITE, metrics=["si-sdr"]).rows[0] for _ in range(3))
    [board] = bench.leaderboard()
    assert [(row.run, row.metrics, row.rank) for row in board.rows] == [(second.run, second.metrics, None)]
    assert f"newer run {third.run} is incomplete (8 failed)" in format_notes(board.notes)[0]
    assert len(bench.results.runs()) == 3


@pytest.mark.slow
def test_metrics_merge_only_over_the_same_outputs():
    bench = Bench(plugins=[make_plugin(extractors={"varying": make_varying_extractor(1, 1, 3)})])
    metric_lists = []
    for metric in "si-sdr", "si-sdri", "wrong-speaker":
        bench.run("varying", suite=SUITE, metrics=[metric])
        metric_lists.append(list(bench.leaderboard()[0].rows[0].metrics))
    assert metric_lists == [["si-sdr"], ["si-sdr", "si-sdri"], ["wrong-speaker"]]


@pytest.mark.slow
def test_options_identify_a_row_and_suite_and_panel_identify_a_board():
    bench = Bench(plugins=[make_plugin(extractors={"blend": (Blend, {"options": Blend.Settings})})])
    for share in 1, 3:
        bench.run(
            write_text("mine.toml", f'extractor = {{ use = "blend", share = {share} }}'),
            suite=SUITE,
            metrics=["si-sdr"],
        )
    bench.run("mixture", suite=SUITE, limit=4, metrics=["si-sdr"])
    panel = write_text("strict.toml", 'base = "compact"\nrecogniser = { repetition_penalty = 1.5 }')
    bench.run("mixture", suite=SUITE, judges=panel, metrics=["si-sdr"])
    assert [[(row.rank, row.label) for row in board.rows] for board in bench.leaderboard()] == [
        [(1, "mine [share=3.0]"), (2, "mine [share=1.0]")],
        [(1, "mine [share=3.0]"), (2, "mine [share=1.0]"), (3, "mixture")],  # on the 4 trials that they share
        [(1, "mixture")],
    ]
    assert len(bench.leaderboard(judges="strict.toml")) == 1


def test_recipe_file_named_like_a_built_in_keeps_its_suffix(bench):
    assert (
        bench.run(write_text("cdcs-5.toml", 'base = "mixture"'), suite=SUITE, metrics=["si-sdr"]).rows[0].system
        == "cdcs-5.toml"
    )


def test_values_of_an_older_definition_are_not_ranked_with_newer_ones():
    metric = type("One", (), {"measure": lambda self, trial: 1, "direction": "higher"})
    for version, system in ("1", "mixture"), ("2", write_text("copy.toml", 'base = "mixture"')):
        bench = Bench(plugins=[make_plugin(metrics={"one": (metric, {"version": version})})])
        bench.run(system, suite=SUITE, metrics=["one"])
    [board] = bench.leaderboard()
    assert [(row.system, row.rank) for row in board.rows] == [("copy", 1), ("mixture", None)]
    assert "another version of the metric" in format_notes(board.notes)[0]


def test_slices_are_in_numeric_order_and_add_up(bench):
    bench.run("mixture", suite=SUITE, metrics=["si-sdr"])
    whole, *slices = bench.leaderboard(by=["snr"])[0].rows
    assert [row.slice["snr"] for row in slices] == ["-5", "0", "5", "10"]
    assert sum(row.metrics["si-sdr"].mean for row in slices) / 4 == pytest.approx(whole.metrics["si-sdr"].mean)
    assert [row.trials for row in bench.leaderboard(where={"condition": "noisy"}, by=["snr"])[0].rows] == [4, 2, 2]
    with pytest.raises(InputError, match=r"Known: condition, .*snr"):
        bench.leaderboard(by=["room"])


def test_trials_of_a_mixture_are_one_observation():
    signs = itertools.cycle([1, -1])
    metric = type("Alternating", (), {"measure": lambda *_: next(signs)})
    bench = Bench(plugins=[make_plugin(metrics={"alternating": metric})])
    estimate = bench.run("mixture", suite=SUITE, metrics=["alternating"]).rows[0].metrics["alternating"]
    assert (estimate.low, estimate.high) == (0, 0)


def test_recipe_files_with_equal_names_in_one_command_get_separate_rows(bench):
    bench.run(
        *(write_text(f"{directory}/mine.toml", 'base = "mixture"') for directory in "ab"),
        suite=SUITE,
        metrics=["si-sdr"],
    )
    assert len({row.label for row in bench.leaderboard()[0].rows}) == 2


@pytest.mark.parametrize(("metric", "expected_notes"), [("si-sdr", []), ("judged", ["The judge is constant."])])
def test_panel_note_is_shown_only_with_judged_metrics(metric, expected_notes):
    judged = type(
        "Judged", (), {"needs": ("constant:output",), "measure": lambda self, trial: trial.verdict("constant")}
    )
    judge = type("Constant", (), {"judge": lambda self, clips: [1.0] * len(clips)})
    panels = {"test-panel": {"constant": {"use": "constant"}, "note": "The judge is constant."}}
    bench = Bench(plugins=[make_plugin(metrics={"judged": judged}, judges={"constant": judge}, panels=panels)])
    bench.run("mixture", suite=SUITE, judges="test-panel", metrics=["si-sdr", "judged"])
    assert format_notes(bench.leaderboard(metrics=[metric])[0].notes) == expected_notes


def test_zero_rate_gets_the_wilson_interval_over_mixtures():
    never = type("Never", (), {"measure": lambda *_: 0, "binary": True})
    board = Bench(plugins=[make_plugin(metrics={"never": never})]).run("mixture", suite=SUITE, metrics=["never"])
    wilson = stats.binomtest(0, 4).proportion_ci(method="wilson")
    assert board.rows[0].metrics["never"].high == pytest.approx(100 * wilson.high)


@pytest.mark.slow
def test_warning_shared_by_three_rows_is_printed_once():
    def measure(_, trial):
        return Measurement(1, warning="It is noisy.")

    systems = {name: make_extractor(lambda mixture, _: mixture) for name in "abc"}
    metric = type("Noisy", (), {"measure": measure})
    bench = Bench(plugins=[make_plugin(extractors=systems, metrics={"noisy": metric})])
    pair = bench.run("a", "b", suite=SUITE, metrics=["noisy"])
    assert sorted(format_notes(pair.notes)) == [
        "a: It is noisy (8 trials; noisy).",
        "b: It is noisy (8 trials; noisy).",
    ]
    triple = bench.run("a", "b", "c", suite=SUITE, metrics=["noisy"])
    assert format_notes(triple.notes) == ["a (8 trials), b (8 trials), c (8 trials): It is noisy (noisy)."]
