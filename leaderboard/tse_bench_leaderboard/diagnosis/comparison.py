"""Two diagnosed systems compared in each condition, by paired tests on the same mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tse_bench.statistics import ALPHA, adjust_p_values

from .findings import Diagnosis
from .points import Change, Point, run_paired_level_test


class ComparedLevel(NamedTuple):
    """`changes` go from the first system to the second, by metric. `point` is that of the first."""

    point: Point
    changes: dict[str, Change]


@dataclass(frozen=True)
class Comparison:
    """It has no `levels` if the two systems are diagnosed by different metrics."""

    first: Diagnosis
    second: Diagnosis
    levels: list[ComparedLevel]

    def get_winner(self, change: Change) -> str | None:
        """Return the label of the system that is significantly better in `change`, if any."""
        if change.p >= ALPHA:
            return None
        return (self.first if change.cost > 0 else self.second).run.label

    @property
    def summary(self) -> str:
        """A sentence that counts the conditions in which each system is better."""
        labels = self.first.run.label, self.second.run.label
        if not self.levels:
            return f"{labels[0]} and {labels[1]} are diagnosed by different metrics, so they cannot be compared."
        winners = [{self.get_winner(change) for change in level.changes.values()} for level in self.levels]
        first_count, second_count = (
            sum(label in level_winners for level_winners in winners) or "none" for label in labels
        )
        return (
            f"Of {len(self.levels)} conditions, {labels[0]} is significantly better in {first_count}, "
            f"and {labels[1]} in {second_count}."
        )


def compare_diagnoses(diagnoses: Sequence[Diagnosis]) -> list[Comparison]:
    """Compare the first of `diagnoses` with each of the others. They must be of the same trials."""
    return [Comparison(diagnoses[0], other, _compare_levels(diagnoses[0], other)) for other in diagnoses[1:]]


def _compare_levels(first: Diagnosis, second: Diagnosis) -> list[ComparedLevel]:
    """Test each level and metric that both have, with Holm's correction over the tests in which any value differs."""
    if first.metric_names[0] != second.metric_names[0]:
        return []
    second_levels = {(point.axis, point.level.label): point.level for point in (second.unchanged, *second.points)}
    # An axis repeats the unchanged trials as a level that has trials but no baseline.
    points = [first.unchanged, *(point for point in first.points if point.level.baseline or not point.level.trials)]
    levels, family = [], []
    for point in points:
        if not (second_level := second_levels.get((point.axis, point.level.label))):
            continue
        changes: dict[str, Change] = {}
        for metric, values in point.level.values.items():
            second_values = second_level.values.get(metric, np.full_like(values, np.nan))
            if change := run_paired_level_test(metric, values, second_values):
                changes[metric] = change
                if np.nansum(np.abs(second_values - values)):
                    family.append((changes, change))
        if changes:
            levels.append(ComparedLevel(point, changes))
    for (changes, change), p in zip(family, adjust_p_values([change.p for _, change in family]), strict=True):
        changes[change.metric] = replace(change, p=p)
    return levels
