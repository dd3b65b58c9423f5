"""Fitting adaptive grounding on DEV.

What is fitted is a map from ξ, the share of the mixture that the evidence explains, to λ, the grounding's strength.
"""

import itertools
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from scipy import stats

from tse_bench import Bench, InputError, Suite

from ..groundings.csg import Calibration

type Floats = NDArray[np.float64]

STRENGTH_GRID = (0.0, 0.25, 0.5, 1.0, 1.5, 2.0)
WINDOW = 1
PUBLISHED = Calibration.model_validate_json(
    (Path(__file__).parents[1] / "model_sets" / "paper" / "calibration.json").read_bytes()
)
SNR_EDGES = [-2.5, 2.5, 7.5, 12.5]
J_WEIGHTS = np.array([1, 0.5, 0.25])  # of WER, C-sw. and the share of trials with WER over one half


@dataclass(frozen=True)
class CalibrationFit:
    calibration: Calibration
    xi: Floats
    costs: Mapping[float, Floats]  # J of each trial under each constant λ
    notes: Sequence[str] = ()

    @property
    def strengths(self) -> Floats:
        return np.array([self.calibration.get_strength(value) for value in self.xi])

    @property
    def cost(self) -> float:
        return float(_select_by_strength(self.calibration, self.xi, self.costs).mean())


def is_fitted(file: Path) -> bool:
    """Whether `calibrate` wrote `file`, which only then has `fitted_on`."""
    try:
        return bool(Calibration.model_validate_json(file.read_bytes()).fitted_on)
    except ValidationError:
        return False


def fit_calibration(bench: Bench, suite: Suite, models: str, judges: str, *, use_paper_method: bool) -> CalibrationFit:
    """Run Qwen-TSE on `suite` at each of several constant λ, and fit a map to what they score."""
    if suite.split != "dev" or any(trial.id.startswith(("test:", "controlled_test:")) for trial in suite.trials):
        raise InputError(f"Calibration is fitted on DEV only, and '{suite.title}' is not.")
    if use_paper_method and not all("snr" in trial.tags for trial in suite.trials):
        raise InputError("The paper's procedure needs every trial's `snr`: use --suite libri2mix-controlled.")
    strengths = sorted({*STRENGTH_GRID, *PUBLISHED.strengths}) if use_paper_method else STRENGTH_GRID
    recipes = {f"calibration-{strength:g}": strength for strength in strengths}
    with tempfile.TemporaryDirectory() as directory:
        for name, strength in recipes.items():
            grounding = f'{{ use = "csg", strength = {strength}, window = {WINDOW} }}'
            Path(directory, f"{name}.toml").write_text(f'base = "qwen-ud"\ngrounding = {grounding}', encoding="utf-8")
        files = sorted(Path(directory).iterdir())
        runs = bench.run(*files, suite=suite, models=models, judges=judges, metrics=["wer", "c-sw"]).runs
    values = {recipes[run.system]: bench.results.read_values(run) for run in runs}
    query = "SELECT choices, tags FROM outputs JOIN trials USING (trial) WHERE run = ? AND suite = ? ORDER BY position"
    trials = bench.results.query(query, [runs[0].run, runs[0].suite])
    bench.delete(*(run.run for run in runs))  # they belong on no leaderboard. Their work stays cached.
    if not all(run.complete and "c-sw" in run.metrics for run in runs):
        raise InputError("Some trials failed or lack a reference, so nothing was fitted.")

    xi = np.array([trial["choices"].get("xi") for trial in trials], float)
    wer, switch = (np.array([values[strength][name][0] for strength in strengths]) / 100 for name in ("wer", "c-sw"))
    if not (usable := np.isfinite(xi) & np.isfinite(wer + switch).all(0)).any():
        raise InputError("No trial has speech in its evidence and both references, so nothing was fitted.")
    rates = dict(zip(strengths, np.stack([wer, switch, wer > 0.5], -1)[:, usable], strict=True))
    if use_paper_method:
        return fit_by_snr_estimate(
            xi[usable], np.array([trial["tags"]["snr"] for trial in trials], float)[usable], rates
        )
    return fit_by_quartile(xi[usable], rates)


def fit_by_quartile(xi: Floats, rates: Mapping[float, Floats]) -> CalibrationFit:
    """Bands of ξ itself that hold equally many trials. WER is capped, so that one loop cannot decide a band."""
    costs = {strength: trial_rates.clip(max=1) @ J_WEIGHTS for strength, trial_rates in rates.items()}
    edges = np.unique(np.quantile(xi, [0.25, 0.5, 0.75]).round(3)).tolist()
    return CalibrationFit(find_best_map(xi, costs, edges), xi, costs)


def fit_by_snr_estimate(xi: Floats, snr: Floats, rates: Mapping[float, Floats]) -> CalibrationFit:
    """Fit a line from ξ to the nominal SNR. Keep the published bands unless bands fitted to J are clearly better."""
    slope = float(stats.theilslopes(snr, xi).slope)
    line = {"slope": slope, "intercept": float(np.median(snr) - slope * np.median(xi))}
    costs = {strength: trial_rates @ J_WEIGHTS for strength, trial_rates in rates.items()}
    published = PUBLISHED.model_copy(update=line)
    fitted = find_best_map(snr, {strength: costs[strength] for strength in STRENGTH_GRID}, SNR_EDGES).model_copy(
        update=line
    )
    excess = (_select_by_strength(published, xi, rates) - _select_by_strength(fitted, xi, rates)).mean(0)
    keeps_published = max(*excess, excess @ J_WEIGHTS) <= 0.005

    spearman, error = stats.spearmanr(xi, snr).statistic, np.abs(slope * xi + line["intercept"] - snr).mean()
    outcome = "passes" if spearman >= 0.5 and error <= 4 else "fails"
    notes = [
        f"As an estimate of SNR, {slope:.3f} ξ + {line['intercept']:.3f} {outcome} the paper's test: "
        f"Spearman {spearman:.2f} (expected at least 0.5) and mean error {error:.1f} dB (at most 4).",
        f"The {'published' if keeps_published else 'fitted'} bands were chosen.",
    ]
    return CalibrationFit(published if keeps_published else fitted, xi, costs, notes)


def find_best_map(scores: Floats, costs: Mapping[float, Floats], edges: list[float]) -> Calibration:
    """The λ of each score band that minimises the cost, subject to λ being non-increasing in the score."""
    bands = np.searchsorted(edges, scores, side="right")
    totals = {strength: np.bincount(bands, cost, len(edges) + 1) for strength, cost in costs.items()}
    non_increasing_maps = itertools.combinations_with_replacement(sorted(costs, reverse=True), len(edges) + 1)
    best = min(
        non_increasing_maps,
        key=lambda strengths: sum(totals[strength][band] for band, strength in enumerate(strengths)),
    )
    return Calibration(slope=1, intercept=0, edges=edges, strengths=list(best))


def _select_by_strength(calibration: Calibration, xi: Floats, values: Mapping[float, Floats]) -> Floats:
    """Each trial's value at the λ that the map gives it."""
    return np.array([values[calibration.get_strength(score)][trial] for trial, score in enumerate(xi)])
