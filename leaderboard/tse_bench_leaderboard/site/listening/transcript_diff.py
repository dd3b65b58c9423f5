"""Stored transcripts and their word alignment."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

import jiwer

from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.utils.text import normalise_text


class AlignmentChunk(NamedTuple):
    """Consecutive words with one edit operation. `reference` equals `hypothesis` if they match."""

    reference: str
    hypothesis: str


class Transcripts:
    """The recogniser's transcripts of `trials`, for `runs` that share a panel."""

    def __init__(self, results: Results, runs: Sequence[StoredRun], trials: Collection[str]) -> None:
        # A row of a board may take its metrics from several stored runs.
        row_run_by_source = {metric.run: run.run for run in runs for metric in run.metrics.values()}
        with results.open_connection() as connection:
            records = connection.execute(
                "SELECT DISTINCT if(clip = 'output', run, clip), trial, text FROM transcripts "
                "WHERE judge = 'recogniser' AND run IN (SELECT unnest(?::VARCHAR[])) "
                "AND trial IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]'))) ORDER BY ALL",
                [list(row_run_by_source), json.dumps(list(trials))],
            ).fetchall()
        self._texts = {(row_run_by_source.get(source, source), trial): text for source, trial, text in records}

    def get_text(self, source: str, trial: str) -> str | None:
        """Return the transcript for `trial` of `source`: a run's id for its output, or `target` or `interferer`."""
        return self._texts.get((source, trial))


def align_transcripts(reference: str | None, hypothesis: str | None) -> list[AlignmentChunk]:
    """Align `hypothesis` with `reference` as the word error rate does. With no reference, no word is marked."""
    if hypothesis is None:
        return []
    reference_words, hypothesis_words = normalise_text(reference or "").split(), normalise_text(hypothesis).split()
    if not reference_words:
        return [AlignmentChunk(" ".join(hypothesis_words), " ".join(hypothesis_words))]
    [chunks] = jiwer.process_words(" ".join(reference_words), " ".join(hypothesis_words)).alignments
    return [
        AlignmentChunk(
            " ".join(reference_words[chunk.ref_start_idx : chunk.ref_end_idx]),
            " ".join(hypothesis_words[chunk.hyp_start_idx : chunk.hyp_end_idx]),
        )
        for chunk in chunks
    ]


def compute_match_share(reference: str | None, hypothesis: str | None) -> float:
    """Return the share of the words of `hypothesis` that match `reference` in their alignment."""
    chunks = align_transcripts(reference, hypothesis) if normalise_text(reference or "") else []
    match_count = sum(len(chunk.hypothesis.split()) for chunk in chunks if chunk.reference == chunk.hypothesis)
    return match_count / sum(len(chunk.hypothesis.split()) for chunk in chunks) if match_count else 0
