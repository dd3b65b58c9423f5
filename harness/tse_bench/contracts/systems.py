"""The parts that a system is made of.

    mixture → enhancer → extractors or a separator → candidates → selector → enhancer → generator → output
    enrollment → views ↗                                                       grounding ↗

Only an extractor or a separator is required. A part inherits from nothing: it is any object with the right method.

Audio is a mono float32 NumPy array at 16 kHz, unless the part was registered with another `rate`. Each part gets its
own copy, and none is ever given a reference. An exception, or audio that is not finite, fails that trial alone.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..audio.samples import RATE, Audio
from .cues import Cue

Choices = Mapping[str, str | float | bool | None]
"""What a part decided for one trial, such as `{"strength": 0.5}`. It is stored with the trial."""
ExtractorInput = tuple[Audio, Audio | None, Mapping[str, Cue]]
"""A mixture, its enrollment if it has one, and its cues."""
Tokens = NDArray[np.int64]
"""Speech tokens: one index into a codec's vocabulary for every 40 ms."""


class _UnstatedRate(int):
    """The default of `Output.rate`. It equals 16,000, but has its own type so that the harness can detect it."""


UNSTATED_RATE = _UnstatedRate(RATE)


@dataclass(frozen=True)
class Candidate:
    """One of several estimates of the target's speech, with the score by which it was selected or rejected."""

    audio: Audio
    score: float


@dataclass(frozen=True)
class Output:
    """A system's audio, with details to store. A part that makes audio may return this in place of bare samples."""

    audio: Audio
    rate: int = UNSTATED_RATE
    """The sample rate of `audio`. By default it is that of the part's input."""
    choices: Choices = field(default_factory=dict)
    tokens: Sequence[int] = ()
    """The speech tokens from which a generator made `audio`."""
    candidates: Mapping[str, Candidate] = field(default_factory=dict)
    """For an extractor that chose among estimates of its own: all of them, by name. Its recipe may have no selector."""


@runtime_checkable
class Extractor(Protocol):
    """Estimates the speech of the enrolled speaker. See also `BatchExtractor` and `WholeSuiteExtractor`."""

    def extract(self, mixture: Audio, enrollment: Audio, /) -> ArrayLike | Output:
        """Return what the speaker of `enrollment` says in `mixture`, with the length of `mixture`."""


class CuedExtractor(Protocol):
    """An extractor that gets its `cues` as keyword arguments. Its `enrollment` is None where the trial has none."""

    @property
    def extract(self) -> Callable[..., ArrayLike | Output]: ...


@runtime_checkable
class BatchExtractor(Protocol):
    """An extractor that takes several trials at once: up to 8, or up to its `batch_size` (see `HasBatchSize`).

    A result must not depend on the rest of its batch, so mask any padding. A batch that raises is halved until the
    failing trial is isolated, which also recovers from GPU out-of-memory errors.
    """

    def extract_batch(self, mixtures: list[Audio], enrollments: list[Audio], /) -> Iterable[ArrayLike | Output]:
        """Return one estimate for each pair of `mixtures` and `enrollments`, whose lengths differ."""


@runtime_checkable
class WholeSuiteExtractor(Protocol):
    """An extractor that gets all trials in one call, which suits one that is slow to start, such as another program.

    Register it with `whole_suite=True`. If its calls include loading a model, set the attribute
    `loads_in_every_call = True`, so that it gets no real-time factor.
    """

    def extract_all(self, pairs: Iterable[tuple[Audio, Audio]], /) -> Iterable[ArrayLike | Output | Exception]:
        """For each mixture and enrollment in `pairs`, yield an estimate, or an exception to fail that trial."""


@runtime_checkable
class HasBatchSize(Protocol):
    """A judge, or a part with a `..._batch` method, with a batch size other than 8."""

    @property
    def batch_size(self) -> int:
        """The maximum number of inputs in one call."""


@runtime_checkable
class Separator(Protocol):
    """Splits a mixture into its talkers, without knowing which one is the target."""

    def separate(self, mixture: Audio, /) -> Iterable[ArrayLike | Output]:
        """Return one waveform for each talker in `mixture`, in any order. An array (talkers, samples) is accepted."""


@runtime_checkable
class BatchSeparator(Protocol):
    """A separator that takes several mixtures at once, by the rules of `BatchExtractor`."""

    def separate_batch(self, mixtures: list[Audio], /) -> Iterable[Iterable[ArrayLike | Output]]:
        """Return the talkers of each of `mixtures`."""


