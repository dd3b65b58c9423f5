"""Intervals and tests against SciPy and by simulation, and ranks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tse_bench import Figure
from tse_bench.reports.aggregation import estimate_mean, rank_systems
from tse_bench.statistics import RATE_SCALE, Scale, Variance, adjust_p_values, run_mcnemar_test, run_t_test

UNBOUNDED = Scale()


def make_series(values):
    return np.ravel(values).astype(float), np.ones(np.size(values))


def estimate_rows(values, scale=UNBOUNDED):
    """`values` has a row for each mixture."""
    groups = np.indices(np.shape(values))[0].ravel()
    return estimate_mean(make_series(values), groups, groups >= 0, scale)


@pytest.mark.parametrize("shape", [(2, 2), (7, 1), (40, 10)])
def test_interval_of_mean_equals_scipy_t_interval_over_mixtures(shape):
    values = np.random.default_rng(0).lognormal(size=shape)
    estimate = estimate_rows(values)
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values.mean(1), 0).confidence_interval())


@pytest.mark.parametrize(("event_count", "mixture_count"), [(0, 100), (3, 100), (100, 100), (1, 2), (347, 6000)])
@pytest.mark.parametrize("trials_per_mixture", [1, 5])
def test_interval_of_rate_equals_scipy_wilson_interval(event_count, mixture_count, trials_per_mixture):
    """Trials that always agree count as one."""
    values = np.outer(np.arange(mixture_count) < event_count, [100] * trials_per_mixture)
    expected = stats.binomtest(event_count, mixture_count).proportion_ci(method="wilson")
    estimate = estimate_rows(values, RATE_SCALE)
    assert (estimate.low, estimate.high) == pytest.approx(100 * np.array(expected), abs=1e-9)


@pytest.mark.parametrize("rate", [0.005, 0.03, 0.3])
def test_interval_covers_rate_of_correlated_trials(rate):
    random = np.random.default_rng(0)
    latent = random.normal(size=(1000, 50, 1)) + 0.5 * random.normal(size=(1000, 50, 2))
    estimates = [estimate_rows(100 * events, RATE_SCALE) for events in latent < stats.norm.ppf(rate, scale=1.25**0.5)]
    assert np.mean([estimate.low <= 100 * rate <= estimate.high for estimate in estimates]) >= 0.93


def test_interval_is_clipped_to_range_and_contains_mean():
    assert estimate_rows([[1.0], [0.5]], Scale(-1, 1)) == Figure(0.75, -1, 1, trials=2, mixtures=2)
    assert estimate_rows([[0.5], [1.0]], Scale(1, 5)).low == 0.75
    assert run_t_test(0.5, [Variance(1, 1)], Scale(-1, 1))[:2] == (-2, 2)


def test_one_mixture_has_no_interval_and_none_has_no_mean():
    assert estimate_rows([[1, 3], [np.nan, np.nan]]) == Figure(2, trials=2, mixtures=1)
    assert estimate_rows([[np.nan]]) == Figure()


def test_several_variances_use_cochran_cox_critical_value():
    variances = [Variance(3, 2), Variance(1, 30)]
    margin = 2 * (0.75 * stats.t.ppf(0.975, 2) + 0.25 * stats.t.ppf(0.975, 30))
    assert run_t_test(margin, variances, UNBOUNDED) == pytest.approx((0, 2 * margin, 0.05), abs=1e-8)


def test_constant_difference_is_significant_unless_zero():
    assert run_t_test(0, [Variance(0, 9)], UNBOUNDED) == (0, 0, 1)
    assert run_t_test(1, [Variance(0, 9)], UNBOUNDED) == pytest.approx((1, 1, 0))


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_mcnemar_equals_scipy_exact_binomial_test(fixed, broken):
    expected = stats.binomtest(fixed, fixed + broken).pvalue if fixed + broken else 1
    assert run_mcnemar_test(fixed, broken) == pytest.approx(expected, rel=1e-6, abs=1e-200)


def test_holm_correction():
    assert adjust_p_values([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def rank_values(**values):
    return rank_systems({name: make_series(row) for name, row in values.items()}, np.ones(2, bool), "lower", 1)


def test_ranks_are_exact_and_bold_is_rounded():
    ranking = rank_values(a=[1, 1], b=[1, 1.02], c=[1, 1], d=[2, 2], undefined=[np.nan, np.nan])
    assert ranking.ranks == {"a": 1, "c": 1, "b": 3, "d": 4}
    assert (ranking.best, ranking.common_trial_count) == ({"a", "b", "c"}, None)


def test_ranks_use_common_trials_only():
    ranking = rank_values(skips_hard_trial=[2, np.nan], complete=[1, 90])
    assert (ranking.ranks, ranking.best) == ({"complete": 1, "skips_hard_trial": 2}, {"complete"})
    assert rank_values(a=[1, np.nan], b=[np.nan, 2]) == ({}, {}, set(), 0)
