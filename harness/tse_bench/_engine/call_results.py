"""Validating what a part returned, and converting it to the form that is cached."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._cache.file_cache import Cache, Clip
from .._config.parts import Part
from .._datasets.channels import Channels
from .._datasets.cues import LoadedCues
from ..audio.samples import NARROW_RATE, RATE, check_samples
from ..contracts.scoring import Measurement
from ..contracts.systems import UNSTATED_RATE, Output
from ..errors import InputError

Call = tuple[Clip | list[Clip] | Channels | Part | LoadedCues | None, ...]
"""The arguments of one call of a part, with audio as references to the cache. Cues are the last."""

_MAX_TALKERS = 20


@dataclass(slots=True)
class StoredCandidate:
    """A candidate or a separated talker whose audio is in the cache. Plugins see it as a `Candidate`."""

    name: str
    clip: Clip
    details: dict[str, Any]  # its rate, choices and tokens
    score: float = 0.0
    measurements: dict[str, Measurement | None] = field(default_factory=dict)


@dataclass(frozen=True)
class CallResult:
    """The result of one call, or its failure message."""

    clip: Clip | None = None
    value: Any = None  # a judge's output, a selector's scores, or the rate, choices and tokens of `clip`
    candidates: tuple[StoredCandidate, ...] = ()
    seconds: float = 0.0
    hardware: str = ""
    failure: str | None = None

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            clip=record["clip"] and Clip(*record["clip"]),
            value=record["value"],
            candidates=tuple(
                StoredCandidate(name, Clip(*clip), details, score)
                for name, clip, details, score in record["candidates"]
            ),
            seconds=record["seconds"],
            hardware=record["hardware"],
        )

    def to_record(self) -> dict[str, Any]:
        rows = [[candidate.name, candidate.clip, candidate.details, candidate.score] for candidate in self.candidates]
        return vars(self) | {"candidates": rows}

    def copy_candidates(self) -> list[StoredCandidate]:
        """Copies that a trial may modify, since equal calls share one result."""
        return [replace(candidate, measurements={}) for candidate in self.candidates]

    @property
    def clips(self) -> list[Clip]:
        return [*filter(None, [self.clip]), *(candidate.clip for candidate in self.candidates)]


def convert_return_value(cache: Cache, part: Part, call: Call, return_value: Any) -> CallResult:
    """Validate what `part` returned for `call`, and store its audio. Raises `InputError` if it is invalid."""
    kind = part.registration.kind
    if kind == "judge":
        return CallResult(value=convert_to_json(return_value, "its verdict"))
    if kind == "selector":
        scores = np.asarray(return_value, dtype=float)
        candidate_count = len(call[0]) if isinstance(call[0], list) else 0
        if scores.shape != (candidate_count,):
            raise InputError(f"score() returned shape {scores.shape}; expected ({candidate_count},)")
        return CallResult(value=convert_to_json(scores, "a score"))

    candidates = []
    if kind == "separator":
        for number, talker in enumerate(_split_talkers(return_value), 1):
            candidates.append(StoredCandidate(f"s{number}", *_store_output(cache, part, call, talker)))
        return CallResult(candidates=tuple(candidates))

    clip, details = _store_output(cache, part, call, return_value)
    if isinstance(return_value, Output) and return_value.candidates:
        if kind != "extractor":
            raise InputError("only an extractor may return `Output.candidates`")
        for name, candidate in return_value.candidates.items():
            stored_output = _store_output(cache, part, call, Output(candidate.audio, return_value.rate))
            score = convert_to_json(float(candidate.score), "a candidate's score")
            candidates.append(StoredCandidate(str(name), *stored_output, score=score))
    return CallResult(clip, details, tuple(candidates))


def convert_to_json(value: Any, description: str) -> Any:
    """`value` as the cache returns it, with arrays as lists. `description` names it in the error message."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda item: item.tolist()))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{description} is not finite, or is not made of text and numbers") from error


def _split_talkers(return_value: Any) -> list[Any]:
    talkers = list(return_value) if isinstance(return_value, Iterable) else []
    has_only_waveforms = all(isinstance(talker, Output) or np.ndim(talker) for talker in talkers)
    if not 1 <= len(talkers) <= _MAX_TALKERS or not has_only_waveforms:
        raise InputError(f"it must return a list of 1 to {_MAX_TALKERS} waveforms, or an array (talkers, samples)")
    return talkers


def _store_output(cache: Cache, part: Part, call: Call, return_value: Any) -> tuple[Clip, dict[str, Any]]:
    output = return_value if isinstance(return_value, Output) else Output(return_value)
    rate = part.rate if output.rate is UNSTATED_RATE else output.rate
    if not isinstance(rate, int | np.integer) or rate <= 0:
        raise InputError(f"its output has the rate {rate!r}; expected a positive integer in Hz")
    shape = list(getattr(output.audio, "shape", ()))
    is_mono_extractor = part.registration.kind == "extractor" and not part.has_all_channels
    if is_mono_extractor and len(shape) == 2 and 1 < shape[0] <= _MAX_TALKERS < shape[1]:
        raise InputError(
            f"its output must be one channel, but has the shape {tuple(shape)}; "
            "if these are a separator's talkers, register it with register_separators"
        )
    clip = cache.put_audio(check_samples(output.audio, rate, description="its output"), int(rate))
    for argument in call:  # an 8 kHz input that is returned unchanged keeps its original samples
        if (
            isinstance(argument, Clip)
            and argument.narrowband_digest
            and argument.digest == clip.digest
            and rate == RATE
        ):
            clip, rate = argument, NARROW_RATE
    return clip, convert_to_json({"rate": rate, "choices": dict(output.choices), "tokens": output.tokens}, "a choice")
