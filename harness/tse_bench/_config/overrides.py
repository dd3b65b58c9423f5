"""Overrides of recipe keys: parsing `--set`, expanding a sweep into its systems, and naming them."""

import itertools
import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.digests import compute_digest
from ..utils.text import get_short_key

type Overrides = dict[str, Any]  # one TOML value for each dotted recipe key

MAX_SYSTEMS = 1_000
_MAX_LABEL_LENGTH = 32
_SAFE_CHARACTERS = r"\w.@-"  # need no quoting in a shell or a file name


def parse_assignments(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """Return the values of each key, from `assignments` of the form `KEY=VALUE[,VALUE...]`."""
    values_by_key: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, separator, text = map(str.strip, assignment.partition("="))
        if not key or not separator:
            raise InputError(f"--set expects KEY=VALUE, such as grounding.strength=0.5, got '{assignment}'.")
        if key in values_by_key:
            raise InputError(f"--set {key} is given twice. Expected its values in one --set, separated by commas.")
        values_by_key[key] = _parse_values(key, text)
    return values_by_key


def _parse_values(key: str, text: str) -> list[Any]:
    """Split `text` at the commas outside TOML strings, arrays and tables. An item that is not TOML is a string."""
    values, pending_items = [], []
    for item in text.split(","):
        pending_items.append(item)
        if not (candidate := ",".join(pending_items).strip()):
            raise InputError(f"--set {key}={text} has an empty value. Write an empty string as '\"\"'.")
        try:
            [value] = tomllib.loads(f"values = [{candidate}]")["values"]  # in an array, `1#a` has no comment
        except ValueError:
            if candidate.startswith(("[", "{", '"', "'")):  # it continues after the comma
                continue
            value = candidate
        values.append(value)
        pending_items = []
    if pending_items:
        raise InputError(
            f"--set {key}: {','.join(pending_items)} is not valid TOML. Strings in an array or table need quotes, "
            """which the shell must keep: --set 'extractor.files=["a.pt", "b.pt"]'."""
        )
    return values


def expand_sweep(sweep: Mapping[str, object], recipe_count: int) -> list[Overrides]:
    """Return each combination of the values in `sweep`, where any iterable but a string or table lists several.

    Raises `InputError` if `recipe_count` recipes would give more than `MAX_SYSTEMS` systems.
    """
    if not isinstance(sweep, Mapping) or not all(isinstance(key, str) for key in sweep):
        raise InputError(f"overrides must be a dict such as {{'grounding.strength': [0, 1]}}, got {sweep!r}.")
    values_by_key = {key: _list_values(key, sweep[key]) for key in sorted(sweep)}
    counts = [len(values) for values in values_by_key.values()]
    if sweep and (system_count := recipe_count * math.prod(counts)) > MAX_SYSTEMS:
        factors = " × ".join(map(str, [recipe_count, *counts] if recipe_count > 1 else counts))
        raise InputError(f"The sweep has {system_count:,} systems ({factors}); expected at most {MAX_SYSTEMS:,}.")
    combinations = [dict(zip(values_by_key, row, strict=True)) for row in itertools.product(*values_by_key.values())]
    overrides_by_name: dict[str, Overrides] = {}
    for overrides in combinations:
        if (other := overrides_by_name.setdefault(format_system_name("", overrides), overrides)) != overrides:
            raise InputError(
                f"The overrides {other} and {overrides} give one name to two systems. "
                "Run them in separate commands, each with its own --set name=NAME."
            )
    return list(overrides_by_name.values())


def _list_values(key: str, values: object) -> list[Any]:
    converted = _convert_to_toml(values)
    if converted == []:
        raise InputError(f"The override of '{key}' has no values. Write an empty array as [[]].")
    return converted if isinstance(converted, list) else [converted]


def _convert_to_toml(value: object) -> Any:
    """Replace paths, NumPy values and iterables in `value` by the types that a recipe file would give."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _convert_to_toml(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_convert_to_toml(item) for item in value]
    return value


def format_system_name(base_name: str, overrides: Overrides) -> str:
    """Return a name such as `base+strength=0.5`. It does not depend on the other values of a sweep."""
    if "name" in overrides:
        return str(overrides["name"])
    short_keys = [get_short_key(key) for key in overrides]
    suffixes = [
        f"+{short_key if short_keys.count(short_key) == 1 else key}={format_label(value)}"
        for short_key, (key, value) in zip(short_keys, overrides.items(), strict=True)
    ]
    return base_name + "".join(suffixes)


def format_label(value: object) -> str:
    """Return `value` as short text that is safe in a file name, and reveals no directory of an absolute path."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0").replace("+", "")
    if isinstance(value, str):
        label = "-".join(PurePosixPath(value).parts)  # the first part of an absolute path is a slash
        if re.fullmatch(f"[{_SAFE_CHARACTERS}]{{1,{_MAX_LABEL_LENGTH}}}", label):
            return label
    digest = compute_digest(repr(value))[:6]
    summary = re.sub(f"[^{_SAFE_CHARACTERS}]+", "_", _summarise_value(value))
    return f"{summary[-(_MAX_LABEL_LENGTH - len(digest) - 1) :]}-{digest}"


def _summarise_value(value: object) -> str:
    if isinstance(value, dict | list):
        return "_".join(map(_summarise_value, value.values() if isinstance(value, dict) else value))
    return PurePosixPath(str(value).replace("\\", "/")).name
