"""Distributing work over the machine's cores.

The workers are processes: PESQ's C code keeps its state in globals, and threads that read short files mostly wait for
the GIL. loky starts them without executing the user's main script again, so this also works in a notebook and on
Windows. They are reused, and exit after ten idle seconds.
"""

import functools
import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any

_TASKS_PER_WORKER = 2  # one running and one queued
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # glibc would return each clip's memory to the system, and fault it in again for the next clip.
    **dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**25)),
}


class ProcessPool:
    """A worker for each usable core but one. `max_processes` includes the calling process."""

    def __init__(self, max_processes: int) -> None:
        self._max_processes = max_processes
        self._pending_futures: list[Future[Any]] = []

    def try_submit[Value](self, function: Callable[..., Value], *arguments: object) -> Future[Value] | None:
        """Start `function(*arguments)` in a worker, or return None if all are busy and the caller should run it."""
        self._pending_futures = [future for future in self._pending_futures if not future.done()]
        if self._max_processes < 2 or len(self._pending_futures) >= _TASKS_PER_WORKER * self._worker_count:
            return None
        try:
            return self._submit_task(function, *arguments)
        except BrokenExecutor:  # a worker has just died; the next call starts new workers
            return None

    def run_isolated[Value](self, function: Callable[..., Value], *arguments: object) -> Value:
        """Run `function(*arguments)` as the pool's only task, so that `BrokenExecutor` is attributable to it."""
        wait(self._pending_futures)
        return self._submit_task(function, *arguments).result()

    def _submit_task[Value](self, function: Callable[..., Value], *arguments: object) -> Future[Value]:
        import loky

        executor = loky.get_reusable_executor(self._worker_count, env=_WORKER_ENVIRONMENT, initializer=_ignore_sigint)
        self._pending_futures.append(executor.submit(_call_in_directory, Path.cwd(), function, *arguments))
        return self._pending_futures[-1]

    @functools.cached_property
    def _worker_count(self) -> int:
        import loky

        return min(loky.cpu_count(), self._max_processes) - 1


def make_completed_future[Value](value: Value) -> Future[Value]:
    """Return a future with the result `value`, for a task that ran in the calling process."""
    future = Future[Value]()
    future.set_result(value)
    return future


def _call_in_directory[Value](working_directory: Path, function: Callable[..., Value], *arguments: object) -> Value:
    os.chdir(working_directory)
    return function(*arguments)


def _ignore_sigint() -> None:
    """The main process handles Ctrl-C, and lets its workers finish their tasks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
