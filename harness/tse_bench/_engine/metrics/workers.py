"""Measuring `parallel` metrics on all cores."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from pickle import PicklingError
from typing import Any

from ..._cache.file_cache import Cache, Original
from ...utils.process_pool import ProcessPool, make_completed_future
from .evaluation import MetricRequest, MetricResult, evaluate_metrics

_TRIALS_PER_PROCESS = 32  # fewer are done before a worker has started


class MetricWorkers:
    """Evaluates requests in this process, and in others too if the job has a high enough `trial_count` for that."""

    def __init__(self, cache: Cache, trial_count: int = 0) -> None:
        self._cache, self._pool = cache, ProcessPool(trial_count // _TRIALS_PER_PROCESS)

    def submit(self, requests: Sequence[MetricRequest]) -> Future[list[MetricResult]]:
        """Start on `requests`. If every worker is busy, evaluate them in this process."""
        if not requests:
            return make_completed_future([])
        future = self._pool.try_submit(self._create_task(requests))
        return future or make_completed_future(self._evaluate_locally(requests))

    def wait_for_results(
        self, future: Future[list[MetricResult]], requests: Sequence[MetricRequest]
    ) -> list[MetricResult]:
        """Wait for the future that `submit` gave for `requests`."""
        try:
            return future.result()
        except PicklingError:  # a metric holds a lock or a session, and so cannot leave this process
            return self._evaluate_locally(requests)
        except BrokenExecutor:
            return [self._evaluate_isolated(request) for request in requests]

    def _evaluate_isolated(self, request: MetricRequest) -> MetricResult:
        try:
            return self._pool.run_isolated(self._create_task([request]))[0]
        except BrokenExecutor:
            return MetricResult(failure="the process that measured it crashed, or was killed for lack of memory")

    def _create_task(self, requests: Sequence[MetricRequest]) -> Callable[[], list[MetricResult]]:
        clips = (clip for request in requests for clip in (request.output, *request.trial.clips.values()))
        originals = self._cache.get_originals(clip.digest for clip in clips)
        return functools.partial(_evaluate_in_worker, self._cache.workspace.absolute(), originals, requests)

    def _evaluate_locally(self, requests: Sequence[MetricRequest]) -> list[MetricResult]:
        # Idle BLAS threads would occupy the workers' cores.
        with _get_thread_pool_controller().limit(limits=1, user_api="blas"):
            return evaluate_metrics(self._cache, requests)


def _evaluate_in_worker(
    workspace: Path, originals: dict[str, Original], requests: Sequence[MetricRequest]
) -> list[MetricResult]:
    cache = _open_cache(workspace)
    cache.originals = originals
    return evaluate_metrics(cache, requests)


@functools.lru_cache(maxsize=1)
def _open_cache(workspace: Path) -> Cache:
    return Cache(workspace)


@functools.cache
def _get_thread_pool_controller() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
