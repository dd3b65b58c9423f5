"""The outputs of a system that ran elsewhere, as files or arrays, turned into trial records."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._datasets.sources import ReadResult, SourceReader
from .._datasets.suites import LoadedTrial
from ..contracts.suites import Source, Trial
from ..errors import InputError, format_count, format_list
from ..io.arrays import as_source
from ..io.output_files import match_outputs, match_separated
from .call_results import StoredCandidate
from .inference import TrialRecord

log = logging.getLogger("tse_bench")

Outputs = str | os.PathLike[str] | Mapping[str, Any]
ExternalAudio = Callable[[LoadedTrial], TrialRecord]
"""Returns each trial's record, with an output that was made earlier or elsewhere."""


def find_outputs(
    outputs: Outputs, trials: Sequence[Trial], excluded_trials: Sequence[Trial], pattern: str | None, separated: bool
) -> dict[str, list[Source]]:
    """By trial id: its output, or with `separated` its mixture's outputs. The list is empty where they are missing."""
    if not isinstance(outputs, Mapping):
        if separated:
            return match_separated(Path(outputs), trials, pattern, excluded_trials)
        files = match_outputs(Path(outputs), trials, pattern, excluded_trials)
        return {trial_id: [file] if file else [] for trial_id, file in files.items()}
    if pattern:
        raise InputError("A pattern is for files. Arrays are matched by their trial's id.")
    if unknown_ids := sorted(map(str, outputs.keys() - {trial.id for trial in (*trials, *excluded_trials)})):
        if len(unknown_ids) == len(outputs):
            raise InputError(f"No output has the id of a trial of this suite, such as '{trials[0].id}'.")
        heading = f"Ignoring {format_count(len(unknown_ids), 'output')} that the suite does not list:"
        log.warning(format_list(heading, unknown_ids, 20))
    sources: dict[str, list[Source]] = {trial.id: [] for trial in trials}
    for trial_id in sources.keys() & outputs.keys():
        sources[trial_id] = list(map(as_source, outputs[trial_id] if separated else [outputs[trial_id]]))
    return sources


@dataclass(frozen=True)
class ExternalOutputs:
    """An `ExternalAudio` for outputs that have been checked and stored. A separator's become candidates."""

    read_results: dict[str, list[ReadResult]]
    error_messages: dict[str, str]
    separated: bool

    def __call__(self, trial: LoadedTrial) -> TrialRecord:
        read_results = self.read_results[trial.id]
        notes = tuple(dict.fromkeys(note for result in read_results for note in result.notes))
        record = TrialRecord(trial, trial.error_message or self.error_messages.get(trial.id), notes=notes)
        for number, (clip, rate, *_) in enumerate(read_results, 1):
            if clip and rate and self.separated:
                details = {"rate": rate, "tokens": [], "choices": {}}
                record.candidates.append(StoredCandidate(f"s{number}", clip, details))
            elif clip and rate:
                record.clip, record.rate = clip, rate
        return record


def read_outputs(
    outputs: Mapping[str, list[Source]], reader: SourceReader, name: str, separated: bool
) -> ExternalOutputs:
    """Check and store what `find_outputs` found for the system `name`, and list the trials that will fail."""
    sources = list(dict.fromkeys(source for items in outputs.values() for source in items))
    result_by_source = dict(zip(sources, reader.read_sources(sources, f"the outputs of '{name}'"), strict=True))
    read_results = {trial_id: [result_by_source[source] for source in items] for trial_id, items in outputs.items()}
    error_messages = {
        trial_id: "; ".join(str(result.error_message) for result in items if result.error_message)
        or "its output is missing"
        for trial_id, items in read_results.items()
        if not items or any(result.error_message for result in items)
    }
    if error_messages:
        lines = [f"{trial_id}: {message}" for trial_id, message in error_messages.items()]
        log.warning(format_list(f"{len(error_messages):,} of {format_count(len(outputs), 'trial')} will fail:", lines))
    return ExternalOutputs(read_results, error_messages, separated)
