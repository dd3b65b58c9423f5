"""Cues: the numbers, texts and files that identify a trial's target, besides its enrollment or in its place."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat

from ..errors import InputError

ALL_CUES = "*"
"""Among an extractor's `cues`: all that the trial has."""
REFERENCE_INDEX = "reference_index"
"""A cue that the harness supplies: the reference channel's row in the mixture, counted from 0."""

_RESERVED_NAMES = ("mixture", "enrollment", REFERENCE_INDEX)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")  # a leading zero marks an identifier, such as 007
_DECIMAL = re.compile(rf"({_INTEGER.pattern}(\.[0-9]*)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?")


def check_cue_name(name: str) -> str:
    """Return `name`, or raise `InputError` if it cannot be a keyword argument of `extract`."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in _RESERVED_NAMES:
        raise InputError(
            f"The cue name '{name}' is invalid; expected a lower-case identifier not in {_RESERVED_NAMES}."
        )
    return name


def parse_cue_values(texts: Sequence[str]) -> list[int] | list[float] | list[str]:
    """Convert all of one cue's values to the narrowest type that fits each of them."""
    if all(map(_INTEGER.fullmatch, texts)):
        return list(map(int, texts))
    if all(_DECIMAL.fullmatch(text) and math.isfinite(float(text)) for text in texts):
        return list(map(float, texts))
    return list(texts)


def format_cue(value: float | str) -> str:
    """Return a number or text as a tag's value, in which 30 and 30.0 are equal."""
    return repr(value + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


Cue = int | float | str | Path
"""A number, a text, or the `Path` of a file."""
Cues = dict[
    Annotated[str, AfterValidator(check_cue_name)], int | FiniteFloat | Annotated[str, Field(min_length=1)] | Path
]
