"""Fitting the map from ξ to λ."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import DEMO, load_speech, write_manifest
from tse_bench import RATE
from tse_bench_plugins.training import calibration


def make_rates(best):
    """Rates that are lowest at each trial's `best` λ."""
    return {strength: np.abs(strength - best)[:, None] * np.ones(3) for strength in np.arange(0, 2.25, 0.25)}


def test_the_papers_procedure_finds_the_line_and_the_better_bands():
    snr = np.repeat([-5.0, 0, 5, 10, 15], 40)
    xi = (snr - 4) / 2 + np.random.default_rng(0).normal(0, 0.1, 200)
    fit = calibration.fit_by_snr_estimate(xi, snr, make_rates(np.repeat([1, 1, 1, 0.25, 0], 40)))
    assert (fit.calibration.slope, fit.calibration.intercept) == pytest.approx((2, 4), abs=0.1)
    assert fit.calibration.strengths == [1, 1, 1, 0.25, 0]
    assert "passes" in fit.notes[0]


def test_uninformative_xi_gives_constant_map():
    snr = np.repeat([-5.0, 0, 5, 10, 15], 40)
    fit = calibration.fit_by_snr_estimate(
        np.random.default_rng(0).normal(0, 3, 200), snr, make_rates(np.full(200, 0.5))
    )
    assert set(fit.strengths) == {0.5}
    assert "fails" in fit.notes[0]


def test_map_is_non_increasing():
    trial_costs = {strength: np.abs(strength - np.array([1.0, 0, 2, 2])) for strength in calibration.STRENGTH_GRID}
    strengths = calibration.find_best_map(np.arange(4.0), trial_costs, [1, 2, 3]).strengths
    assert strengths == sorted(strengths, reverse=True)


@pytest.mark.slow
def test_calibrate_freezes_a_map_that_runs_use(cli, bench):
    """Both methods share one workspace, so the second reuses the first's outputs and transcripts."""
    clips = ("mixture", "enrollment", "target", "interferer")
    trials = write_manifest(
        "dev.csv",
        *({"snr": DEMO[n].tags["snr"]} | {name: load_speech(n, name)[:RATE] for name in clips} for n in (10, 18)),
    )
    for method in "quartiles", "paper":
        command = f"calibrate {method}-set --split dev --format json --suite {trials} --method {method}"
        report = json.loads(cli(command).stdout)
        assert sum(report["shares"].values()) == 100

        bench.run("qwen-adaptive-csg", suite=trials, models=f"{method}-set", metrics=["rtf"])
        frozen = calibration.Calibration(**report["calibration"])
        rows = bench.results.query(f"SELECT choices FROM outputs JOIN runs USING (run) WHERE models = '{method}-set'")
        assert len(rows) == 2
        for row in rows:
            assert row["choices"]["lambda"] == frozen.get_strength(row["choices"]["xi"])


def test_calibrate_refuses_all_but_dev(cli):
    for suite in "--suite libri2mix-controlled --split test --data .", "--suite demo", "--suite t.csv --split dev":
        write_manifest("t.csv", {"id": "test:1_2:1"})
        assert "DEV only" in cli(f"calibrate tuned {suite}", status=2).stderr
    assert not Path("tuned").exists()
