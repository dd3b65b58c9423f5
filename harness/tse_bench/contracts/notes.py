"""Notes on results as typed values, with their text and their JSON form."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..errors import format_count

_MAX_NOTES_PER_KIND = 5  # for one system; further notes are only counted
_MIN_SYSTEMS_TO_MERGE = 3  # a note that this many systems share is printed once


@dataclass(frozen=True)
class Note:
    """A fact that qualifies some results. Programs select notes by their fields, and never parse `message`."""

    kind: str
    """An identifier such as `lag`, `clipping` or `undefined`."""
    message: str
    """The fact, without the system, the metrics and the trial count."""
    system: str | None = None
    """The label of the system that it concerns. None means all systems."""
    metrics: tuple[str, ...] = ()
    """The names of the metrics that it concerns. Empty means all metrics."""
    trial_count: int | None = None

    def __str__(self) -> str:
        return format_notes([self])[0]


class NoteWarning(UserWarning):
    """How `measure` reports a note."""

    @property
    def note(self) -> Note:
        return self.args[0]


SILENCE_NOTE = Note("silence", "the output is silent or too short to judge, and scored as worst")
LENGTH_NOTE = Note("length", "the output is more than 0.1 s longer or shorter than the mixture")


def select_notes(notes: Iterable[Note | str], metrics: Collection[str]) -> list[Note | str]:
    """Return the `notes` that concern one of `metrics`, each restricted to those metrics."""
    selected = []
    for note in notes:
        if isinstance(note, str) or not note.metrics:
            selected.append(note)
        elif names := tuple(name for name in note.metrics if name in metrics):
            selected.append(replace(note, metrics=names))
    return selected


def serialize_notes(notes: Iterable[Note | str]) -> list[dict[str, Any]]:
    """Return the distinct `notes` for JSON. A plain string has the kind `remark`."""
    return [asdict(Note("remark", str(note)) if isinstance(note, str) else note) for note in dict.fromkeys(notes)]


def format_notes(notes: Iterable[Note | str]) -> list[str]:
    """Return `notes` as sentences: one for each system, one for each widely shared note, and then the others."""
    system_notes, general_lines = [], []
    for note in dict.fromkeys(notes):
        if isinstance(note, str):
            general_lines.append(note)
        elif note.system:
            system_notes.append(note)
        else:
            general_lines.append(f"{_format_clause(note)}." if note.trial_count else f"{note.message.rstrip('.')}.")

    groups: dict[Note, list[Note]] = defaultdict(list)
    kind_counts: Counter[tuple[str | None, str]] = Counter()
    for note in system_notes:
        kind_counts[note.system, note.kind] += 1
        if kind_counts[note.system, note.kind] <= _MAX_NOTES_PER_KIND:
            groups[replace(note, system=None, trial_count=None)].append(note)
    clauses, shared_lines = defaultdict(list), []
    for shared_note, members in groups.items():
        if len(members) >= _MIN_SYSTEMS_TO_MERGE:
            labels = (
                _format_clause(Note(note.kind, str(note.system), trial_count=note.trial_count)) for note in members
            )
            shared_lines.append(f"{', '.join(labels)}: {_format_clause(shared_note)}.")
        else:
            for note in members:
                clauses[note.system].append(_format_clause(note))
    for (system, kind), count in kind_counts.items():
        if count > _MAX_NOTES_PER_KIND:
            clauses[system].append(f"{format_count(count - _MAX_NOTES_PER_KIND, 'more note')} of the kind '{kind}'")
    return [*(f"{system}: {'; '.join(texts)}." for system, texts in clauses.items()), *shared_lines, *general_lines]


def _format_clause(note: Note) -> str:
    trial_count = format_count(note.trial_count, "trial") if note.trial_count else ""
    scope = "; ".join(filter(None, [trial_count, ", ".join(note.metrics)]))
    return note.message.rstrip(".") + (f" ({scope})" if scope else "")
