"""The paired test against SciPy, and its error rates by simulation."""

import numpy as np
import pytest
from scipy import stats

from tse_bench.statistics import ALPHA, Scale
from tse_bench_leaderboard.analysis.paired_test import run_paired_test


def compare_arrays(values_a, values_b):
    """Each array has the axes seed, mixture and trial."""
    groups = np.indices(values_a.shape[1:])[0].ravel()
    runs_a, runs_b = ([(run.ravel(), np.ones(run.size)) for run in values] for values in (values_a, values_b))
    return run_paired_test(runs_a, runs_b, groups, groups >= 0, Scale())


def simulate_rejection_rate(seed_counts, seed_deviation, effect=0.0, table_count=500):
    random = np.random.default_rng(0)

    def simulate_system(seed_count):
        return random.normal(0, seed_deviation, (seed_count, 1, 1)) + random.normal(size=(seed_count, 100, 2))

    systems = (map(simulate_system, seed_counts) for _ in range(table_count))
    return np.mean([compare_arrays(values_a, values_b + effect).p_value < ALPHA for values_a, values_b in systems])


@pytest.mark.parametrize("shape", [(2, 2), (4, 1), (12, 2), (300, 10)])
def test_single_runs_equal_scipy_t_test_over_mixtures(shape):
    values_a, values_b = np.random.default_rng(1).lognormal(size=(2, 1, *shape))
    expected = stats.ttest_rel(values_b[0].mean(1), values_a[0].mean(1))
    result = compare_arrays(values_a, values_b)
    assert (result.p_value, result.low, result.high) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_seed_offsets_alone_equal_scipy_two_sample_t_test():
    means_a, means_b = np.array([1.0, 1.5, 1.25]), np.array([2.0, 2.75])
    result = compare_arrays(*(np.tile(means[:, None, None], (1, 10, 2)) for means in (means_a, means_b)))
    assert result.p_value == pytest.approx(stats.ttest_ind(means_b, means_a).pvalue)


@pytest.mark.parametrize(
    ("seed_counts", "seed_deviation"),
    [((1, 1), 0), *((counts, deviation) for counts in [(2, 2), (3, 3), (5, 5), (1, 3)] for deviation in (0, 0.15))],
)
def test_equal_systems_are_marked_in_at_most_5_percent_of_tables(seed_counts, seed_deviation):
    """One run a row cannot show a variance between seeds. The bound allows for the simulation's sampling error."""
    assert simulate_rejection_rate(seed_counts, seed_deviation) <= stats.binom.ppf(0.99, 500, ALPHA) / 500


def test_real_difference_is_marked_with_three_seeds():
    assert simulate_rejection_rate((3, 3), 0.15, effect=0.8, table_count=100) > 0.9
