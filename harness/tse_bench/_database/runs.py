"""The database rows of a run and its metrics."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..contracts.costs import Cost
from ..contracts.scoring import Direction, DisplayTraits
from ..contracts.tables import Column
from ..statistics import RATE_SCALE, Scale


def compute_recipe_id(recipe: Mapping[str, Any]) -> str:
    """Return the hash of `recipe` with all its options and weights. Frozen tables hold it, so it must not change."""
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:12]


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of a nested `table` by their dotted keys."""
    leaves: dict[str, Any] = {}
    for key, value in table.items():
        leaves |= _flatten_table(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return leaves


@dataclass(frozen=True)
class StoredMetric:
    """A metric as one run measured it: a row of the table `metrics`."""

    run: str
    """The run under which its values are stored."""
    metric: str
    position: int
    definition: str
    """A hash of the metric and its judges. Values may be compared only if this is equal."""
    label: str
    unit: str
    direction: Direction | None
    digits: int
    is_rate: bool
    meaningful: bool
    """False for a waveform metric of resynthesised audio."""
    judged: bool = False
    """It depends on a judge's output."""
    target_absent: bool = False
    """It measures only the trials whose target does not speak. All other metrics leave those out."""
    derived_from: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    """With `minimum`, the declared value range. None means unbounded."""
    is_run_specific: bool = False
    """It or a judge of it lacks `cache=True`, so its values may depend on more than the audio."""
    stored: bool = True
    """False if its values are computed from those of `derived_from` when they are read."""
    from_larger_run: bool = False
    """It comes from a run on more trials than the board has."""
    cost: Cost | None = None
    """Set if it is a cost from the system's profile, which has no rows in `scores`."""
    display: DisplayTraits = field(default_factory=DisplayTraits, compare=False)

    @property
    def storage_key(self) -> tuple[str, str]:
        """The `run` and `metric` of the rows in `scores` from which its values are read."""
        return self.run, self.metric if self.stored else self.derived_from or ""

    @property
    def scale(self) -> Scale:
        """The value range, and the method for intervals and tests."""
        if self.is_rate:
            return RATE_SCALE
        if self.cost:
            return Scale(is_constant=True)
        minimum = -math.inf if self.minimum is None else self.minimum
        return Scale(minimum, math.inf if self.maximum is None else self.maximum)

    @property
    def column(self) -> Column:
        return Column(self.metric, self.label, self.unit, self.direction, priority=self.display.column_priority)

    @property
    def heading(self) -> str:
        return self.column.heading


@dataclass(frozen=True)
class StoredRun:
    """One system's run on one suite: a row of the view `run_status`, with its metrics."""

    run: str
    started: datetime
    finished: datetime | None
    made: datetime
    """When its outputs were created. A rescore keeps the time of its source run."""
    rescored: str | None
    """For a rescore: the id of its source run."""
    suite: str
    suite_name: str
    split: str | None
    suite_title: str
    suite_note: str
    shard: str | None
    panel: str
    panel_name: str
    panel_note: str
    judges: dict[str, Any]
    system: str
    models: str | None
    recipe: dict[str, Any]
    recipe_id: str
    resynthesised: bool
    oracle: bool
    provenance: dict[str, Any]
    expected: int
    done: int
    failed: int
    complete: bool
    running: bool
    metrics: dict[str, StoredMetric]
    costs: dict[str, Cost]
    """Those of its recipe's latest profile, or empty if there is none."""

    @property
    def label(self) -> str:
        """The name that tables show."""
        return f"{self.system} (oracle)" if self.oracle else self.system

    @property
    def board(self) -> tuple[str, str]:
        """Runs may be ranked together only if this is equal."""
        return self.suite, self.panel

    @property
    def variant(self) -> tuple[str, str | None, str]:
        """The system with its model set and options. Each variant has its own row on a board."""
        return self.system, self.models, self.recipe_id

    @property
    def sort_key(self) -> tuple[datetime, datetime, str]:
        """Sorts runs from the oldest outputs to the latest."""
        return self.made, self.started, self.run

    @property
    def parts(self) -> dict[str, Any]:
        """The plugin, version and fingerprint of each part of the system."""
        return {name: part for name, part in self.provenance.get("parts", {}).items() if not name.startswith("judge ")}

    @property
    def base_system(self) -> str:
        """The name of the system to which `overrides` were applied. Without any, it equals `system`."""
        return str(self.provenance.get("sweep", {}).get("base", self.system))

    @property
    def overrides(self) -> dict[str, Any]:
        """The entries of `options` that `run --set` gave."""
        options = self.options
        return {key: options[key] for key in self.provenance.get("sweep", {}).get("overrides", {})}

    @property
    def options(self) -> dict[str, Any]:
        """The recipe's values, including defaults, by the keys that `run --set` takes.

        An option is `extractor.NAME` if all candidates have the same value, and otherwise `candidates.LABEL.NAME`.
        Weights are given by their file name, and an override that is not a number as the system's name shows it.
        """
        options = _flatten_table({key: value for key, value in self.recipe.items() if key != "candidates"})
        candidates = {label: _flatten_table(spec) for label, spec in self.recipe.get("candidates", {}).items()}
        for label, candidate in candidates.items():
            for name, value in candidate.items():
                is_shared = all(other.get(name) == value for other in candidates.values())
                options[f"extractor.{name}" if is_shared else f"candidates.{label}.{name}"] = value
        for key, value in options.items():
            if isinstance(value, str):
                options[key] = self.provenance.get("files", {}).get(value, value)
        for key, value in self.provenance.get("sweep", {}).get("overrides", {}).items():
            if not isinstance(options.get(key), int | float):
                options[key] = value
        return options

    def has_id(self, prefix: str) -> bool:
        """Whether `prefix` is at least the first four characters of the run's id."""
        return len(prefix) >= 4 and self.run.startswith(prefix)

    @property
    def status(self) -> str:
        if self.complete:
            return "complete"
        running = ["running"] if self.running else []
        shard = [f"shard {self.shard}"] if self.shard else []
        missing = [f"{self.done:,} of {self.expected:,} done"] if self.done < self.expected else []
        failed = [f"{self.failed:,} failed"] if self.failed else []
        return ", ".join(running + shard + missing + failed) or "unfinished"
