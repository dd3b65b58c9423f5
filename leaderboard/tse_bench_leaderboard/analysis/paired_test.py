"""The paired test: whether one system's values differ from another's on the same trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tse_bench.contracts.tables import Cell, Number
from tse_bench.results import StoredMetric, StoredRun
from tse_bench.results.trials import TrialIndex
from tse_bench.statistics import (
    ALPHA,
    Groups,
    Mask,
    Scale,
    Series,
    adjust_p_values,
    compute_mean,
    pool_seed_variance,
    run_mcnemar_test,
    run_t_test,
)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """System B minus system A, over the trials on which both have a value."""

    trial_count: int
    mixture_count: int
    a: float
    b: float
    difference: float
    low: float | None
    high: float | None
    p_value: float
    """From the t test over mixtures. For a rate, McNemar's if that is greater."""
    mcnemar: float | None = None
    metric: str = ""
    b_is_better: bool | None = None
    fixed_trials: Sequence[str] = ()
    """For a rate: the trials that are errors under A and not under B."""
    regressed_trials: Sequence[str] = ()
    """For a rate: the trials that are errors under B and not under A."""
    adjusted_p_value: float = 1.0
    """The p-value after `apply_holm_correction`."""

    @property
    def winner(self) -> str | None:
        """`A` or `B`, or None if the difference is not significant or the metric has no direction."""
        if self.adjusted_p_value >= ALPHA or self.b_is_better is None:
            return None
        return "B" if self.b_is_better else "A"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, whose keys are a stable format."""
        return {
            "metric": self.metric,
            "trials": self.trial_count,
            "mixtures": self.mixture_count,
            "a": self.a,
            "b": self.b,
            "difference": self.difference,
            "low": self.low,
            "high": self.high,
            "p": self.p_value,
            "b_is_better": self.b_is_better,
            "mcnemar": self.mcnemar,
            "fixed": self.fixed_trials,
            "broken": self.regressed_trials,
            "holm": self.adjusted_p_value,
        }


def average_seeds(runs: Sequence[Series]) -> Series:
    """Return each trial's mean value and weight over `runs`. A trial that is undefined in one run is undefined."""
    values, weights = np.mean(runs, axis=0)
    return values, weights


def run_paired_test(
    runs_a: Sequence[Series], runs_b: Sequence[Series], groups: Groups, mask: Mask, scale: Scale
) -> Difference | None:
    """Test system B against system A on the trials in `mask`, with the mixtures `groups` as observations.

    `runs_a` and `runs_b` hold a series on `scale` for each seed. The variance between seeds adds to that over mixtures.
    Returns None if no trial has a value in all runs, or if the two systems weight the trials differently.
    """
    (values_a, weights), (values_b, weights_b) = average_seeds(runs_a), average_seeds(runs_b)
    changes = values_b - values_a
    common = mask & ~np.isnan(changes) & (weights > 0)
    mean = compute_mean((changes, weights), groups, common)
    if not mean or not np.allclose(weights[common], weights_b[common]):
        return None
    means_a, means_b = (
        [float(np.average(values[common], weights=weights[common])) for values, _ in runs] for runs in (runs_a, runs_b)
    )
    variances = [mean.variance]
    if len(runs_a) > 1 or len(runs_b) > 1:
        variances.append(pool_seed_variance(means_a, means_b))
    low, high, p = run_t_test(mean.value, variances, scale)
    mcnemar_p = None
    if scale.is_rate:
        # The t test is too liberal on few events, and McNemar's on correlated trials, so both must reject.
        mcnemar_p = run_mcnemar_test(int((changes[common] > 0).sum()), int((changes[common] < 0).sum()))
        p = max(p, mcnemar_p)
    return Difference(
        trial_count=mean.trial_count,
        mixture_count=mean.mixture_count,
        a=float(np.mean(means_a)),
        b=float(np.mean(means_b)),
        difference=mean.value,
        low=low,
        high=high,
        p_value=p,
        mcnemar=mcnemar_p,
    )


def compare_on_metric(
    metric: StoredMetric, runs_a: Sequence[Series], runs_b: Sequence[Series], trials: TrialIndex, mask: Mask
) -> Difference | None:
    """Return `run_paired_test` of `runs_a` and `runs_b` on the `trials` in `mask`, with the winner on `metric`."""
    if not (result := run_paired_test(runs_a, runs_b, trials.groups, mask, metric.scale)):
        return None
    sign = 1 if metric.direction == "higher" else -1
    result = replace(
        result, metric=metric.metric, b_is_better=sign * result.difference > 0 if metric.direction else None
    )
    if not metric.is_rate:
        return result
    gains = sign * (average_seeds(runs_b)[0] - average_seeds(runs_a)[0])
    fixed, broken = ([trials.ids[index] for index in np.flatnonzero(mask & side)] for side in (gains > 0, gains < 0))
    return replace(result, fixed_trials=fixed, regressed_trials=broken)


def is_comparable(name: str, *runs: StoredRun) -> bool:
    """Whether all `runs` measured the metric `name`, by one definition, on audio for which it is meaningful."""
    metrics = [run.metrics.get(name) for run in runs]
    definitions = {metric.definition for metric in metrics if metric}
    return all(metric and metric.meaningful for metric in metrics) and len(definitions) == 1


def restrict_metrics(run: StoredRun, metrics: Sequence[str]) -> StoredRun:
    """Return `run` with just those of `metrics` that it has, so that `Results.values` reads no others."""
    return replace(run, metrics={name: run.metrics[name] for name in metrics if name in run.metrics})


def apply_holm_correction(differences: Sequence[Difference]) -> list[Difference]:
    """Return `differences` with `adjusted_p_value` set, as one family of tests."""
    p_values = adjust_p_values([difference.p_value for difference in differences])
    return [replace(difference, adjusted_p_value=p) for difference, p in zip(differences, p_values, strict=True)]


class _PValue(Number):
    def __str__(self) -> str:
        resolution = 10.0**-self.digits
        return f"<{self.format_value(resolution)}" if self.value < resolution else super().__str__()


def build_p_value_cell(p: float | None) -> Cell:
    """Return the p-value `p` as a table cell."""
    return None if p is None else _PValue(p, 4)
