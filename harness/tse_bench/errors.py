"""Exception classes, and formatting of error messages."""

import difflib
import re
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

# What a plugin may raise without ending the command. Research code does call sys.exit().
PLUGIN_ERRORS = (Exception, SystemExit)


class InputError(Exception):
    """An invalid call or unusable input. The message is written for the user; the exit status is 2."""


class ResultNotFoundError(InputError):
    """No stored run has the requested system, suite, panel or metric."""

    @classmethod
    def from_name(cls, kind: str, name: str, known_names: Iterable[str]) -> ResultNotFoundError:
        """Return the error for a `name` that is not among `known_names`. `kind`, such as "metric", may be empty."""
        return cls(
            str(
                build_unknown_name_error(
                    f"stored result for the {kind}" if kind else "stored result for", name, known_names
                )
            )
        )


class ClusterError(InputError):
    """A Dask cluster cannot execute the job."""


class SystemFailure(Exception):
    """A system gave no usable output for `extract`."""


def format_exception(error: BaseException) -> str:
    """Format `error` as one line. Except for an `InputError`, it includes the type and the source location."""
    if isinstance(error, InputError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:  # its message already has the location
        return text
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file_name = Path(frame.filename).name
        if "importlib" not in frame.filename and file_name != "import_isolation.py":  # in every failed import
            return f"{text} ({file_name}, line {frame.lineno})"
    return text


def get_device_hint(failures: Iterable[str], device: str) -> str:
    """Return a line that suggests the CPU if each of `failures` names CUDA or one of its libraries, or else ""."""
    if device != "cpu" and all(re.search(r"(?i)\bcu(da|dnn|blas|fft)", failure) for failure in failures):
        return '\nTo rule out the GPU, try --device cpu, or Bench(device="cpu") in Python.'
    return ""


def format_validation_error(error: ValidationError) -> str:
    """Format pydantic's `error` as one line that names each invalid setting."""
    phrases = {"extra_forbidden": "is not a known setting", "missing": "is required"}
    clauses = []
    for details in error.errors():
        key, message = ".".join(map(str, details["loc"])), details["msg"].removeprefix("Value error, ")
        if details["type"] in phrases:
            clauses.append(f"'{key}' {phrases[details['type']]}")
        else:
            clauses.append(f"'{key}': {message}" if key else message)
    return "; ".join(clauses)


def build_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among the `known_names` of its `kind`. It suggests the closest."""
    names = sorted(known_names)
    names_by_lower_case = {known_name.lower(): known_name for known_name in names}
    matches = difflib.get_close_matches(name.lower(), names_by_lower_case, 1)
    suggestion = f" Did you mean '{names_by_lower_case[matches[0]]}'?" if matches else ""
    return InputError(f"There is no {kind} '{name}'.{suggestion} Known: {', '.join(names) or 'none'}.")


def format_list(heading: str, lines: Sequence[str], max_lines: int = 200) -> str:
    """Return `heading`, followed by up to `max_lines` of `lines`, indented."""
    if len(lines) > max_lines:
        lines = [*lines[:max_lines], f"... and {len(lines) - max_lines} more"]
    return "\n  ".join([heading, *lines])


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which is plural unless `count` is 1: "1,000 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
