"""Rank groups: the rows of a board that the paired test does not distinguish."""

import numpy as np

from tse_bench import Board
from tse_bench.results.queries import Results
from tse_bench.statistics import ALPHA, get_defined_mask

from .paired_test import compare_on_metric, restrict_metrics


def compute_rank_groups(results: Results, board: Board) -> dict[str, int]:
    """Return the group of each ranked row of `board`, by its run's id. Group 1 is the best.

    Going down the ranking, a system joins the current group unless it is significantly worse than that group's
    first system, on the metric and trials that rank the board. Each test is held to 5% divided by the number of
    tests (Bonferroni). `results` is the workspace that the board came from.
    """
    where = board.rows[0].slice
    ranked_rows = [row for row in board.rows if row.rank and row.slice == where]
    if not ranked_rows or not board.ranked_by:
        return {}
    metric_name = board.ranked_by
    run_by_id = {run.run: run for run in board.runs}
    with results.open_connection():
        trials = results.read_trials(board.runs[0].suite, board.runs)
        series = [
            values[metric_name]
            for values in results.read_values_by_run(
                [restrict_metrics(run_by_id[row.run], [metric_name]) for row in ranked_rows]
            )
        ]
    mask = np.logical_and.reduce([trials.build_mask(where), *map(get_defined_mask, series)])
    group, leader = 1, series[0]
    groups = {ranked_rows[0].run: group}
    for row, values in zip(ranked_rows[1:], series[1:], strict=True):
        result = compare_on_metric(board.metrics[metric_name], [leader], [values], trials, mask)
        if result and not result.b_is_better and result.p_value < ALPHA / (len(ranked_rows) - 1):
            group, leader = group + 1, values
        groups[row.run] = group
    return groups
