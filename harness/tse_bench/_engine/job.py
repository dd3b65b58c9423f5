"""Running and scoring one batch of trials."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from .._config.panels import Panel
from .._config.parts import Part, PartFactory
from .._config.systems import System
from .._config.toml_layers import NameOrFile
from .._datasets.suites import LoadedTrial
from .inference import TrialRecord, run_systems, select_external_candidates
from .metrics.resolution import ResolvedMetric
from .metrics.scoring import Scoring
from .metrics.workers import MetricWorkers
from .part_executor import PartExecutor

_MAX_SWEPT_SYSTEMS_PER_PASS = 64  # each active run holds a file descriptor for its lock


class Batch(NamedTuple):
    trials: Sequence[LoadedTrial]
    external_records: list[TrialRecord] | None = (
        None  # the one system's outputs, if they were made earlier or elsewhere
    )

    @property
    def digests(self) -> set[str]:
        """The digests of all its audio."""
        clips = [clip for trial in self.trials for clip in trial.clips.values()]
        for record in self.external_records or ():
            clips += filter(None, [record.clip, *(candidate.clip for candidate in record.candidates)])
        return {clip.digest for clip in clips}


class FinishedBatch(NamedTuple):
    records: list[list[TrialRecord]]  # for each system
    seconds: float  # spent in models, without loading them
    device: str


class StartedBatch(NamedTuple):
    """A batch whose metrics may still be running in other processes."""

    result: FinishedBatch
    scoring: Scoring

    def finish(self) -> FinishedBatch:
        self.scoring.finish()
        return self.result


@dataclass(frozen=True)
class Job:
    """The systems, judges and metrics of one command."""

    parts: PartFactory
    systems: Sequence[System]
    panel: Panel
    metrics: Sequence[ResolvedMetric]
    # The arguments from which a Dask worker rebuilds the job. There is a recipe for each system, or else
    # none, and then every batch has external records.
    judges: NameOrFile
    models: NameOrFile
    recipes: Sequence[NameOrFile] = ()
    working_directory: Path = field(default_factory=Path.cwd)

    def start_batch(self, executor: PartExecutor, batch: Batch, workers: MetricWorkers | None = None) -> StartedBatch:
        executor.compute_seconds = 0
        if batch.external_records is None:
            records = run_systems(executor, self.systems, batch.trials)
        else:
            select_external_candidates(executor, self.systems[0], batch.external_records)
            records = [batch.external_records]
        pairs = []
        for system, system_records in zip(self.systems, records, strict=True):
            metrics = [metric for metric in self.metrics if metric.is_applicable(system)]
            pairs += [(record, metrics) for record in system_records]
        scoring = Scoring(executor, self.parts, pairs, workers)
        return StartedBatch(FinishedBatch(records, executor.compute_seconds, self.parts.device), scoring)

    def plan_passes(self) -> list[list[int]]:
        """Return the indices of the systems of each pass over the suite. Without a sweep there is one pass.

        Each value of a swept key may load another model, so it gets its own pass. A grounding's numbers are the
        exception, since one generator decodes all of its groundings in a batch.
        """
        groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, system in enumerate(self.systems):
            model_overrides = {
                key: value
                for key, value in system.overrides.items()
                if not (key.startswith("grounding.") and isinstance(value, int | float))
            }
            groups[repr(model_overrides)][repr(system.overrides)].append(index)
        passes = []
        for group in groups.values():
            recipe_count = max(map(len, group.values()))
            size = max(1, _MAX_SWEPT_SYSTEMS_PER_PASS // recipe_count)
            passes += [list(itertools.chain(*batch)) for batch in itertools.batched(group.values(), size, strict=False)]
        return passes

    def select_systems(self, indices: Sequence[int]) -> Job:
        recipes = [self.recipes[index] for index in indices] if self.recipes else []
        return replace(self, systems=[self.systems[index] for index in indices], recipes=recipes)

    @property
    def model_parts(self) -> list[Part]:
        """The systems' parts and the judges."""
        judges = [judge for metric in self.metrics for judge in metric.judges.values()]
        return [*(part for system in self.systems for part in system.parts), *judges]

    @property
    def part_identities(self) -> list[str]:
        """Equal in two processes if they have the same code, weights and options."""
        return [part.identity for part in (*self.model_parts, *(metric.part for metric in self.metrics))]
