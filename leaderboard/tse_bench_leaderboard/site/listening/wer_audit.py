"""The audit of WER: outputs whose errors may be the recogniser's and not the system's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results

from ..boards import SiteBoard
from .speaker_switches import SWITCH_TESTS, SWITCHED, Badge, build_switch_badge
from .transcript_diff import AlignmentChunk, Transcripts, align_transcripts, compute_match_share

MIN_INSERTIONS = 3


class Cause(NamedTuple):
    """A cause of many word errors. If it is `doubtful`, the errors may be the recogniser's."""

    heading: str
    description: str
    doubtful: bool


LOOP = Cause("Loops", "The recogniser repeated one piece again and again.", True)
INSERTIONS = Cause(
    "Added words",
    "No switch of speaker explains these words. The recogniser may have invented them, heard what is left of the "
    "interferer, or missed them in the clean target.",
    True,
)
WRONG_SPEAKER = Cause(
    "Wrong speaker",
    "The system followed the interferer, so even a correct transcript would have the wrong words.",
    False,
)
CONTROL = Cause("Unprocessed mixture", "Both talkers are in the control’s audio, so both may be transcribed.", False)
CAUSES = (LOOP, INSERTIONS, WRONG_SPEAKER, CONTROL)

# The metric `wer` warns of a loop even where `asr-loop` was not measured.
_SUSPECTS_QUERY = f"""
    SELECT run, trial, value, counts, coalesce(warning_kind = 'recogniser-loop', false) AS loops, audio
    FROM scores JOIN outputs USING (run, trial)
    WHERE run IN (SELECT unnest(?)) AND metric = 'wer' AND (
        loops OR counts['insertions'] >= {MIN_INSERTIONS}
        AND counts['insertions'] > counts['substitutions'] + counts['deletions']
    )
    ORDER BY value DESC, trial, run
"""
_OTHER_TRANSCRIPTS_QUERY = """
    SELECT DISTINCT ON (audio, recogniser) audio, judges -> 'recogniser' AS recogniser, panel_name, text
    FROM outputs JOIN transcripts USING (run, trial) JOIN runs USING (run)
    WHERE audio IN (SELECT unnest(?::VARCHAR[])) AND panel != ? AND clip = 'output' AND judge = 'recogniser'
    ORDER BY audio, recogniser, started DESC
"""


@dataclass(frozen=True)
class Suspect:
    """One system's output on one trial. `alignments` pairs each panel's name with its aligned transcript."""

    system: str
    trial: str
    cause: Cause
    wer: float
    counts: Mapping[str, float]
    badge: Badge | None
    target: str | None
    interferer: str | None
    alignments: list[tuple[str, list[AlignmentChunk]]]


@dataclass(frozen=True)
class Audit:
    """The suspects' share of each system's WER, and the suspects by cause, by descending WER."""

    table: Table
    suspects: dict[Cause, list[Suspect]]


def build_audit(board: SiteBoard) -> Audit | None:
    """Find the suspects among the trials that `board` shows. Return None if no run on it has a stored WER."""
    if not (runs := {run.metrics["wer"].run: run for run in board.runs if "wer" in run.metrics}):
        return None
    index_by_id = dict(zip(board.ids, np.flatnonzero(board.mask), strict=True))
    rows = [row for row in board.results.query(_SUSPECTS_QUERY, [list(runs)]) if row["trial"] in index_by_id]
    transcripts = Transcripts(board.results, list(runs.values()), {row["trial"] for row in rows})
    other_transcripts = _read_other_transcripts(board.results, board.run, [row["audio"] for row in rows])
    suspects = []
    for row in rows:
        run, trial = runs[row["run"]], row["trial"]
        switch_values = {
            name: values[index_by_id[trial]]
            for name, (values, _) in board.values[run.run].items()
            if name in SWITCH_TESTS and np.isfinite(values[index_by_id[trial]])
        }
        target, interferer, output = (
            transcripts.get_text(source, trial) for source in ("target", "interferer", run.run)
        )
        texts = [(run.panel_name, output), *other_transcripts.get(row["audio"], [])]
        suspects.append(
            Suspect(
                system=run.label,
                trial=trial,
                cause=_classify_cause(run, row["loops"], switch_values, compute_match_share(interferer, output)),
                wer=row["value"],
                counts=row["counts"],
                badge=build_switch_badge(switch_values),
                target=target,
                interferer=interferer,
                alignments=[(panel, align_transcripts(target, text)) for panel, text in texts],
            )
        )
    by_cause = {cause: [suspect for suspect in suspects if suspect.cause == cause] for cause in CAUSES}
    return Audit(_build_audit_table(board, list(runs.values()), suspects), by_cause)


def _classify_cause(
    run: StoredRun, has_loop: bool, switch_values: Mapping[str, float], interferer_word_share: float
) -> Cause:
    if has_loop:
        return LOOP
    if run.system == "mixture":
        return CONTROL
    # C-sw. is unreliable here: a transcript that is too long is closer to whichever reference is longer.
    acoustic_switches = [value == SWITCHED for name, value in switch_values.items() if name != "c-sw"]
    return (
        WRONG_SPEAKER if interferer_word_share >= 0.5 or (acoustic_switches and all(acoustic_switches)) else INSERTIONS
    )


def _read_other_transcripts(results: Results, run: StoredRun, clips: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    """By audio digest in `clips`, the panel names and transcripts of recognisers other than the run's."""
    transcripts: dict[str, list[tuple[str, str]]] = {}
    for row in results.query(_OTHER_TRANSCRIPTS_QUERY, [clips, run.panel]):
        if row["recogniser"] != run.judges.get("recogniser"):
            transcripts.setdefault(row["audio"], []).append((row["panel_name"], row["text"]))
    return transcripts


def _build_audit_table(board: SiteBoard, runs: Sequence[StoredRun], suspects: Sequence[Suspect]) -> Table:
    counts = Counter((suspect.system, suspect.cause) for suspect in suspects)
    rows: list[list[Cell]] = []
    for run in runs:
        rates = board.values[run.run]["wer"][0][board.mask]
        if trial_count := int(np.isfinite(rates).sum()):
            doubtful = sum(
                suspect.wer for suspect in suspects if suspect.system == run.label and suspect.cause.doubtful
            )
            wer_cells = [Number(float(np.nanmean(rates)), 1), Number(doubtful / trial_count, 1)]
            rows.append([run.label, *wer_cells, *(Number(counts[run.label, cause]) for cause in CAUSES)])
    columns = [*build_columns("System"), Column("wer", "WER", "%", "lower"), Column("doubtful", "In doubt", "points")]
    columns += [
        Column(column.name, column.label, "trials") for column in build_columns(*(cause.heading for cause in CAUSES))
    ]
    legend = "The counts are of suspects only. In doubt: how much of the WER comes from loops and added words."
    wer_notes = collect_notes(board.results, runs, board.trials, board.mask, ["wer"])
    return Table(f"Audit of WER · {board.title}", columns, [rows], [*wer_notes, legend])
