"""95% confidence intervals and significance tests. A mixture is one observation, since its trials are correlated.

A series is a pair of arrays with each trial's value (NaN if undefined) and weight. `groups` gives each trial's mixture
as a non-negative integer. SciPy is imported on demand, and `scipy.stats` not at all: that takes half a second.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Groups = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Series = tuple[Floats, Floats]

ALPHA = 0.05
_MIN_P_VALUE = 1e-16


class Scale(NamedTuple):
    """The range of a metric's values, and whether their mean is a rate in percent."""

    minimum: float = -math.inf
    maximum: float = math.inf
    is_rate: bool = False
    is_constant: bool = False
    """The value does not depend on the trials, so it has no interval."""


RATE_SCALE = Scale(0.0, 100.0, is_rate=True)


class Variance(NamedTuple):
    """An estimated variance of a mean."""

    value: float
    degrees_of_freedom: int


class SampleMean(NamedTuple):
    """A weighted mean. `variance` is cluster-robust: with equal weights, that of the mean of the mixtures' means."""

    value: float
    variance: Variance
    trial_count: int
    mixture_count: int


class TestResult(NamedTuple):
    """The interval of a difference, if the data give one, and the two-sided p-value of no difference."""

    low: float | None = None
    high: float | None = None
    p: float = 1.0


def get_defined_mask(series: Series) -> Mask:
    """Return which trials of `series` contribute to its mean."""
    values, weights = series
    return ~np.isnan(values) & (weights > 0)


def compute_mean(series: Series, groups: Groups, mask: Mask) -> SampleMean | None:
    """Return the mean of `series` over the trials in `mask`, or None if none of them has a value."""
    indices = np.flatnonzero(mask & get_defined_mask(series))
    if not indices.size:
        return None
    values, weights, groups = series[0][indices], series[1][indices], groups[indices]
    mean = float(np.average(values, weights=weights))
    residuals = np.bincount(groups, (values - mean) * weights) / weights.sum()
    mixture_count = int(np.count_nonzero(np.bincount(groups)))
    variance = float(np.square(residuals).sum()) * mixture_count / max(mixture_count - 1, 1)
    return SampleMean(mean, Variance(variance, mixture_count - 1), indices.size, mixture_count)


def compute_interval(mean: SampleMean, scale: Scale) -> tuple[float, float] | tuple[None, None]:
    """Return Student's t interval of `mean` clipped to `scale`, or Wilson's for a rate. One mixture gives none."""
    if mean.mixture_count < 2 or scale.is_constant:
        return None, None
    if scale.is_rate:
        return _compute_wilson_interval(mean)
    margin = _compute_margin([mean.variance], ALPHA)
    return _clip_interval(mean.value, margin, scale.minimum, scale.maximum)


def run_t_test(difference: float, variances: Sequence[Variance], scale: Scale) -> TestResult:
    """Test a `difference` between two means on `scale`, whose variance is the sum of independent `variances`.

    With one variance this is Student's t test, and with several Cochran and Cox's approximation.
    """
    if any(variance.degrees_of_freedom < 1 for variance in variances):
        return TestResult()
    span = scale.maximum - scale.minimum
    low, high = _clip_interval(difference, _compute_margin(variances, ALPHA), -span, span)
    return TestResult(low, high, _compute_p_value(abs(difference), variances))


def pool_seed_variance(means_a: Sequence[float], means_b: Sequence[float]) -> Variance:
    """Return the variance that seeds add to a difference of two systems, as in the pooled two-sample t test.

    `means_a` and `means_b` hold each run's mean. At least one must have several.
    """
    degrees_of_freedom = len(means_a) + len(means_b) - 2
    sum_of_squares = sum(len(means) * float(np.var(means)) for means in (means_a, means_b))
    return Variance(sum_of_squares / degrees_of_freedom * (1 / len(means_a) + 1 / len(means_b)), degrees_of_freedom)


def run_mcnemar_test(increase_count: int, decrease_count: int) -> float:
    """Return McNemar's exact two-sided p-value from the two counts of discordant pairs."""
    from scipy import special

    return min(1.0, 2 * float(special.bdtr(min(increase_count, decrease_count), increase_count + decrease_count, 0.5)))


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's correction for multiple tests."""
    adjusted, running_maximum = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        running_maximum = max(running_maximum, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, running_maximum)
    return adjusted


def _compute_wilson_interval(mean: SampleMean) -> tuple[float, float]:
    """Wilson's interval at the effective sample size: the number of trials divided by Kish's design effect."""
    rate, size = mean.value / 100, float(mean.trial_count)
    if not 0 < rate < 1:  # the design effect is unknown, so assume that the trials of a mixture always agree
        size = mean.mixture_count
    elif mean.variance.value > 0:
        variance = mean.variance.value / 100**2 * (1 - 1 / mean.mixture_count)  # uncorrected, like rate * (1 - rate)
        size = min(size, rate * (1 - rate) / variance)
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    center = (size * rate + z**2 / 2) / (size + z**2)
    margin = z * math.sqrt(max(size * rate * (1 - rate), 0) + z**2 / 4) / (size + z**2)
    return 100 * (center - margin) if rate > 0 else 0.0, 100 * (center + margin) if rate < 1 else 100.0


def _compute_margin(variances: Sequence[Variance], alpha: float) -> float:
    """The half-width of a two-sided interval: the standard error times the variance-weighted mean of t quantiles."""
    from scipy import special

    total = sum(variance.value for variance in variances)
    weighted_sum = sum(-value * float(special.stdtrit(degrees, alpha / 2)) for value, degrees in variances)
    return weighted_sum / math.sqrt(total) if total else 0.0


def _compute_p_value(distance: float, variances: Sequence[Variance]) -> float:
    """The `alpha` at which the margin equals `distance`."""
    from scipy import special

    if not distance:
        return 1.0
    if len(variances) == 1 and variances[0].value:
        return 2 * float(special.stdtr(variances[0].degrees_of_freedom, -distance / math.sqrt(variances[0].value)))
    if _compute_margin(variances, _MIN_P_VALUE) <= distance:
        return _MIN_P_VALUE
    from scipy.optimize import brentq

    return math.exp(
        brentq(lambda log_p: _compute_margin(variances, math.exp(log_p)) - distance, math.log(_MIN_P_VALUE), 0)
    )


def _clip_interval(center: float, margin: float, minimum: float, maximum: float) -> tuple[float, float]:
    """The interval always contains `center`, even if a predictor's values leave its nominal range."""
    return max(center - margin, min(minimum, center)), min(center + margin, max(maximum, center))
