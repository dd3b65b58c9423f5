"""Running batches on Dask workers. They share the workspace's files, and only this process writes the database."""

import gc
import multiprocessing
import os
import pickle
import re
import secrets
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._cache.file_cache import Cache, Original
from .._config.model_sets import ModelSet
from .._config.overrides import Overrides
from .._config.panels import Panel
from .._config.parts import PartFactory
from .._config.systems import System
from .._config.toml_layers import NameOrFile
from .._plugins.import_isolation import get_plugin_path_entries
from .._plugins.registry import Registry
from ..errors import ClusterError, InputError
from .call_results import CallResult
from .inference import TrialRecord
from .job import Batch, FinishedBatch, Job
from .metrics.resolution import resolve_metric
from .part_executor import PartExecutor

if TYPE_CHECKING:
    from distributed import Client

_MAIN_ATTRIBUTES = ("__file__", "__spec__")
_MAX_PENDING_BATCHES = 256
_batch_lock = threading.Lock()
_job_by_id: dict[str, tuple[Job, PartExecutor]] = {}  # on a worker: the current job


@dataclass(frozen=True)
class _JobSpecification:
    """The picklable arguments from which a worker rebuilds a `Job`."""

    id: str  # differs between the passes of a sweep
    working_directory: Path
    workspace: Path
    main_module_attributes: dict[str, object]
    pickled_plugins: bytes
    plugin_paths: set[str]  # the entries that plugin files added to sys.path, which local workers inherit
    device: str
    nonce: str
    systems: list[NameOrFile] | list[System]
    overrides: list[Overrides]  # for each system
    selector: str | None  # for an external separator's outputs; by name, since a part cannot be pickled
    models: NameOrFile
    judges: NameOrFile
    metrics: list[str]
    part_identities: list[str]
    failures: dict[str, CallResult]
    resumed_nonces: dict[str, str]


def connect_workers(job: Job, worker_count: int, scheduler: str | None) -> AbstractContextManager[Client | None]:
    """Return a context with a Dask client, or with None if `job` runs in this process."""
    if not scheduler and (worker_count == 1 or not job.model_parts):  # metrics use every core without Dask
        return nullcontext()
    try:
        from .dask_cluster import connect_cluster
    except ImportError as error:
        raise InputError("--workers and --scheduler need Dask: pip install 'dask[distributed]'") from error
    return connect_cluster(worker_count, scheduler)


def run_batches_on_cluster(
    client: Client, job: Job, executor: PartExecutor, batches: Iterable[Batch], device: str
) -> Iterator[FinishedBatch]:
    """Yield the results in the order of `batches`. A worker's crash fails one trial of one system."""
    from distributed import KilledWorker

    from .dask_cluster import wait_for_futures
    from .plugin_pickling import pickle_plugins

    specification = _JobSpecification(
        id=secrets.token_hex(8),
        working_directory=job.working_directory,
        workspace=executor.cache.workspace.absolute(),
        main_module_attributes={name: getattr(sys.modules["__main__"], name, None) for name in _MAIN_ATTRIBUTES},
        pickled_plugins=pickle_plugins(job.parts.registry.plugins),
        plugin_paths=get_plugin_path_entries(),
        device=device,
        nonce=job.parts.nonce,
        systems=list(job.recipes) or [replace(system, selector=None) for system in job.systems],
        overrides=[system.overrides for system in job.systems],
        selector=None if job.recipes or not job.systems[0].selector else job.systems[0].selector.name,
        models=job.models,
        judges=job.judges,
        metrics=[metric.name for metric in job.metrics],
        part_identities=job.part_identities,
        failures=executor.failures,
        resumed_nonces=executor.resumed_nonces,
    )
    dask_executor = client.get_executor(pure=False)
    pending_futures = deque[tuple[Batch, Future[FinishedBatch]]]()

    def submit_batch(batch: Batch, system_slice: slice) -> Future[FinishedBatch]:
        return dask_executor.submit(
            _run_batch, specification, batch, system_slice, executor.cache.get_originals(batch.digests)
        )

    def run_trial(batch: Batch, trial_index: int, system_index: int) -> TrialRecord:
        trial = batch.trials[trial_index]
        trial_batch = Batch([trial], batch.external_records and [batch.external_records[trial_index]])
        future = submit_batch(trial_batch, slice(system_index, system_index + 1))
        wait_for_futures(client, [future])
        try:
            return future.result().records[0][0]
        except KilledWorker:
            return TrialRecord(trial, "its worker process crashed repeatedly, or was killed for lack of memory")

    def collect_batch() -> FinishedBatch:
        batch, future = pending_futures.popleft()
        wait_for_futures(client, [future])
        try:
            result = future.result()
        except KilledWorker:
            # Dask attributes a crash to every task assigned to the worker, so each retry must be the only task.
            wait_for_futures(client, [pending_future for _, pending_future in pending_futures])
            records = [
                [run_trial(batch, trial_index, system_index) for trial_index in range(len(batch.trials))]
                for system_index in range(len(job.systems))
            ]
            return FinishedBatch(records, seconds=0, device=device)
        return result._replace(seconds=result.seconds / max(1, len(client.nthreads())))

    for batch in batches:
        pending_futures.append((batch, submit_batch(batch, slice(None))))
        if len(pending_futures) >= _MAX_PENDING_BATCHES:
            yield collect_batch()
    while pending_futures:
        yield collect_batch()


