"""Every command derives the same numbers from the same trials."""

import json

import numpy as np
import pytest

from helpers import make_noise, make_noise_suite, make_plugin, parse_rows, write_text
from tse_bench import Bench, Suite, Trial
from tse_bench_leaderboard.analysis import frozen_tables
from tse_bench_leaderboard.diagnosis import diagnose_run
from tse_bench_leaderboard.regression import checking
from tse_bench_leaderboard.site.boards import SiteBoard

METRICS = ["si-sdr", "wrong-speaker"]
LEVELS = {"unchanged": "unchanged", "1": "enrollment-length"}


@pytest.fixture
def scored_bench(bench):
    """`a` has an output for each level of 12 mixtures, and `b` has the same outputs with the levels exchanged."""
    trials, outputs_a, outputs_b = [], {}, {}
    for index, gains in enumerate(np.random.default_rng(0).uniform(0.1, 1.4, (12, 2))):
        target, interferer = make_noise(0.25, 2 * index), make_noise(0.25, 2 * index + 1)
        clips = {"mixture": target + interferer, "enrollment": target, "target": target, "interferer": interferer}
        sources = {name: lambda audio=audio: audio for name, audio in clips.items()}
        for (level, axis), gain_a, gain_b in zip(LEVELS.items(), gains.tolist(), gains[::-1].tolist(), strict=True):
            trial = Trial(id=f"m{index}-{level}", tags={"axis": axis, "level": level}, **sources)
            outputs_a[trial.id], outputs_b[trial.id] = target + gain_a * interferer, target + gain_b * interferer
            trials.append(trial)
    for name, outputs in {"a": outputs_a, "b": outputs_b}.items():
        bench.score(outputs, name, suite=Suite(name="levels", trials=trials), metrics=METRICS)
    return bench


def test_board_table_site_diagnosis_and_check_agree(scored_bench, cli):
    results = scored_bench.results
    [board] = scored_bench.leaderboard(systems=["a"], metrics=METRICS, by=["level"])
    expected = board.row("a", level="unchanged").metrics
    assert 0 < expected["wrong-speaker"].low < expected["wrong-speaker"].high < 100

    spec = write_text("spec.toml", f'metrics = {METRICS}\nwhere.level = "unchanged"\n[[rows]]\nsystems = "a"')
    [table_row] = parse_rows(cli("table --format json", spec))
    assert all(table_row["metrics"][name].items() >= expected[name].to_dict().items() for name in METRICS)

    site_rows = SiteBoard(results, board, {}).slices["level"]
    assert [row.metrics for row in site_rows if row.slice == {"level": "unchanged"}] == [expected]

    diagnosis = diagnose_run(results, board.runs[0])
    for name in METRICS:  # it orders the mixtures by name, so its sums round differently
        assert diagnosis.unchanged.estimates[name].to_dict() == pytest.approx(expected[name].to_dict())

    values = {name: {"value": 0, "tolerance": 0} for name in METRICS}
    frozen_row = {"system": "a", "slice": {"level": "unchanged"}, "values": values}
    frozen_board = {"suite": board.runs[0].suite_title, "trials": 24, "rows": [frozen_row]}
    cells = checking.check_table(
        results, frozen_tables.FrozenTable.model_validate({"format": 1, "boards": [frozen_board]})
    )
    assert {cell.metric: cell.measured for cell in cells} == {name: expected[name].mean for name in METRICS}


def test_diagnosis_and_compare_use_one_test(scored_bench, cli):
    [comparison] = json.loads(cli("compare a b --where level=unchanged --format json").stdout)["comparisons"]
    diagnosis = diagnose_run(scored_bench.results, scored_bench.results.runs()[0])
    [point] = [point for point in diagnosis.points if point.level.label == "1 s"]
    for name in METRICS:
        change, expected = point.changes[name], comparison["metrics"][name]
        assert (change.low, change.high, change.p) == pytest.approx([expected[key] for key in ("low", "high", "holm")])


def test_board_and_table_rank_on_common_trials(cli):
    class Level:
        direction, value_range = "higher", (0, 1)

        def measure(self, trial):
            return float(trial.output[0]) if trial.output[0] > 0 else None

    suite, bench = make_noise_suite(2), Bench(plugins=[make_plugin(metrics={"level": Level})], progress=False)
    for name, levels in {"complete": [1, 0.75, 1, 0.125], "partial": [0.875, 0.75, 0.875, -1]}.items():
        outputs = {trial.id: np.full(4000, level, "f") for trial, level in zip(suite.trials, levels, strict=True)}
        bench.score(outputs, name, suite=suite, metrics=["level"])
    spec = (
        'metrics = "level"\nshow = ["rank", "intervals"]\n[[rows]]\nsystems = "complete"\n[[rows]]\nsystems = "partial"'
    )
    for command in "leaderboard", f"table {write_text('spec.toml', spec)}":
        text = cli(f"{command} --format markdown").stdout
        assert "| 1 | complete |" in text and "**0.72** (0.00, 1.00)" in text and "| 0.83 (" in text
        assert "use the 3 trials in common" in text


@pytest.mark.parametrize(
    ("field", "expected_message"),
    [("mixture", "the mixture audio differs in 4 trials with equal ids."), ("id", "no trial id occurs in all")],
)
def test_compare_names_what_differs_without_common_trials(bench, cli, field, expected_message):
    suite = make_noise_suite(2)
    changes = [{"mixture": trial.target, "id": f"new-{trial.id}"} for trial in suite.trials]
    edited = [trial.model_copy(update={field: new[field]}) for trial, new in zip(suite.trials, changes, strict=True)]
    for name, trials in {"a": suite.trials, "b": edited}.items():
        outputs = {trial.id: trial.mixture() for trial in trials}
        bench.score(outputs, name, suite=Suite(name=name, trials=trials), metrics=["si-sdr"])
    assert expected_message in cli("compare a b", status=2).stderr
