"""Scoring a batch of trials: judges first, then the metrics whose values are not cached."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._cache.file_cache import Clip
from ..._cache.keys import compute_cache_key
from ..._config.parts import PartFactory
from ..._datasets.suites import LoadedTrial
from ...contracts.scoring import Measurement
from ...errors import PLUGIN_ERRORS, InputError, format_exception
from ...utils.digests import compute_digest
from ..inference import TrialRecord
from ..part_executor import PartExecutor
from .evaluation import MetricRequest, MetricResult, evaluate_metrics, validate_measurement
from .judging import judge_trials
from .resolution import ResolvedMetric
from .workers import MetricWorkers

Values = dict[str, Measurement | None]  # by the metric's name


@dataclass(slots=True)
class _Task:
    """A value to be measured, and the records that wait for it. Systems often share an output."""

    metric: ResolvedMetric
    request: MetricRequest
    key: str | None  # under which the value is cached, if it is
    consumers: list[tuple[TrialRecord, Values]] = field(default_factory=list)


class Scoring:
    """The scoring of one batch. It starts at once, may go on in worker processes, and is complete after `finish`.

    Each pair is a trial's record with the metrics to measure. A judge or metric that fails on a trial fails that trial.
    """

    def __init__(
        self,
        executor: PartExecutor,
        parts: PartFactory,
        pairs: Iterable[tuple[TrialRecord, Sequence[ResolvedMetric]]],
        workers: MetricWorkers | None = None,
    ) -> None:
        self._executor, self._cache = executor, executor.cache
        self._workers = workers or MetricWorkers(executor.cache)
        self._pairs = [(record, metrics) for record, metrics in pairs if not record.failure]
        self._cache_records: dict[tuple[str, Clip], tuple[str, dict[str, Any]]] = {}
        self._modified_records: set[tuple[str, Clip]] = set()
        measurable = [(record, _list_measurable_metrics(record.trial, metrics)) for record, metrics in self._pairs]
        judge_trials(executor, parts, measurable)

        tasks = self._plan_tasks(measurable)
        self._parallel_tasks = [task for task in tasks if task.metric.is_worker_safe]
        self._future = self._workers.submit([task.request for task in self._parallel_tasks])
        serial_tasks = [task for task in tasks if not task.metric.is_worker_safe]
        self._store_results(serial_tasks, evaluate_metrics(self._cache, [task.request for task in serial_tasks]))

    def is_ready(self) -> bool:
        """Whether `finish` will return without waiting."""
        return self._future.done()

    def finish(self) -> None:
        requests = [task.request for task in self._parallel_tasks]
        self._store_results(self._parallel_tasks, self._workers.wait_for_results(self._future, requests))
        for output_id in self._modified_records:
            self._cache.put_record(*self._cache_records[output_id])
        for record, metrics in self._pairs:
            if not record.failure:
                _derive_values(record, metrics)

    def _plan_tasks(self, measurable: Sequence[tuple[TrialRecord, Sequence[ResolvedMetric]]]) -> list[_Task]:
        """Fill in every value that is undefined, fixed or cached. Returns the tasks for the rest."""
        tasks: dict[object, _Task] = {}
        for record, metrics in measurable:
            trial = record.trial
            for metric in () if record.failure else metrics:
                traits = metric.traits
                is_cached = self._cache.is_persistent and metric.part.is_cached
                key = self._compute_key(record, metric) if is_cached else None
                for clip, values in _list_outputs(record, metric):
                    cached_values = self._load_cached_values(trial, clip) if key else {}
                    if clip.silent and traits.silence is not None:
                        values[metric.name] = Measurement(traits.silence)
                    elif key and key in cached_values:
                        values[metric.name] = cached_values[key] and Measurement(**cached_values[key])
                    else:
                        request = MetricRequest(
                            metric=metric.part.instance,
                            scope=metric.part.registration.scope,
                            traits=traits,
                            trial=trial,
                            output=clip,
                            record=None if traits.parallel else record,
                            is_cached=metric.part.registration.cache,
                        )
                        task_id = (metric, trial.id, clip) if is_cached or traits.parallel else len(tasks)
                        tasks.setdefault(task_id, _Task(metric, request, key)).consumers.append((record, values))
        # Trial by trial, so that metrics can share what they compute from the references.
        order = {record.trial.id: index for index, (record, _) in enumerate(self._pairs)}
        return sorted(tasks.values(), key=lambda task: order[task.request.trial.id])

    def _store_results(self, tasks: Sequence[_Task], results: Sequence[MetricResult]) -> None:
        file_errors = {}
        for part in {task.metric.part for task in tasks if self._cache.is_persistent}:
            part.disable_cache_if_modified()
            try:
                part.check_declared_files()
            except InputError as error:
                file_errors[part] = MetricResult(failure=str(error))
        for task, result in zip(tasks, results, strict=True):
            metric, trial, clip = task.metric, task.request.trial, task.request.output
            measurement, failure = file_errors.get(metric.part, result)
            for record, values in task.consumers:
                values[metric.name] = measurement
                record.failure = record.failure or (failure and f"{metric.part}: {failure}")
            if task.key and metric.part.is_cached and not failure:
                self._load_cached_values(trial, clip)[task.key] = measurement and vars(measurement)
                self._modified_records.add((trial.id, clip))

    def _compute_key(self, record: TrialRecord, metric: ResolvedMetric) -> str:
        """The key among an output's values. It includes each judge's key, or its verdicts if that is uncached."""
        key = self._executor.get_part_key(metric.part)
        for role, judge in metric.judges.items():
            if judge.is_cached:
                key = compute_digest(key, self._executor.get_part_key(judge))
            else:
                key = compute_digest(
                    key, {name: value for (owner, name), value in record.judge_outputs.items() if owner == role}
                )
        return key

    def _load_cached_values(self, trial: LoadedTrial, output: Clip) -> dict[str, Any]:
        """The cached values of one output. All its metrics share a file, since opening files is what takes time."""
        if (trial.id, output) not in self._cache_records:
            key = compute_cache_key("values", output, trial.clips, trial.rate, trial.text, trial.language)
            self._cache_records[trial.id, output] = key, self._cache.get_record(key) or {}
        return self._cache_records[trial.id, output][1]


def _list_measurable_metrics(trial: LoadedTrial, metrics: Sequence[ResolvedMetric]) -> list[ResolvedMetric]:
    """The metrics that this trial's references define, with its source in place of each derived one."""
    by_name = {(metric.source or metric).name: metric.source or metric for metric in metrics}
    return [
        metric
        for metric in by_name.values()
        if metric.traits.target_absent == trial.target_absent and metric.references <= trial.references
    ]


def _list_outputs(record: TrialRecord, metric: ResolvedMetric) -> Iterator[tuple[Clip, Values]]:
    if record.clip:
        yield record.clip, record.measurements
    for candidate in record.candidates if metric.traits.per_candidate else ():
        yield candidate.clip, candidate.measurements


def _derive_values(record: TrialRecord, metrics: Sequence[ResolvedMetric]) -> None:
    """Leave the record with a value, or None, for each of `metrics` and for no other."""
    source_values, record.measurements = record.measurements, {}
    for metric in metrics:
        measurement = source_values.get((metric.source or metric).name)
        if metric.source and measurement:
            try:
                with metric.part.registration.scope.activate():
                    [value] = metric.part.instance.derive(np.array([measurement.value]))
                measurement = validate_measurement(replace(measurement, value=value, counts={}), metric.traits)
            except PLUGIN_ERRORS as error:
                record.failure = f"{metric.part}: {format_exception(error)}"
        record.measurements[metric.name] = measurement
