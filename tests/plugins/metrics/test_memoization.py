import numpy as np

from tse_bench_plugins.metrics.memoization import memoize_per_trial


def test_only_identical_read_only_arrays_hit_the_cache():
    calls = []

    @memoize_per_trial
    def compute_scaled_sum(array, factor):
        calls.append(factor)
        return factor * array.sum()

    def make_read_only_array(value):
        array = np.full(3, value)
        array.flags.writeable = False
        return array

    shared_array = make_read_only_array(1)
    assert [
        compute_scaled_sum(shared_array, 1),
        compute_scaled_sum(shared_array, 1),
        compute_scaled_sum(shared_array, 2),
    ] == [3, 3, 6]
    assert calls == [1, 2]
    # The ids of freed arrays are reused.
    assert [compute_scaled_sum(make_read_only_array(value), 1) for value in range(20)] == list(range(0, 60, 3))

    buffer = np.zeros(3)
    before = compute_scaled_sum(buffer, 1)
    buffer += 1
    assert (before, compute_scaled_sum(buffer, 1)) == (0, 3)
