"""Grouping the runs of sweeps into lines, and the order and text of option values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tse_bench.results import StoredRun
from tse_bench.utils.text import get_short_key


def group_runs[Run: StoredRun](runs: Sequence[Run], key: str) -> dict[str, list[Run]]:
    """Return the `runs` that set the option `key`, grouped so that the runs of a group differ in no other option.

    A group is sorted by `key`, and named by what distinguishes it from the other groups.
    """
    swept_runs = sorted((run for run in runs if key in run.overrides), key=lambda run: get_sort_key(run.overrides[key]))
    sweeps = defaultdict(list)
    for run in swept_runs:
        other_overrides = {name: value for name, value in run.overrides.items() if name != key}
        sweeps[run.base_system, run.models, json.dumps(other_overrides, sort_keys=True)].append(run)

    # Replacing a part replaces its options too. Any other difference within a sweep comes from an edited recipe.
    part_prefix = f"{key.removesuffix('.use')}."
    settings_by_run = {}
    for sweep in sweeps.values():
        edited_keys = [name for name in _find_varying_keys([run.options for run in sweep]) if name != key]
        edited_keys = [name for name in edited_keys if not name.startswith(part_prefix)]
        for run in sweep:
            settings = {"models": run.models, **run.overrides} | {name: run.options.get(name) for name in edited_keys}
            settings_by_run[run.run] = {name: value for name, value in settings.items() if name != key}

    groups = defaultdict(list)
    for system in dict.fromkeys(run.base_system for run in swept_runs):
        system_runs = [run for run in swept_runs if run.base_system == system]
        keys = _find_varying_keys([settings_by_run[run.run] for run in system_runs])
        short_key_counts = Counter(map(get_short_key, keys))
        for run in system_runs:
            parts = [
                f"{get_short_key(name) if short_key_counts[get_short_key(name)] == 1 else name}={format_value(value)}"
                for name, value in settings_by_run[run.run].items()
                if name in keys
            ]
            if not parts or len(system_runs) < len(swept_runs):
                parts.insert(0, system)
            groups[", ".join(parts)].append(run)
    return {name: groups[name] for name in sorted(groups, key=get_sort_key)}


def find_main_key(runs: Iterable[StoredRun]) -> str | None:
    """Return the option that `runs` set to the most values, or None if none sets an option."""
    settings = dict.fromkeys((key, format_value(value)) for run in runs for key, value in run.overrides.items())
    value_counts = Counter(key for key, _ in settings)
    return max(value_counts, key=value_counts.__getitem__, default=None)


def format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).removesuffix(".0")


def get_sort_key(value: object) -> list[tuple[float, str]]:
    """Order numbers by value, and text naturally, so that `epoch2.pt` precedes `epoch10.pt`."""
    if isinstance(value, int | float):
        return [(value, "")]
    parts = re.split(r"((?:(?<==)-)?\d+(?:\.\d+)?(?:e-\d+)?)", format_value(value))
    return [(float(part), "") if index % 2 else (float("inf"), part) for index, part in enumerate(parts)]


def _find_varying_keys(settings: Sequence[Mapping[str, object]]) -> list[str]:
    keys = dict.fromkeys(key for mapping in settings for key in mapping)
    return [key for key in keys if any(mapping.get(key) != settings[0].get(key) for mapping in settings)]
