"""Suites, their trials, and where the trials' audio comes from."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ..audio.samples import Audio, Recording
from ..errors import InputError
from ..utils.text import normalise_language_code
from .cues import Cues
from .options import Validated

Source = Path | Callable[[], Audio | Recording]
"""An audio file, or a function that returns 16 kHz samples or a `Recording` at any rate. Trials may share one."""


@dataclass(frozen=True)
class LazyAudio:
    """A `Source` that is computed as `function(*arguments)`, and that later commands need not compute again.

    `function` must be defined at module level, and depend only on its arguments. Those may be text, numbers,
    None, the `Path` of each file that it reads, other `LazyAudio`s, and tuples of these. The harness reuses the
    audio until one of those files, or the source of the function's package, changes.
    """

    function: Callable[..., Audio | Recording]
    arguments: tuple[Hashable, ...]

    def __call__(self) -> Audio | Recording:
        return self.function(*self.arguments)


class Trial(Validated):
    """One target speaker to be extracted from one mixture."""

    id: str = Field(min_length=1)
    mixture: Source
    enrollment: Source | None = None
    """Another recording of the target speaker, which tells the system whom to extract. It is optional with `cues`."""
    cues: Cues = {}
    """Numbers, texts and the `Path`s of files that identify the target, by name. Numbers and texts are also tags."""
    target: Source | None = None
    """The target's clean speech, as it sounds in the mixture."""
    interferer: Source | None = None
    """The other talker's clean speech."""
    other_interferers: tuple[Source, ...] = ()
    """The clean speech of any further talkers. These clips are called `interferer2`, `interferer3` and so on."""
    target_absent: bool = False
    """The enrolled speaker does not speak in the mixture, so the right output is silence."""
    text: str | None = None
    """What the target says."""
    language: Annotated[str, AfterValidator(normalise_language_code)] | None = None
    """The language that is spoken, as a code such as `de` or `zh`. None means English."""
    group: str | None = None
    """Trials of one group count as one observation in intervals and tests. By default a group is a mixture."""
    expected_durations: dict[str, float] = {}
    """Durations in seconds by clip name, as a list states them. A clip of another duration gets a note."""
    tags: dict[str, str] = {}
    """Labels for `--by` and `--where`."""

    @model_validator(mode="after")
    def _require_enrollment_or_cue(self) -> Self:
        if self.enrollment is None and not self.cues:
            raise InputError(f"The trial '{self.id}' has no enrollment and no cue; expected at least one.")
        return self

    @property
    def sources(self) -> dict[str, Source]:
        """The trial's audio by the name of each clip, without the clips that it lacks."""
        sources = {name: getattr(self, name) for name in ("mixture", "enrollment", "target", "interferer")}
        sources |= {f"interferer{number}": source for number, source in enumerate(self.other_interferers, 2)}
        return {name: source for name, source in sources.items() if source is not None}


class Suite(Validated):
    """A named list of trials."""

    name: str
    trials: Sequence[Trial]
    split: str | None = None
    variant: str | None = None
    """How it differs from the standard suite of that name, such as "8 kHz". The title shows it."""
    note: str = ""
    """Printed under each of its tables."""
    fingerprint: str | None = None
    """The expected hash of the trials' ids, texts and audio. On a mismatch, the title says "altered audio"."""
    metrics: tuple[str, ...] = ()
    """What to measure when the user names no metric, in place of the registered defaults. The first one ranks."""
    resynthesis_metrics: tuple[str, ...] = ()
    """Measured besides `metrics` if a system's audio is resynthesised, since waveform metrics then do not apply."""

    @property
    def title(self) -> str:
        """The name, the split and the variant, as tables show them."""
        return " ".join(filter(None, [self.name, self.split, self.variant and f"({self.variant})"]))
