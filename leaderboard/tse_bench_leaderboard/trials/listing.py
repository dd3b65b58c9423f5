"""The table of selected trials: their values, tags, choices and transcripts."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tse_bench import Report
from tse_bench.contracts.notes import Note, serialize_notes
from tse_bench.contracts.tables import Cell, Column, Number, Table
from tse_bench.errors import format_count
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredMetric, StoredRun
from tse_bench.results.queries import Results

from ..analysis.run_matching import describe_incomplete
from .selection import TrialSelection

type Record = dict[str, Any]

_TRANSCRIPT_LABELS = {"target": "Target says", "interferer": "Interferer says", "output": "Output says"}
_IS_SELECTED = "trial IN (SELECT unnest(?::JSON::VARCHAR[]))"  # DuckDB binds one string faster than a list


def build_trials_report(results: Results, selections: Sequence[TrialSelection], metrics: Sequence[str] = ()) -> Report:
    """Return a table for each of `selections`, with details from `results`. `metrics` limits the columns."""
    tables, records = [], []
    with results.open_connection():
        for selection in selections:
            stored_metrics = {
                name: metric for run in selection.matched_runs.runs for name, metric in run.metrics.items()
            }
            visible_metrics = {
                name: stored_metrics[name] for name in [*selection.key_metrics, *(metrics or stored_metrics)]
            }
            records_by_run = [
                _build_records(results, selection, index, visible_metrics)
                for index in range(len(selection.matched_runs.runs))
            ]
            records_by_trial = list(zip(*records_by_run, strict=True))
            table = _build_table(selection, records_by_trial, visible_metrics, [*selection.key_metrics, *metrics])
            mask = np.isin(np.arange(len(selection.matched_runs.trials.ids)), selection.indices)
            data_notes = collect_notes(
                results, selection.matched_runs.runs, selection.matched_runs.trials, mask, visible_metrics
            )
            tables.append(replace(table, notes=[*data_notes, *table.notes]))
            records += [record for trial_records in records_by_trial for record in trial_records]
    notes = serialize_notes(note for table in tables for note in table.notes)
    return Report(tables, {"trials": records, "notes": notes})


def _build_records(
    results: Results, selection: TrialSelection, run_index: int, metrics: dict[str, StoredMetric]
) -> list[Record]:
    """Return a JSON record of each selected trial, for the matched run at `run_index`."""
    run, trials, ids_json = (
        selection.matched_runs.runs[run_index],
        selection.matched_runs.trials,
        json.dumps(selection.ids),
    )
    rows = results.query(
        f"SELECT trial, failure, choices FROM outputs WHERE run = ? AND {_IS_SELECTED}", [run.run, ids_json]
    )
    outputs = {row["trial"]: row for row in rows}
    rows = results.query(
        f"SELECT trial, text FROM trials WHERE suite = ? AND text <> '' AND {_IS_SELECTED}", [run.suite, ids_json]
    )
    texts, transcripts = {row["trial"]: row["text"] for row in rows}, _read_transcripts(results, run, ids_json)
    values = {
        name: metric_values.tolist()
        for name, (metric_values, _) in selection.values[run_index].items()
        if name in metrics
    }
    missing_output = {"failure": "not run", "choices": {}}
    return [
        {
            "suite": selection.matched_runs.smallest_run.suite_title,
            "system": run.label,
            "run": run.run,
            "trial": trial,
            "values": {
                name: None if math.isnan(metric_values[trial_index]) else metric_values[trial_index]
                for name, metric_values in values.items()
            },
            "tags": {
                name: tag_values[trial_index] for name, tag_values in trials.tags.items() if tag_values[trial_index]
            },
            "choices": outputs.get(trial, missing_output)["choices"],
            "text": texts.get(trial),
            "transcripts": transcripts.get(trial, {}),
            "failure": outputs.get(trial, missing_output)["failure"],
        }
        for trial, trial_index in zip(selection.ids, selection.indices, strict=True)
    ]


def _read_transcripts(results: Results, run: StoredRun, ids_json: str) -> dict[str, dict[str, str]]:
    """Return the transcripts by trial and clip. They are stored with the run that measured a metric needing them."""
    transcripts: dict[str, dict[str, str]] = {}
    for row in results.query(
        f"SELECT trial, clip, text FROM transcripts WHERE run IN ? AND judge = 'recogniser' AND {_IS_SELECTED}",
        [sorted({run.run, *(metric.run for metric in run.metrics.values())}), ids_json],
    ):
        transcripts.setdefault(row["trial"], {})[row["clip"]] = row["text"]
    return transcripts


def _build_table(
    selection: TrialSelection,
    records_by_trial: Sequence[Sequence[Record]],
    metrics: dict[str, StoredMetric],
    required_metrics: Sequence[str],
) -> Table:
    matched_runs, records = (
        selection.matched_runs,
        [record for trial_records in records_by_trial for record in trial_records],
    )
    tags, choices = (
        list(dict.fromkeys(name for record in records for name in record[key])) for key in ("tags", "choices")
    )
    clips = [clip for clip in _TRANSCRIPT_LABELS if any(clip in record["transcripts"] for record in records)]
    text_keys = [key for key in ("text", "failure") if any(record[key] for record in records)]
    columns = [
        *(Column("trial", "Trial", optional=True), Column("system", "System", optional=True)),
        *(replace(metric.column, optional=name not in required_metrics) for name, metric in metrics.items()),
        *(Column(f"tag:{name}", name, block="Tags", beneath=True) for name in tags),
        *(Column(f"choice_{name}", name, block="Choices", beneath=True) for name in choices),
        *(Column(key, key.capitalize(), beneath=True) for key in text_keys),
        *(Column(f"{clip}_transcript", _TRANSCRIPT_LABELS[clip], beneath=True) for clip in clips),
    ]

    digits = {name: 0 if metric.is_rate else metric.digits for name, metric in metrics.items()}  # 0 or 100

    def build_row(record: Record) -> list[Cell]:
        values = record["values"]
        return [
            *(record["trial"], record["system"]),
            *(None if values.get(name) is None else Number(values[name], count) for name, count in digits.items()),
            *map(record["tags"].get, tags),
            *(_build_choice_cell(record["choices"].get(name)) for name in choices),
            *map(record.get, text_keys),
            *map(record["transcripts"].get, clips),
        ]

    mixture_count = format_count(len(set(matched_runs.trials.groups[selection.indices].tolist())), "mixture")
    hint = Note("hint", "To hear them, run `tse-bench listen -o DIR` with these options.")
    notes: list[Note | str] = [f"They come from {mixture_count}.", hint] if records else []
    notes += [*matched_runs.notes, *filter(None, map(describe_incomplete, matched_runs.runs))]
    smallest_run = matched_runs.smallest_run
    title = f"{selection.description} · {smallest_run.suite_title} · {smallest_run.panel_name} judges"
    return Table(
        title, columns, [[build_row(record) for record in trial_records] for trial_records in records_by_trial], notes
    )


def _build_choice_cell(value: object) -> Cell:
    if isinstance(value, float):
        return Number(value, 3)
    return None if value is None else str(value)
