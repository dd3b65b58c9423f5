"""The rules for which run counts hold in every command."""

import json
from pathlib import Path

import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, parse_rows, save_audio, write_text
from tse_bench import Bench, InputError, Suite
from tse_bench.errors import ResultNotFoundError
from tse_bench_leaderboard.regression import checking, freezing

SUITE, METRICS = make_noise_suite(4), ["si-sdr"]


def score_outputs(bench, name, gain, suite=SUITE, **options):
    outputs = {trial.id: trial.mixture() + gain * trial.target() for trial in suite.trials}
    return bench.score(outputs, name, suite=suite, **{"metrics": METRICS} | options).rows[0].run


def tag_trials(*tags):
    """Return `SUITE` with `tags` on its first trials, and no tags on the others."""
    padded_tags = [*tags, *[{}] * len(SUITE.trials)]
    trials = [
        trial.model_copy(update={"tags": trial_tags})
        for trial, trial_tags in zip(SUITE.trials, padded_tags, strict=False)
    ]
    return Suite(name="list", trials=trials)


@pytest.mark.slow
def test_outdated_run_is_not_ranked_compared_or_checked(cli, bench):
    old_run = score_outputs(bench, "mine", 9)
    score_outputs(bench, "other", 2)
    table = freezing.freeze_results(bench, Path("expected.toml"))
    new_run = score_outputs(bench, "mine", 0, limit=4)

    whole, subset = bench.leaderboard()
    assert [(row.system, row.rank, row.outdated) for row in whole.rows] == [("other", 1, False), ("mine", None, True)]
    assert any(new_run in str(note) for note in whole.notes)
    assert (subset.row("mine").run, subset.row("mine").rank) == (new_run, 2)
    assert f"write {old_run} in place of mine" in cli("compare other mine").stderr
    statuses = {cell.system: cell.status for cell in checking.check_table(bench.results, table)}
    assert statuses == {"mine": "incomparable", "other": "passed"}


@pytest.mark.slow
def test_row_with_earlier_options_is_ranked_only_under_its_label(cli, bench):
    parts = make_plugin(
        extractors={name: make_extractor(lambda mixture, enrollment: mixture) for name in ("first", "second")}
    )
    for name, limit in ("first", None), ("second", 4):
        recipe = write_text("mine.toml", f'extractor = "{name}"')
        Bench(plugins=[parts]).run(recipe, suite=SUITE, limit=limit, metrics=METRICS)
    score_outputs(bench, "other", 2)

    assert [(row.label, row.rank) for row in bench.leaderboard()[0].rows] == [("other", 1), ("mine [use=first]", 2)]
    for name, trial_count in ("mine", 4), ("mine [use=first]", 8):
        comparisons = json.loads(cli("compare --format json other", name).stdout)["comparisons"]
        assert max(comparison["metrics"]["si-sdr"]["trials"] for comparison in comparisons) == trial_count


@pytest.mark.parametrize("uncached_metric", ["rtf", "latency", "configured"])
def test_uncached_metric_survives_a_rescore_but_is_not_inherited(uncached_metric):
    latency = type("Latency", (), {"measure": lambda self, trial: trial.processing_seconds, "direction": "lower"})
    configured = type("Configured", (), {"measure": lambda self, trial: float(config_path.read_text())})
    config_path = write_text("config.txt", "1")
    bench = Bench(plugins=[make_plugin(metrics={"latency": latency, "configured": configured})])
    bench.run("mixture", suite=SUITE, metrics=[uncached_metric, "si-sdr"])
    bench.rescore(metrics=["si-sdri"])
    assert bench.leaderboard()[0].rows[0].metrics.keys() == {uncached_metric, "si-sdr", "si-sdri"}
    bench.run("mixture", suite=SUITE, metrics=["wrong-speaker"])
    assert bench.leaderboard()[0].rows[0].metrics.keys() == {"si-sdr", "si-sdri", "wrong-speaker"}


@pytest.mark.slow
@pytest.mark.parametrize("cleared_tags", [{"hard": ""}, {}])
def test_cleared_tag_is_cleared(cli, bench, cleared_tags):
    old_run = score_outputs(bench, "mine", 1, tag_trials({"hard": "yes", "room": "a"}, {"hard": "yes"}))
    score_outputs(bench, "mine", 1, tag_trials(cleared_tags, {"hard": "yes"}))
    assert parse_rows(cli("leaderboard --where hard=yes --format json"))[0]["trials"] == 1
    assert "no tag" in cli("leaderboard --by room", status=2).stderr
    run = bench.results.find_run(old_run)
    assert bench.results.read_trials(run.suite, [run]).tags["hard"][0] == "yes"


@pytest.mark.slow
def test_check_and_rescore_use_the_tags_of_the_runs_own_list(bench):
    score_outputs(bench, "mine", 1, tag_trials({"hard": "yes"}))
    table = freezing.freeze_results(bench, Path("expected.toml"), where={"hard": "yes"}, tolerances={"si-sdr": 0})
    score_outputs(bench, "other", 1, tag_trials({}, {}, {"hard": "yes"}))
    bench.rescore("mine", metrics=["si-sdri"])
    assert checking.has_passed(checking.check_table(bench.results, table))


@pytest.mark.slow
def test_rescore_skips_a_run_without_audio(bench, caplog):
    for name, gain in ("quick", 1), ("copied", 2):
        for trial in SUITE.trials:
            save_audio(f"{name}/{trial.id}.wav", trial.mixture() + gain * trial.target())
        bench.score(name, name, suite=SUITE, metrics=METRICS, copy=name == "copied")
    [board] = bench.rescore(metrics=["si-sdri"])
    assert [row.system for row in board.rows] == ["copied"]
    assert "quick on noises" in caplog.text
    with pytest.raises(InputError, match="not in this workspace"):
        bench.rescore("quick", metrics=["si-sdri"])


def test_unknown_names_raise_result_not_found_error(bench):
    score_outputs(bench, "mine", 1)
    for filters in {"systems": ["mien"]}, {"suite": "other"}, {"metrics": ["pesq"]}:
        with pytest.raises(ResultNotFoundError):
            bench.leaderboard(**filters)
