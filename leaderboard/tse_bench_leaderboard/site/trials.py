"""The data of the trial table, stored as scripts, since a page with a `file:` URL cannot fetch JSON.

A board has an index of its trials, a file of values for each metric, and files with the details of a few hundred
trials each. `static/trial-data.js` loads each when it is first needed.
"""

import json
from typing import Any

import numpy as np

from tse_bench.contracts.notes import format_notes
from tse_bench.reports.boards import Row

from .boards import SiteBoard
from .listening.transcript_diff import Transcripts
from .media import Media
from .quality import describe_wer, get_wer_metric, needs_wer
from .tags import is_descriptive_tag

TRIALS_PER_FILE = 250


def store_trial_data(board: SiteBoard, media: Media) -> dict[str, Any]:
    """Store the data of `board` in `media`, and return its labels and URLs."""

    def store_json(data: object) -> str:
        # JavaScript reads the NaN that stands for a missing value.
        return media.add(f"document.currentScript.data = {json.dumps(data, separators=(',', ':'))};".encode(), "js")

    transcripts = Transcripts(board.results, board.runs, board.ids)
    index = {
        "ids": board.ids,
        "tags": [
            {"name": tag, "values": column[board.mask].tolist(), "listed": is_descriptive_tag(tag)}
            for tag, column in board.trials.tags.items()
        ],
        "words": [transcripts.get_text("target", trial) for trial in board.ids],
    }
    details = _read_trial_details(board, transcripts)
    return {
        "id": board.id,
        "title": board.title,
        "suite": board.run.suite[:8],
        "panel": board.run.panel[:8],
        "notes": format_notes(board.board.notes),
        "systems": [run.label for run in board.runs],
        "metrics": [
            {"name": name, "label": metric.label, "unit": metric.unit, "better": metric.direction}
            | {"digits": 0 if metric.is_rate else metric.digits}
            | {"file": store_json([_build_column(board, row, name) for row in board.rows])}
            for name, metric in ((name, board.board.metrics[name]) for name in board.metrics)
        ],
        "index": store_json(index),
        "trialsPerFile": TRIALS_PER_FILE,
        "details": [
            store_json(details[start : start + TRIALS_PER_FILE]) for start in range(0, len(details), TRIALS_PER_FILE)
        ],
    }


def _build_column(board: SiteBoard, row: Row, name: str) -> dict[str, Any]:
    """Return the rounded `values` of `row` on each trial if the metric `name` applies, and any `captions` for them."""
    if name not in row.metrics or not row.metrics[name].meaningful:
        return {}
    run, metric = board.get_run(row.run), board.board.metrics[name]
    values = np.round(board.values[run.run][name][0][board.mask], metric.digits)
    if not needs_wer(run, metric):
        return {"values": values.tolist()}
    if not (wer_metric := get_wer_metric(run)):
        return {}
    wers = board.values[run.run][wer_metric.metric][0][board.mask]
    return {
        "values": np.where(np.isnan(wers), np.nan, values).tolist(),
        "captions": [describe_wer(wer_metric, wer) for wer in wers.tolist()],
    }


def _read_trial_details(board: SiteBoard, transcripts: Transcripts) -> list[dict[str, Any]]:
    """For each trial, the interferer's transcript, and each system's transcript, choices and failure."""
    with board.results.open_connection() as connection:
        rows = connection.execute(
            "SELECT run, trial, choices, failure FROM outputs "
            "WHERE run IN (SELECT unnest(?)) AND (failure IS NOT NULL OR choices != '{}')",
            [[run.run for run in board.runs]],
        ).fetchall()
    output_fields = {(run, trial): (choices, failure) for run, trial, choices, failure in rows}
    return [
        {
            "interferer": transcripts.get_text("interferer", trial),
            "outputs": [
                [transcripts.get_text(run.run, trial), *output_fields.get((run.run, trial), ())] for run in board.runs
            ],
        }
        for trial in board.ids
    ]
