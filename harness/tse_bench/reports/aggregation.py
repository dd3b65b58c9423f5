"""From per-trial values to estimates and ranks. Every command and page aggregates with these functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._database.runs import StoredMetric
from ..contracts.costs import DECLARED_MARK, OFFLINE, Cost
from ..contracts.notes import Note
from ..contracts.scoring import Direction
from ..contracts.tables import Cell, Number
from ..errors import format_count
from ..statistics import Groups, Mask, Scale, Series, compute_interval, compute_mean, get_defined_mask


@dataclass(frozen=True)
class Figure:
    """A mean with its 95% interval, and how many trials and mixtures have a value. Rates are in percent."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    trials: int = 0
    meaningful: bool = True
    mixtures: int = 0
    cost: Cost | None = None
    """Set if the value is a cost, which has no interval and no trials."""

    @classmethod
    def from_cost(cls, cost: Cost) -> Figure:
        return cls(cost.value, cost=cost)

    @property
    def mark(self) -> str:
        """The symbol that follows a declared value, or an empty string."""
        return DECLARED_MARK if self.cost and self.cost.is_declared else ""

    def to_cell(self, digits: int, *, best: bool = False) -> Cell:
        """Return a table cell with `digits` decimals, in bold if it is the `best` of its column."""
        if self.cost and self.cost.is_offline:
            return OFFLINE + self.mark
        if self.mean is None:
            return None if self.meaningful else "n/a"
        return Number(self.mean, digits, self.low, self.high, best, mark=self.mark)

    def to_dict(self) -> dict[str, float | None]:
        """Return the JSON representation, whose keys are a stable format."""
        record = {key: getattr(self, key) for key in ("mean", "low", "high", "trials", "meaningful", "mixtures")}
        return record | ({"declared": self.cost.is_declared, "offline": self.cost.is_offline} if self.cost else {})


class Ranking[Key](NamedTuple):
    """The order of some systems on one metric."""

    scores: dict[Key, float]
    """Each ranked system's mean on the common trials, negated if lower is better."""
    ranks: dict[Key, int]
    """Equal scores share a rank."""
    best: set[Key]
    """The systems to show in bold: those whose rounded score is the highest, if several are ranked."""
    common_trial_count: int | None = None
    """None if all systems have values on the same trials."""

    def get_notes(self, metric: str) -> list[Note]:
        """Return a note if the systems' values of `metric` are defined on different trials."""
        if self.common_trial_count is None:
            return []
        if self.common_trial_count:
            outcome = f"its ranks and bold use the {format_count(self.common_trial_count, 'trial')} in common"
        else:
            outcome = "with none in common, it ranks no system"
        message = f"{metric} is defined on different trials for different systems: {outcome}."
        return [Note("common-trials", message, metrics=(metric,))]


def estimate_mean(series: Series, groups: Groups, mask: Mask, scale: Scale) -> Figure:
    """Return the mean of `series` over the trials in `mask`, and its interval on `scale` over the `groups`."""
    if not (mean := compute_mean(series, groups, mask)):
        return Figure()
    low, high = compute_interval(mean, scale)
    return Figure(mean.value, low, high, trials=mean.trial_count, mixtures=mean.mixture_count)


def estimate_metric(metric: StoredMetric, series: Series, groups: Groups, mask: Mask) -> Figure:
    """Return what a table shows for one run's `metric`: its cost, or `estimate_mean` of `series` if meaningful."""
    if metric.cost:
        return Figure.from_cost(metric.cost)
    return estimate_mean(series, groups, mask, metric.scale) if metric.meaningful else Figure(meaningful=False)


def rank_systems[Key](
    series: Mapping[Key, Series], mask: Mask, direction: Direction | None, digits: int
) -> Ranking[Key]:
    """Rank the `series` that have values in `mask`, on the trials where all of them do.

    Without a `direction` or a common trial, none is ranked. `digits` is the number of decimals shown.
    """
    defined = {key: mask & get_defined_mask(values) for key, values in series.items()}
    defined = {key: defined_mask for key, defined_mask in defined.items() if defined_mask.any()}
    if not direction or not defined:
        return Ranking({}, {}, set())
    common = np.logical_and.reduce(list(defined.values()))
    if not common.any():
        return Ranking({}, {}, set(), common_trial_count=0)
    sign = 1 if direction == "higher" else -1
    scores = {key: sign * float(np.average(series[key][0][common], weights=series[key][1][common])) for key in defined}
    ranks = {key: 1 + sum(other > score for other in scores.values()) for key, score in scores.items()}
    best_score = round(max(scores.values()), digits)
    best = {key for key, score in scores.items() if len(scores) > 1 and round(score, digits) == best_score}
    is_subset = any((defined_mask != common).any() for defined_mask in defined.values())
    return Ranking(scores, ranks, best, int(common.sum()) if is_subset else None)
