"""Writing the latest results as a frozen table."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from tse_bench import Bench, Board, InputError
from tse_bench.errors import build_unknown_name_error, format_list
from tse_bench.reports.boards import build_boards
from tse_bench.results import StoredMetric, StoredRun
from tse_bench.results.queries import Results
from tse_bench.utils.files import check_replaceable, write_atomically
from tse_bench.utils.text import as_list
from tse_bench.utils.text_files import read_text

from ..analysis.frozen_tables import FrozenBoard, FrozenRow, FrozenTable, FrozenValue, load_frozen_table
from .merging import merge_boards

log = logging.getLogger("tse_bench")

_EMPTY_TABLE = "# A frozen table for `tse-bench check`. Tolerances may be edited.\nformat = 1\n"
_TIMING_METRICS = {"rtf"}  # machine-dependent, so frozen only when named in `metrics`, as are all costs


def freeze_results(
    bench: Bench,
    path: str | os.PathLike[str],
    *,
    systems: Sequence[str] = (),
    tolerances: Mapping[str, float] | None = None,
    metrics: Sequence[str] = (),
    by: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
    **filters: Any,
) -> FrozenTable:
    """Write each system's latest results to a frozen table, and return the whole table.

    Args:
        bench: Gives the workspace.
        path: The table's file. An existing table keeps its other values, its tolerances and its comments.
        tolerances: How far a metric's value may drift, by its name.
        metrics: As for `Bench.leaderboard`, and so are `systems`, `by`, `where` and the `filters`.
    """
    path, tolerances, metrics, by = Path(path), tolerances or {}, as_list(metrics), as_list(by)
    filters["systems"] = as_list(systems)
    for name, tolerance in tolerances.items():
        if not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
            raise InputError(f"The tolerance of {name} must be a finite number from 0 up, got {tolerance!r}.")
    check_replaceable(path, "a frozen table", partial(load_frozen_table, bench))
    with (results := bench.results).open_connection():
        boards = build_boards(results, _select_latest_runs(results, filters), metrics=metrics, by=by, where=where)
    metric_names = {name for board in boards for name in board.metrics}
    if unknown_names := sorted(tolerances.keys() - metric_names):
        raise build_unknown_name_error("metric to give a tolerance called", unknown_names[0], metric_names)
    frozen_boards = [frozen_board for board in boards if (frozen_board := _freeze_board(board, tolerances))]
    if not frozen_boards:
        raise InputError("There are no values to freeze.")
    document = tomlkit.parse((path.is_file() and read_text(path)) or _EMPTY_TABLE)
    merge_boards(document, frozen_boards, tolerances.keys())
    with write_atomically(path.resolve()) as temporary_path:
        temporary_path.write_text(tomlkit.dumps(document), encoding="utf-8")
        return load_frozen_table(bench, temporary_path)


def _select_latest_runs(results: Results, filters: Mapping[str, Any]) -> Sequence[StoredRun]:
    runs = results.select_board_runs(include_subsets=False, **filters)
    superseded_runs = [
        f"{run.label} on {run.suite_title}: {run.explain_replacement()}" for run in runs if not run.is_current
    ]
    if not (latest_runs := [run for run in runs if run.is_current]):
        raise InputError(
            format_list("None of these runs is the latest work of its system. Run it again:", superseded_runs)
        )
    if incomplete_runs := [
        f"{run.label} on {run.suite_title}: {run.status}" for run in latest_runs if not run.complete
    ]:
        raise InputError(
            format_list(
                "Incomplete runs cannot be frozen. Run them again, delete them or name others:", incomplete_runs
            )
        )
    if superseded_runs:
        log.warning(format_list("Only the latest work is frozen, so these are left out:", superseded_runs, max_lines=5))
    return latest_runs


def _get_default_tolerance(metric: StoredMetric) -> float:
    if metric.cost and metric.metric in ("parameters", "macs", "look-ahead"):  # equal on all machines
        return 10.0**-metric.digits
    return {"%": 0.5, "dB": 0.05}.get(metric.unit, 10.0 ** (1 - metric.digits))


def _freeze_board(board: Board, tolerances: Mapping[str, float]) -> FrozenBoard | None:
    rows = []
    run_by_id = {run.run: run for run in board.runs}
    latest_run = max(board.runs, key=lambda run: run.started)
    for row in board.rows:
        values = {}
        for name, estimate in row.metrics.items():
            is_default = name not in _TIMING_METRICS and not estimate.cost
            if estimate.mean is not None and (board.named_metrics or is_default):
                tolerance = tolerances.get(name, _get_default_tolerance(board.metrics[name]))
                values[name] = FrozenValue(
                    value=round(estimate.mean, board.metrics[name].digits + 2), tolerance=tolerance
                )
        if values:
            recipe = run_by_id[row.run].recipe_id
            rows.append(FrozenRow(system=row.system, models=row.models, recipe=recipe, slice=row.slice, values=values))
    if not rows:
        return None
    frozen_names = {name for row in rows for name in row.values}
    provenance = latest_run.provenance
    return FrozenBoard(
        suite=latest_run.suite_title,
        suite_fingerprint=latest_run.suite,
        trials=latest_run.expected,
        judges=latest_run.panel_name,
        judges_fingerprint=latest_run.panel,
        measured_with={name: provenance[name] for name in ("python", "device") if name in provenance}
        | provenance.get("libraries", {}),
        definitions={name: metric.definition for name, metric in board.metrics.items() if name in frozen_names},
        rows=sorted(rows, key=lambda row: row.system),
    )
