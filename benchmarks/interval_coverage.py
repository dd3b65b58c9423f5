"""Print the table in docs/results.md: how often a 95% interval contains the true mean.

Each published run is a population, from which suites of a few mixtures are sampled with replacement.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from tse_bench import Bench
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.statistics import Groups, Scale, Series

METRICS = ("si-sdr", "wer-capped", "wer", "wrong-speaker")
MIXTURE_COUNTS = (10, 40, 200)
SAMPLE_COUNT = 1000


def measure_coverage(series: Series, groups: Groups, scale: Scale, mixture_count: int) -> float:
    """Return the percentage of samples whose interval contains the mean of `series`. All `groups` have one size."""
    random = np.random.default_rng(0)
    indices_by_mixture = np.argsort(groups).reshape(groups.max() + 1, -1)
    sample_groups = np.repeat(np.arange(mixture_count), indices_by_mixture.shape[1])
    true_mean = estimate_mean(series, groups, groups >= 0, scale).mean
    covered_count = 0
    for _ in range(SAMPLE_COUNT):
        indices = random.choice(indices_by_mixture, mixture_count).ravel()
        estimate = estimate_mean((series[0][indices], series[1][indices]), sample_groups, sample_groups >= 0, scale)
        if estimate.low is not None and estimate.high is not None and true_mean is not None:
            covered_count += estimate.low <= true_mean <= estimate.high
    return 100 * covered_count / SAMPLE_COUNT


def main() -> None:
    coverage = defaultdict(list)
    with tempfile.TemporaryDirectory() as workspace:
        bench = Bench(workspace)
        bench.import_runs(Path(__file__).parent.parent / "leaderboard" / "results")
        for run in bench.results.runs():
            groups, values = bench.results.read_trials(run.suite).groups, bench.results.read_values(run)
            for name in METRICS:
                if name in values and run.metrics[name].meaningful:
                    scale = run.metrics[name].scale
                    coverage[name].append([measure_coverage(values[name], groups, scale, n) for n in MIXTURE_COUNTS])
    print("| Metric | Runs |", *(f"{count} mixtures |" for count in MIXTURE_COUNTS))
    print("|---" * (2 + len(MIXTURE_COUNTS)) + "|")
    for name in METRICS:
        cells = (f"{np.median(column):.0f} ({column.min():.0f}) |" for column in np.transpose(coverage[name]))
        print(f"| `{name}` | {len(coverage[name])} |", *cells)


if __name__ == "__main__":
    main()
