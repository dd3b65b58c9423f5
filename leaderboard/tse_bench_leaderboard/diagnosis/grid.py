"""A run of the suite `diagnose`, as one array per condition, with one entry per mixture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tse_bench import InputError
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.statistics import Floats

type Condition = tuple[str, str]
"""The tags `axis` and `level`."""

UNCHANGED: Condition = ("unchanged", "unchanged")

# No listener hears a difference above this. Without a cap, one exact copy of the target would outweigh many failures.
MAX_SI_SDR_DB = 30.0


class ConditionGrid:
    """Every array has the mixtures in the same order, so two conditions can be compared entry by entry."""

    def __init__(self, results: Results, run: StoredRun) -> None:
        stretch_metric = run.metrics.get("wrong-stretches")
        with results.open_connection():
            values = results.read_values(run)
            self._rows = results.query(
                "SELECT trial, group_id, tags['axis'] AS axis, tags['level'] AS level, tags['sexes'] AS sexes, "
                "  enrollment, audio, failure, counts "
                "FROM trials "
                "LEFT JOIN (FROM outputs WHERE run = ?) USING (trial) "
                "LEFT JOIN (FROM scores WHERE run = ? AND metric = 'wrong-stretches') USING (trial) "
                "WHERE suite = ? ORDER BY position",
                [run.run, stretch_metric.run if stretch_metric else run.run, run.suite],
            )
        self._values = {
            name: metric_values for name, (metric_values, _) in values.items() if run.metrics[name].meaningful
        }
        if "si-sdr" in self._values:
            self._values["si-sdr"] = np.minimum(self._values["si-sdr"], MAX_SI_SDR_DB)

        self.mixtures = sorted({row["group_id"] for row in self._rows})
        mixture_indices = {name: index for index, name in enumerate(self.mixtures)}
        self._positions: dict[Condition, NDArray[np.int64]] = {}  # in the suite; -1 where a mixture has no such trial
        for position, row in enumerate(self._rows):
            if (condition := (row["axis"], row["level"])) not in self._positions:
                self._positions[condition] = np.full(len(mixture_indices), -1)
            self._positions[condition][mixture_indices[row["group_id"]]] = position
        if UNCHANGED not in self._positions:
            raise InputError(f"The run of {run.label} on '{run.suite_title}' has no trial with the tag axis=unchanged.")

    def has_metric(self, metric: str) -> bool:
        """Whether `metric` was measured, and is meaningful for this system."""
        return metric in self._values

    def get_levels(self, axis: str) -> list[str]:
        """The levels of `axis` that the suite has."""
        return [level for condition_axis, level in self._positions if condition_axis == axis]

    def get_values(self, metric: str, condition: Condition) -> Floats:
        """The value of `metric` for each mixture in `condition`. NaN marks a failed or missing trial."""
        if metric not in self._values or condition not in self._positions:
            return np.full(len(self.mixtures), np.nan)
        positions = self._positions[condition]
        return np.where(positions >= 0, self._values[metric][positions], np.nan)

    def get_column(self, name: str, condition: Condition) -> list[Any]:
        """For each mixture in `condition`: its `trial`, `sexes`, `enrollment`, `audio`, `failure` or `counts`."""
        positions = self._positions.get(condition, [-1] * len(self.mixtures))
        return [self._rows[position][name] if position >= 0 else None for position in positions]

    def get_stretch_counts(self, name: str) -> Floats:
        """The count `name` of the metric `wrong-stretches`, for each unchanged trial."""
        return np.array([(counts or {}).get(name, np.nan) for counts in self.get_column("counts", UNCHANGED)], float)
