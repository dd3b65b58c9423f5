"""Reading runs' per-trial values, and computing those of derived metrics."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._config.parts import Part, PartFactory
from .._database.connection import build_rows_query, encode_json_parameter
from .._database.runs import StoredMetric, StoredRun
from .._plugins.registry import Registry
from ..contracts.scoring import DisplayTraits, MetricTraits
from ..errors import PLUGIN_ERRORS, InputError, format_exception
from ..statistics import Floats
from ..utils.digests import compute_digest
from .trials import TrialIndex

Values = dict[str, tuple[Floats, Floats]]
"""By metric: each trial's value, which is NaN where it has none, and its weight."""

_MAX_VALUES_PER_QUERY = 2_000_000  # bounds the memory use
_SCORE_QUERY = f"""
    SELECT series, position, value, weight
    FROM scores JOIN ({build_rows_query(run="VARCHAR", metric="VARCHAR", series="INTEGER")}) USING (run, metric)
    JOIN (SELECT trial, position FROM trials WHERE suite = ?) USING (trial)
    WHERE value IS NOT NULL
"""


class MetricCatalog:
    """What the registered metrics add to stored results: display traits and derived values."""

    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._parts: dict[str, Part] = {}
        self._display_traits: dict[str, DisplayTraits] = {}

    def get_display_traits(self, name: str) -> DisplayTraits:
        """Return the traits of the metric `name`, or the defaults if it is unknown or fails to load."""
        if name not in self._display_traits:
            factory = None
            with suppress(InputError):
                factory = self._registry and self._registry.get_registration("metric", name).resolve_factory()
            attributes = {key: getattr(factory, key) for key in DisplayTraits.model_fields if hasattr(factory, key)}
            self._display_traits[name] = DisplayTraits(**attributes)
        return self._display_traits[name]

    def add_derived_metrics[Run: StoredRun](self, runs: Sequence[Run], names: Iterable[str]) -> list[Run]:
        """Add each derived metric that is in `names` or in one of `runs` to the runs that have its source metric."""
        present = {name: metric for run in runs for name, metric in run.metrics.items()}
        derived_names = [name for name in names if name not in present]
        derived_names += [name for name, metric in present.items() if metric.derived_from]
        for name in derived_names:
            runs = [run if name in run.metrics else self._add_derived_metric(run, name) for run in runs]
        return list(runs)

    def derive_values(self, name: str, source_values: Floats) -> Floats:
        if not (part := self._get_part(name)):
            raise InputError(f"The metric '{name}' is not registered. Read the results through `Bench.results`.")
        values, defined = np.full(len(source_values), np.nan), ~np.isnan(source_values)
        try:
            values[defined] = part.instance.derive(source_values[defined])
        except PLUGIN_ERRORS as error:
            raise InputError(f"The {part} failed: {format_exception(error)}") from error
        return values

    def _add_derived_metric[Run: StoredRun](self, run: Run, name: str) -> Run:
        part = self._get_part(name)
        if not part or not (source := run.metrics.get(getattr(part.instance, "derived_from", ""))):
            return run
        traits = MetricTraits.model_validate(part.instance, from_attributes=True)
        metric = replace(
            source,
            metric=name,
            definition=compute_digest(part.fingerprint, source.definition),
            label=traits.label or name,
            is_rate=traits.binary,
            derived_from=source.metric,
            minimum=traits.value_range[0],
            maximum=traits.value_range[1],
            stored=False,
            display=traits,
            **traits.model_dump(include={"unit", "direction", "digits"}),
        )
        return replace(run, metrics=run.metrics | {name: metric})

    def _get_part(self, name: str) -> Part | None:
        if name not in self._parts and self._registry and name in self._registry.get_registrations("metric"):
            self._parts[name] = PartFactory(self._registry).get_part("metric", {"use": name})
        return self._parts.get(name)


def read_values(
    connection: Any, runs: Sequence[StoredRun], suite: str, trials: TrialIndex | None, catalog: MetricCatalog
) -> list[Values]:
    """Return the values of each of `runs` on `trials`, or on all trials of `suite` if that is None."""
    [(suite_size,)] = connection.execute("SELECT trials FROM suites WHERE suite = ?", [suite]).fetchall()
    keys = {metric.storage_key for run in runs for metric in run.metrics.values() if not metric.cost}
    index_by_key = {key: index for index, key in enumerate(sorted(keys))}
    values, weights = np.full((2, len(keys), suite_size), np.nan)
    for batch in itertools.batched(index_by_key, max(_MAX_VALUES_PER_QUERY // suite_size, 1), strict=False):
        series = [(*key, index_by_key[key]) for key in batch]
        scores = connection.execute(_SCORE_QUERY, [encode_json_parameter(series), suite]).fetchnumpy()
        values[scores["series"], scores["position"]] = scores["value"]
        weights[scores["series"], scores["position"]] = scores["weight"]
    selection = trials.positions if trials and len(trials.ids) < suite_size else slice(None)

    def get_series(metric: StoredMetric) -> tuple[Floats, Floats]:
        if metric.cost:
            ones = np.ones(suite_size)[selection]
            return ones * (np.nan if metric.cost.value is None else metric.cost.value), ones
        index = index_by_key[metric.storage_key]
        metric_values = values[index] if metric.stored else catalog.derive_values(metric.metric, values[index])
        return metric_values[selection], weights[index][selection]

    return [{name: get_series(metric) for name, metric in run.metrics.items()} for run in runs]
