"""The paper's tables, rebuilt from stored results, beside the values that it reports."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from tse_bench import Bench, Figure, InputError, Report
from tse_bench.contracts.notes import serialize_notes
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.reports.boards import build_report
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredRun
from tse_bench.results.run_views import RunView

from ..analysis.candidate_pools import POOLS, WRONG_SPEAKER_METRIC, estimate_pool_rates, read_candidates
from ..analysis.frozen_tables import FrozenBoard, FrozenTable, load_frozen_table

SYSTEMS = ("bsrnn-tse", "cdcs-5", "qwen-ud", "qwen-fixed-csg", "qwen-adaptive-csg")
_TABLE_1_COLUMNS = {
    "wer": Column("wer", "WER", "%", "lower"),
    "c-sw": Column("c-sw", "C-sw.", "%", "lower"),
    "a-sw": Column("a-sw", "A-sw.", "%", "lower"),
    "speaker-margin": Column("speaker-margin", "Margin", "", "higher"),
    "dnsmos-p808": Column("dnsmos-p808", "P.808", "", "higher"),
    "utmos": Column("utmos", "UTMOS", "", "higher"),
}
_REPORTED_NOTE = (
    "Reported values are the paper's, for its own models and judges on the whole suite. They were not measured here."
)


_TABLE_2B_LABELS = {
    "recovery": "Swaps recovered",
    "oracle": "Swaps with a correct candidate",
    "new-errors": "New errors among controls",
}


@functools.lru_cache(maxsize=1)
def _load_paper_table(bench: Bench) -> FrozenTable:
    return load_frozen_table(bench, "paper")


def _find_reported_boards(bench: Bench, run: StoredRun) -> list[FrozenBoard]:
    """Return what the paper reports for the suite of `run`, or for the whole suite of which that is a part."""
    return [board for board in _load_paper_table(bench).boards if board.suite == f"{run.suite_name} {run.split}"]


def build_reported_table(bench: Bench, run: StoredRun) -> Table | None:
    """Return the paper's Table 1 for the suite of `run`, or None if the paper has none for it."""
    if not (board := next((board for board in _find_reported_boards(bench, run) if board.judges), None)):
        return None
    digits = {name: 2 if column.unit else 3 for name, column in _TABLE_1_COLUMNS.items()}
    rows: list[list[Cell]] = [
        [row.system, *(Number(row.values[name].value, digits[name]) for name in _TABLE_1_COLUMNS)] for row in board.rows
    ]
    cautions = [
        board.caution,
        *(row.caution for row in board.rows),
        *(cell.caution for row in board.rows for cell in row.values.values()),
    ]
    columns = [*build_columns("System"), *_TABLE_1_COLUMNS.values()]
    notes = [_REPORTED_NOTE, *dict.fromkeys(filter(None, cautions))]
    return Table(f"Reported in the paper · {board.suite}", columns, [rows], notes)


def select_stored_names(bench: Bench, metrics: Sequence[str], **filters: Any) -> tuple[list[str], list[str]]:
    """Return those of the paper's five systems and of `metrics` that are stored on the boards that `filters` leave."""
    runs = bench.results.select_runs(**filters)
    systems = [name for name in SYSTEMS if any(run.system == name for run in runs)]
    measured_metrics = [name for name in metrics if any(name in run.metrics for run in runs if run.system in systems)]
    if not measured_metrics:
        raise InputError(f"That needs a run of some of {', '.join(SYSTEMS)} with the metrics {', '.join(metrics)}.")
    return systems, measured_metrics


def build_table_1(bench: Bench, **filters: Any) -> Report:
    """Return Table 1 for each board that `filters` leave, with the values that the paper reports below it."""
    systems, metrics = select_stored_names(bench, list(_TABLE_1_COLUMNS), **filters)
    boards = [
        replace(board, rows=sorted(board.rows, key=lambda row: SYSTEMS.index(row.system)))
        for board in bench.leaderboard(systems=systems, metrics=metrics, **filters)
    ]
    tables = [
        table for board in boards for table in (board.to_table(), build_reported_table(bench, board.runs[0])) if table
    ]
    return replace(build_report(boards), tables=tables)


def build_table_2(bench: Bench, parts: str, runs: Sequence[RunView], where: Mapping[str, str] | None = None) -> Report:
    """Return Table 2 for each complete run of `cdcs-5` in `runs`, on the trials with the tags in `where`.

    `parts` is `a` (the wrong-speaker rate of each pool of candidates), `b` (what selection repairs and breaks) or `ab`.
    """
    tables, all_records, results = [], [], bench.results
    for run in runs:
        if run.system != "cdcs-5" or not run.complete or run.outdated_reason:
            continue
        if not (candidates := read_candidates(results, run)):
            continue
        trials = results.read_trials(run.suite, [run])
        masks = {"all": trials.build_mask(where or {})}
        if "condition" in trials.tags and len(conditions := set(trials.get_tag_values("condition")[masks["all"]])) > 1:
            masks |= {name: masks["all"] & (trials.get_tag_values("condition") == name) for name in sorted(conditions)}
        rates_by_condition = {
            condition: estimate_pool_rates(candidates, trials, mask) for condition, mask in masks.items()
        }
        reported_boards = [] if where else _find_reported_boards(bench, run)  # it reports nothing for a slice
        reported = {
            name: cell.value for board in reported_boards for row in board.rows for name, cell in row.values.items()
        }
        notes = collect_notes(results, [run], trials, masks["all"], [WRONG_SPEAKER_METRIC])
        for part in parts:
            table, records = _build_table_2_part(part, run, rates_by_condition, reported)
            tables.append(replace(table, notes=[*notes, *table.notes]))
            all_records += records
    return Report(
        tables, {"rows": all_records, "notes": serialize_notes(note for table in tables for note in table.notes)}
    )


def _build_table_2_part(
    part: str, run: StoredRun, rates_by_condition: Mapping[str, Mapping[str, Figure]], reported: Mapping[str, float]
) -> tuple[Table, list[dict[str, Any]]]:
    """Return Table 2(a) or 2(b), as `part` says, and its JSON records."""
    labels = _TABLE_2B_LABELS if part == "b" else {pool: pool for pool in POOLS}
    sections, records = [], []
    for condition, rates in rates_by_condition.items():
        rows: list[list[Cell]] = []
        for name, label in labels.items():
            if name not in rates:
                continue
            estimate, reported_value = rates[name], reported.get(name) if condition == "all" else None
            counts = Number(estimate.trials), Number(estimate.mixtures)
            reported_cell = None if reported_value is None else Number(reported_value, 2)
            rows.append([condition, label, *counts, estimate.to_cell(2), reported_cell])
            record = {"suite": run.suite_title, "models": run.models, "condition": condition, "name": name}
            records.append(record | {"reported": reported_value, **asdict(estimate)})
        sections.append(rows)
    columns = [
        *build_columns("Condition", "Pool" if part == "a" else "Share", "Trials", "Mixtures"),
        Column("measured", "Wrong speaker", "%", "lower") if part == "a" else Column("measured", "Measured", "%"),
        Column("reported", "Reported", "%"),
    ]
    title = f"Table 2({part}) · {run.suite_title} · {run.models} models"
    return Table(title, columns, sections, [_REPORTED_NOTE] if reported.keys() & labels.keys() else []), records
