"""A stored suite's trials with their tags, and the trials that suites have in common."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, build_unknown_name_error

# Trials of two suites are the same trial if this is equal. Their tags and groups may differ.
_IDENTITY = (
    "hash(row(trial, text, mixture, enrollment, target, interferer, other_interferers, target_absent, language, cues))"
)

_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+)?|\.\d+)([eE][-+]?\d+)?")


def parse_tag_number(value: str) -> float | None:
    """Return the number that a tag's `value` is, with a decimal point or comma, or None if it is no finite number."""
    try:
        number = float(value.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def get_tag_sort_key(value: str) -> tuple[float, bool, str]:
    """Order tag values: numbers and bands such as "4 to 6 s" by their first number, then other text."""
    bound = re.sub(r"^([<>≤≥]=?|under|below|over|above) *", "", value)
    number = parse_tag_number(match[0]) if (match := _NUMBER.match(bound)) else None
    is_upper_bound = re.match(r"[<≤]|under|below|.* or less$", value)
    return math.inf if number is None else number, not is_upper_bound, value


@dataclass(frozen=True)
class TrialIndex:
    """Trials of a stored suite, in its order. Each array has one entry for each trial."""

    suite: str
    ids: list[str]
    positions: NDArray[np.int64]
    """The trial's index in the whole suite."""
    groups: NDArray[np.int64]
    """Trials with one number are one observation in intervals and tests. By default they are those of a mixture."""
    recordings: NDArray[np.uint64]
    """Equal for trials whose mixtures have identical audio."""
    target_absent: NDArray[np.bool_]
    tags: dict[str, NDArray[np.object_]]

    def build_mask(self, conditions: Mapping[str, str]) -> NDArray[np.bool_]:
        """Return which trials have the value that `conditions` gives for each of its tags."""
        mask = np.ones(len(self.ids), bool)
        for tag, value in conditions.items():
            if value not in self.get_tag_values(tag):
                raise build_unknown_name_error(f"trial whose {tag} is", value, set(self.get_tag_values(tag)) - {""})
            mask &= self.get_tag_values(tag) == value
        if not mask.any():
            raise InputError(f"No trial has all of the tags {dict(conditions)}.")
        return mask

    def get_tag_values(self, name: str) -> NDArray[np.object_]:
        """Return each trial's value of the tag `name`, which is empty where a trial lacks it."""
        if name.lower() not in self.tags and name not in self.tags:
            raise build_unknown_name_error("tag or manifest column", name, self.tags)
        return self.tags[name if name in self.tags else name.lower()]

    def count_mixtures(self, mask: NDArray[np.bool_] | None = None) -> int:
        """Return the number of groups among the trials in `mask`, by default all trials."""
        return int(np.count_nonzero(np.bincount(self.groups if mask is None else self.groups[mask])))


def read_trials(connection: Any, suite: str, run_ids: Sequence[str], other_suites: Sequence[str] = ()) -> TrialIndex:
    """Return the trials of `suite` that each of `other_suites` has too, with the tags of the runs `run_ids`."""
    selection = "FROM trials WHERE suite = $suite"
    parameters: dict[str, object] = {"suite": suite}
    if other_suites:
        selection += f"""
            AND {_IDENTITY} IN (
                SELECT {_IDENTITY} FROM trials WHERE list_contains($others, suite)
                GROUP BY ALL HAVING count(*) = len($others)
            )"""
        parameters["others"] = other_suites
    columns = connection.execute(
        f"""
        SELECT trial, position::BIGINT AS position, dense_rank() OVER (ORDER BY group_id) - 1 AS group_number,
            hash(mixture) AS recording, coalesce(target_absent, false) AS target_absent
        {selection} ORDER BY position
        """,
        parameters,
    ).fetchnumpy()
    return TrialIndex(
        suite=suite,
        ids=columns["trial"].tolist(),
        positions=columns["position"],
        groups=columns["group_number"],
        recordings=columns["recording"],
        target_absent=columns["target_absent"],
        tags={name: values[columns["position"]] for name, values in _read_tags(connection, suite, run_ids).items()},
    )


def _read_tags(connection: Any, suite: str, run_ids: Sequence[str]) -> dict[str, NDArray[np.object_]]:
    """Return each tag's values on all trials of `suite`, from the latest of the runs whose list has that tag.

    Runs on `suite` itself precede larger ones. Without `run_ids`, the latest run of each row on `suite` is used.
    """
    if not run_ids:
        query = "SELECT arg_max(run, (made, started)) FROM runs WHERE suite = ? GROUP BY system, models, recipe_id"
        run_ids = [run_id for (run_id,) in connection.execute(query, [suite]).fetchall()]
    sources = connection.execute(
        """
        SELECT name, arg_max(run, (suite = ?, made, started, run)) FROM runs JOIN (
            SELECT run, unnest(names) AS name
            FROM (SELECT DISTINCT run, map_keys(tags) AS names FROM run_tags WHERE list_contains(?, run))
        ) USING (run) GROUP BY name ORDER BY name
        """,
        [suite, list(run_ids)],
    ).fetchall()
    tags: dict[str, NDArray[Any]] = {}
    for run_id in {run_id for _, run_id in sources}:
        names = {f"tag{index}": name for index, (name, source) in enumerate(sources) if source == run_id}
        columns = connection.execute(
            f"""
            SELECT {", ".join(f"coalesce(listed.tags[${key}], '') AS {key}" for key in names)}
            FROM trials LEFT JOIN (FROM run_tags WHERE run = $run) AS listed USING (trial)
            WHERE suite = $suite ORDER BY position
            """,
            {"suite": suite, "run": run_id} | names,
        ).fetchnumpy()
        tags |= {name: columns[key] for key, name in names.items()}
    return dict(sorted(tags.items()))


def find_covering_suites(connection: Any) -> set[tuple[str, str]]:
    """Return each pair of suites in which the second contains every trial of the first."""
    query = f"""
        WITH keyed AS (SELECT suite, {_IDENTITY} AS identity FROM trials)
        SELECT part.suite, whole.suite
        FROM keyed AS part JOIN keyed AS whole USING (identity) JOIN suites ON suites.suite = part.suite
        WHERE part.suite != whole.suite GROUP BY ALL HAVING count(*) = any_value(suites.trials)
    """
    return set(connection.execute(query).fetchall())
