"""The statistics of the diagnosis: a mean for each level of each axis, and a test against its baseline."""

from dataclasses import dataclass, field, replace

import numpy as np

from tse_bench import Figure
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.statistics import (
    ALPHA,
    RATE_SCALE,
    Floats,
    Groups,
    Mask,
    Scale,
    Series,
    adjust_p_values,
    compute_mean,
    run_t_test,
)

from ..analysis.paired_test import run_paired_test
from .axes import AXES, STRETCH_METRIC, Axis, Level, MetricNames, build_unchanged_level
from .grid import MAX_SI_SDR_DB, ConditionGrid

MIN_LOSS_DB = 1.0  # a smaller loss of SI-SDR is not reported, however significant it is
_CONTINUOUS_SCALES = {"si-sdr": Scale(maximum=MAX_SI_SDR_DB), STRETCH_METRIC: Scale(0.0, 100.0)}  # all others are rates


@dataclass(frozen=True)
class Change:
    """How a metric's mean differs between a baseline and a level."""

    metric: str
    before: float
    after: float
    low: float | None
    high: float | None
    """The 95% interval of `after - before`."""
    p: float
    """Two-sided, and corrected by Holm's method for all the tests of this system."""

    @property
    def cost(self) -> float:
        """The degradation from the baseline: in dB for SI-SDR, and otherwise in percentage points."""
        return self.before - self.after if self.metric == "si-sdr" else self.after - self.before

    @property
    def is_supported(self) -> bool:
        """Whether the cost is significant, and large enough to report."""
        return self.p < ALPHA and self.cost > (MIN_LOSS_DB if self.metric == "si-sdr" else 0)


@dataclass(frozen=True)
class Point:
    """A level with its estimates and changes, both by metric."""

    axis: Axis | None
    level: Level
    estimates: dict[str, Figure] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)

    @property
    def supported_changes(self) -> list[Change]:
        return [change for change in self.changes.values() if change.is_supported]

    @property
    def severity(self) -> tuple[float, ...]:
        """A sort key: by supported confusion, then by a supported loss of SI-SDR, then by unsupported costs."""
        return tuple(
            max((change.cost for change in changes if (change.metric == "si-sdr") == in_decibels), default=-np.inf)
            for changes in (self.supported_changes, self.changes.values())
            for in_decibels in (False, True)
        )


def measure_points(grid: ConditionGrid, metric_names: MetricNames) -> list[Point]:
    """The unchanged trials of `grid`, which belong to no axis, and then every level that has a value."""
    points = [Point(None, build_unchanged_level(grid, metric_names))]
    points += [Point(axis, level) for axis in AXES for level in axis.build_levels(grid, metric_names)]
    for point in points:
        for metric, values in point.level.values.items():
            estimate = estimate_mean(*_build_sample(values), _CONTINUOUS_SCALES.get(metric, RATE_SCALE))
            if estimate.trials:
                point.estimates[metric] = estimate
    add_changes(points)
    return points[:1] + [point for point in points[1:] if point.estimates]


def add_changes(points: list[Point]) -> None:
    """Test each of `points` against its baseline, with Holm's correction over the levels that changed any value."""
    family = []
    for point in points:
        for metric, baseline in point.level.baseline.items():
            values = point.level.values[metric]
            run_test = run_paired_level_test if point.level.is_paired else _test_unpaired_level
            if change := run_test(metric, baseline, values):
                point.changes[metric] = change
                if not point.level.is_paired or np.nansum(np.abs(values - baseline)):
                    family.append((point, change))
    for (point, change), p in zip(family, adjust_p_values([change.p for _, change in family]), strict=True):
        point.changes[change.metric] = replace(change, p=p)


def _build_sample(values: Floats) -> tuple[Series, Groups, Mask]:
    """The series, groups and mask of `values`, which has one entry for each mixture."""
    return (values, np.ones(len(values))), np.arange(len(values)), np.ones(len(values), bool)


def run_paired_level_test(metric: str, baseline: Floats, values: Floats) -> Change | None:
    """Test `values` against `baseline`, which have the same mixtures. The p-value is not corrected yet."""
    (_, weights), groups, mask = _build_sample(values)
    scale = _CONTINUOUS_SCALES.get(metric, RATE_SCALE)
    if not (result := run_paired_test([(baseline, weights)], [(values, weights)], groups, mask, scale)):
        return None
    return Change(metric, before=result.a, after=result.b, low=result.low, high=result.high, p=result.p_value)


def _test_unpaired_level(metric: str, baseline: Floats, values: Floats) -> Change | None:
    """The two-sample t test. For a rate, Fisher's exact test must reject too, as McNemar's must in the paired test."""
    from scipy.stats import fisher_exact

    before, after = compute_mean(*_build_sample(baseline)), compute_mean(*_build_sample(values))
    if not before or not after:
        return None
    scale = _CONTINUOUS_SCALES.get(metric, RATE_SCALE)
    low, high, p = run_t_test(after.value - before.value, [before.variance, after.variance], scale)
    if scale.is_rate:
        counts = [[(sample > 0).sum(), (sample == 0).sum()] for sample in (baseline, values)]
        p = max(p, float(fisher_exact(counts).pvalue))
    return Change(metric, before=before.value, after=after.value, low=low, high=high, p=p)
