"""The paper's Table 2: how often each pool of candidates would give the wrong speaker, and what selection repairs.

The system `cdcs-5` extracts five candidates and selects the one most similar to the enrollment. It scores each
candidate independently, so one run determines the selection in any smaller pool.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tse_bench import Figure
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.trials import TrialIndex
from tse_bench.statistics import RATE_SCALE, Floats

WRONG_SPEAKER_METRIC = "wrong-speaker"
POOLS = {
    "Full (no CDCS)": ["full"],
    "Early (E)": ["early"],
    "Middle (M)": ["middle"],
    "Late (L)": ["late"],
    "TF-context (TF)": ["tf"],
    "Full + E/M/L": ["full", "early", "middle", "late"],
    "Full + TF": ["full", "tf"],
    "CDCS-5": ["full", "early", "middle", "late", "tf"],
}


class Candidates(NamedTuple):
    """A run's candidates, as arrays with a row for each candidate and a column for each trial.

    `score` is the selector's. `target` and `interferer` are the SI-SDRs to those, or NaN where either clip is silent.
    """

    names: list[str]
    score: Floats
    wrong: Floats  # 0, 100, or NaN where undefined
    target: Floats
    interferer: Floats

    def select_values(self, values: NDArray[np.generic], pool: list[str] | None = None) -> Floats:
        """Return each trial's entry of `values` for the candidate that wins in `pool`, or among all."""
        rows = [self.names.index(name) for name in pool or self.names]
        return values[rows][self.score[rows].argmax(0), np.arange(values.shape[1])].astype(float)


def read_candidates(results: Results, run: StoredRun) -> Candidates | None:
    """Return the candidates of `run` from `results`, or None unless it has some with `wrong-speaker` measured."""
    if WRONG_SPEAKER_METRIC not in run.metrics:
        return None
    with results.open_connection() as connection:
        columns = connection.execute(
            """
            SELECT candidate, candidates.position AS candidate_index, trials.position, score,
                coalesce(value, 'nan') AS wrong,
                coalesce(counts['target'], 'nan') AS target, coalesce(counts['interferer'], 'nan') AS interferer
            FROM candidate_scores JOIN candidates USING (run, trial, candidate) JOIN trials USING (trial)
            WHERE run = ? AND metric = ? AND suite = ? ORDER BY candidate_index
            """,
            [run.metrics[WRONG_SPEAKER_METRIC].run, WRONG_SPEAKER_METRIC, run.suite],
        ).fetchnumpy()
    if not (names := list(dict.fromkeys(columns["candidate"]))):
        return None
    arrays = np.full((4, len(names), run.expected), np.nan)
    arrays[:, columns["candidate_index"], columns["position"]] = [columns[name] for name in Candidates._fields[1:]]
    return Candidates(names, *arrays)


def estimate_pool_rates(candidates: Candidates, trials: TrialIndex, mask: NDArray[np.bool_]) -> dict[str, Figure]:
    """Return the rates of Table 2 for `candidates`, on those of `trials` that are in `mask`.

    The keys are the labels of `POOLS`, and `recovery`, `oracle` and `new-errors`, which docs/tables.md defines.
    """
    rates = {
        label: candidates.select_values(candidates.wrong, pool)
        for label, pool in POOLS.items()
        if set(pool) <= set(candidates.names)
    }

    margin = candidates.target - candidates.interferer
    full_margin, is_correct = margin[0], margin > 0
    is_clean = (
        trials.get_tag_values("condition") == "clean" if "condition" in trials.tags else np.ones(len(full_margin), bool)
    )
    is_swap = (full_margin < -5) & (candidates.interferer[0] > 0)
    is_control = np.where(is_clean, full_margin >= 0, (full_margin >= 5) & (candidates.target[0] > 0))
    rates["recovery"] = np.where(is_swap, 100 * candidates.select_values(is_correct), np.nan)
    rates["oracle"] = np.where(is_swap, 100.0 * is_correct.any(0), np.nan)
    rates["new-errors"] = np.where(is_control, 100 - 100 * candidates.select_values(is_correct), np.nan)
    weights = np.ones(len(full_margin))
    return {name: estimate_mean((values, weights), trials.groups, mask, RATE_SCALE) for name, values in rates.items()}
