"""`check --allow-better`, and the Python forms of `compare`, `freeze` and `check`."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from helpers import ROOT, make_extractor, make_noise_suite, make_plugin
from tse_bench import Bench, InputError
from tse_bench_leaderboard.comparison import compare_systems
from tse_bench_leaderboard.regression import check_results, freeze_results


def make_level_metric(direction):
    return type("Level", (), {"direction": direction, "measure": lambda self, trial: float(trial.output.std())})


def run_at_gain(gain):
    """Three metrics measure the output's level, with each of the possible directions."""
    plugin = make_plugin(
        extractors={"mine": make_extractor(lambda mixture, _: gain * mixture)},
        metrics={
            name: make_level_metric(name if name != "neither" else None) for name in ("higher", "lower", "neither")
        },
    )
    bench = Bench(plugins=[plugin], progress=False)
    bench.run("mine", "mixture", suite=make_noise_suite(3), metrics=["higher", "lower", "neither"])
    return bench


@pytest.fixture
def frozen_table():
    tolerances = dict.fromkeys(["higher", "lower", "neither"], 0.01)
    return freeze_results(run_at_gain(1), "expected.toml", systems="mine", tolerances=tolerances)


@pytest.mark.parametrize(("gain", "improved_metric"), [(2, "higher"), (0.5, "lower")])
def test_only_a_change_in_the_better_direction_is_allowed(frozen_table, gain, improved_metric):
    bench = run_at_gain(gain)
    outcome = check_results(bench, Path("expected.toml"), allow_better=True)
    expected = dict.fromkeys(["higher", "lower", "neither"], "drifted") | {improved_metric: "improved"}
    assert {cell.metric: cell.status for cell in outcome.cells} == expected
    assert not outcome
    assert re.search(r"FAILED(?s:.*)mine, neither on noises: drifted: 0\.\d+ is not within 0\.01", repr(outcome))
    assert check_results(bench, "expected.toml", metrics=improved_metric, allow_better=True)
    assert not check_results(bench, "expected.toml", metrics=improved_metric)


def test_command_passes_an_improvement_and_says_to_freeze_again(frozen_table, cli):
    bench = run_at_gain(2)
    cli("check expected.toml --metric higher", status=1)
    output = " ".join(cli("check expected.toml --metric higher --allow-better --junit check.xml").stdout.split())
    assert "PASSED (1 improved)" in output
    assert "`tse-bench freeze` again" in output
    assert [element.tag for element in ElementTree.parse("check.xml").find(".//testcase")] == ["system-out"]

    [comparison] = compare_systems(bench, "mixture", "mine", metrics="higher")
    [record] = json.loads(cli("compare mixture mine --metric higher --format json").stdout)["comparisons"]
    difference = comparison.differences["mine"]["higher"]
    assert (difference.b, difference.winner) == (pytest.approx(2 * difference.a, rel=1e-3), "B")
    assert difference.low == record["metrics"]["higher"]["low"]


def test_invalid_arguments_are_input_errors(bench):
    with pytest.raises(InputError, match="tolerance of wer must be a finite number from 0 up, got -1"):
        freeze_results(bench, "expected.toml", tolerances={"wer": -1})
    with pytest.raises(InputError, match="its own argument"):
        compare_systems(bench, "a", ["b", "c"])


def test_documented_pytest_gate_runs(tmp_path):
    Path("my_model.py").write_bytes((ROOT / "examples/my_model.py").read_bytes())
    bench = Bench(plugins=["my_model.py"], progress=False)
    bench.run("my-model", metrics=["si-sdr"])
    freeze_results(bench, "expected.toml")
    [snippet] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/checks.md").read_text("utf-8"))
    exec(snippet, namespace := {})
    namespace["test_my_model"](tmp_path / "ci")
    assert check_results(Bench(tmp_path / "ci"), "expected.toml").summary == "expected.toml: PASSED (1 passed)"
