"""The false positive rate and power of the diagnosis's tests."""

import numpy as np

from tse_bench_leaderboard.diagnosis.axes import Level
from tse_bench_leaderboard.diagnosis.points import Point, add_changes


def test_false_positives_are_rare_and_a_real_cost_is_detected():
    rng, false_positive_count = np.random.default_rng(0), 0

    def sample_values(rate=0.1, mask=True):
        wrong = np.where(mask, rng.random(40) < rate, np.nan)
        return {"wrong-speaker": 100 * wrong, "si-sdr": 12 - 30 * wrong + rng.normal(size=40)}

    for _ in range(8):
        baseline, first_half = sample_values(), np.arange(40) < 20
        points = [Point(None, Level("by chance", sample_values(), baseline)) for _ in range(20)]
        points.append(
            Point(
                None,
                Level("unpaired", sample_values(mask=first_half), sample_values(mask=~first_half), is_paired=False),
            )
        )
        real = Point(None, Level("real", sample_values(0.8), baseline))
        add_changes([*points, real])
        false_positive_count += any(change.is_supported for point in points for change in point.changes.values())
        assert all(change.is_supported for change in real.changes.values())
    assert false_positive_count <= 1
