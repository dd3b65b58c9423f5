"""Costs as columns: a cost is read like a metric that has the same value on every trial, and no direction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from .._database.runs import StoredMetric, StoredRun
from ..contracts.costs import COSTS, Cost
from ..contracts.scoring import DisplayTraits

_DEFINITION = "cost-1"  # frozen tables hold it: increment it if a cost is measured differently


def add_costs[Run: StoredRun](runs: Sequence[Run], names: Iterable[str]) -> list[Run]:
    """Add each cost in `names` to the metrics of the profiled `runs`. A metric of the same name takes precedence."""
    metric_names = {name for run in runs for name, metric in run.metrics.items() if not metric.cost}
    cost_names = [name for name in names if name in COSTS and name not in metric_names]
    extended_runs = []
    for run in runs:
        metrics = {name: _build_metric(run, run.costs[name]) for name in cost_names if name in run.costs}
        extended_runs.append(replace(run, metrics=run.metrics | metrics) if metrics else run)
    return extended_runs


def _build_metric(run: StoredRun, cost: Cost) -> StoredMetric:
    return StoredMetric(
        run=run.run,
        metric=cost.name,
        position=len(run.metrics),
        definition=_DEFINITION,
        **COSTS[cost.name]._asdict(),
        direction=None,
        is_rate=False,
        meaningful=True,
        display=DisplayTraits(column_priority=None),
        cost=cost,
    )