@runtime_checkable
class Enhancer(Protocol):
    """Removes noise or reverberation: from the mixture before extraction, or from the estimate after it."""

    def enhance(self, audio: Audio, /) -> ArrayLike | Output:
        """Return a cleaner `audio` that is aligned with it sample by sample, so that SI-SDR still applies."""


@runtime_checkable
class BatchEnhancer(Protocol):
    """An enhancer that takes several clips at once, by the rules of `BatchExtractor`."""

    def enhance_batch(self, clips: list[Audio], /) -> Iterable[ArrayLike | Output]:
        """Return a cleaner version of each of `clips`."""


@runtime_checkable
class View(Protocol):
    """Chooses the part of the enrollment that an extractor receives. Different views give different candidates."""

    def cut(self, enrollment: Audio, /) -> ArrayLike:
        """Return the audio that the extractor gets in place of `enrollment`."""


@runtime_checkable
class Selector(Protocol):
    """Chooses among the candidates that extractors or a separator made."""

    def score(self, candidates: list[Audio], mixture: Audio, enrollment: Audio, /) -> ArrayLike:
        """Return a finite number for each of `candidates`, which were made from `mixture` and `enrollment`.

        The highest score wins; ties go to the earlier candidate.
        """


@runtime_checkable
class BatchSelector(Protocol):
    """A selector that takes several trials at once, by the rules of `BatchExtractor`."""

    def score_batch(
        self, candidates: list[list[Audio]], mixtures: list[Audio], enrollments: list[Audio], /
    ) -> Iterable[ArrayLike]:
        """Return the scores of each trial's candidates.

        `candidates`, `mixtures` and `enrollments` hold each trial's arguments for `Selector.score`.
        """


@runtime_checkable
class Guide(Protocol):
    """Steers the decoding of one utterance. See also `RevisingGuide` and `GuideWithChoices`."""

    def bias(self, step: int, /) -> ArrayLike:
        """Return what to add to the logits of token number `step`: one value for each entry of the vocabulary."""


@runtime_checkable
class RevisingGuide(Guide, Protocol):
    """A guide that may change tokens after the utterance has been decoded."""

    def revise(self, tokens: Tokens, logits: NDArray[np.float32], /) -> ArrayLike:
        """Return one token to use for each of `tokens`. `logits[step]` are the language model's, without the bias."""


@runtime_checkable
class GuideWithChoices(Guide, Protocol):
    """A guide that reports what it decided."""

    @property
    def choices(self) -> Choices:
        """What to store with the trial. It is read after decoding."""


@runtime_checkable
class Grounding(Protocol):
    """Keeps a generator close to the extracted speech, so that it invents no words and follows no other speaker."""

    def prepare(self, mixture: Audio, evidence: Audio, tokens: Tokens, digits: Tokens, /) -> Guide:
        """Return the guide for one utterance.

        Args:
            mixture: The system's input.
            evidence: The estimate of the target's speech that the earlier stages made.
            tokens: The speech tokens of `evidence`.
            digits: The codec's vocabulary. `digits[v]` are the eight ternary digits of token `v`, and tokens with
                similar digits sound alike.
        """


@runtime_checkable
class Generator(Protocol):
    """Synthesises the target's speech anew. Waveform metrics, such as SI-SDR, then do not apply."""

    def generate(
        self, mixture: Audio, enrollment: Audio, evidence: Audio, grounding: Grounding | None, /
    ) -> ArrayLike | Output:
        """Return new audio of what the target says.

        Args:
            mixture: The system's input.
            enrollment: Another recording of the target speaker.
            evidence: The estimate of the target's speech that the earlier stages made.
            grounding: The recipe's grounding, if it has one. Ask it for a `Guide`, and decode with that.
        """


@runtime_checkable
class BatchGenerator(Protocol):
    """A generator that takes several trials at once, by the rules of `BatchExtractor`."""

    def generate_batch(
        self,
        mixtures: list[Audio],
        enrollments: list[Audio],
        evidence: list[Audio],
        groundings: list[Grounding | None],
        /,
    ) -> Iterable[ArrayLike | Output]:
        """Return new audio for each trial.

        `mixtures`, `enrollments`, `evidence` and `groundings` hold each trial's arguments for `Generator.generate`.
        """