def _run_batch(
    specification: _JobSpecification, batch: Batch, system_slice: slice, originals: dict[str, Original]
) -> FinishedBatch:
    with _batch_lock:
        if specification.id not in _job_by_id:
            _job_by_id.clear()
            gc.collect()  # the previous job's models are in reference cycles
            _job_by_id[specification.id] = _rebuild_job(specification)
        job, executor = _job_by_id[specification.id]
        executor.cache.originals = originals
        return replace(job, systems=job.systems[system_slice]).start_batch(executor, batch).finish()


def _rebuild_job(specification: _JobSpecification) -> tuple[Job, PartExecutor]:
    from distributed import get_worker

    if not (specification.workspace / "locks").is_dir():
        raise ClusterError(
            f"A worker cannot see the workspace {specification.workspace}; expected a shared file system."
        )
    os.chdir(specification.working_directory)
    # With device="auto", this index assigns the GPUs of a machine to its workers in turn.
    os.environ["TSE_BENCH_WORKER"] = ["0", *re.findall(r"\d+", str(get_worker().name))][-1]
    # Each plugin file adds its entries again; inherited entries would let it import another plugin's modules.
    sys.path[:] = [entry for entry in sys.path if entry not in specification.plugin_paths]
    # A class from the caller's `__main__` is pickled by value, and its source hash is read from that module's file.
    vars(sys.modules["__main__"]).update(specification.main_module_attributes)
    if multiprocessing.get_start_method() == "loky":  # a local worker's; `multiprocessing.Process` fails with it
        multiprocessing.set_start_method(None, force=True)
    registry = Registry(pickle.loads(specification.pickled_plugins))
    parts = PartFactory(registry, specification.device, specification.nonce)
    models, panel = ModelSet.load(parts.registry, specification.models), Panel.load(parts, specification.judges)
    systems = [
        system if isinstance(system, System) else System.load(parts, models, system, overrides)
        for system, overrides in zip(specification.systems, specification.overrides, strict=True)
    ]
    if specification.selector:
        systems = [replace(systems[0], selector=parts.get_part("selector", {"use": specification.selector}, models))]
    metrics = [resolve_metric(parts, panel, name) for name in specification.metrics]
    job = Job(parts, systems, panel, metrics, judges=specification.judges, models=specification.models)
    if modified_files := [file for part in job.model_parts for file in part.find_modified_sources()]:
        raise ClusterError(f"{modified_files[0]} changed after a worker started. Restart the workers.")
    if job.part_identities != specification.part_identities:
        raise ClusterError("A worker has other code or weights than this command; expected the same environment.")
    executor = PartExecutor(Cache(specification.workspace))
    executor.failures |= specification.failures
    executor.resumed_nonces |= specification.resumed_nonces
    return job, executor
