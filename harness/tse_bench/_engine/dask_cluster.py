"""Starting a local Dask cluster or connecting to a scheduler. Importing this module requires the extra `dask`."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
import loky
import psutil
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr
from loky.backend.process import LokyProcess

from ..errors import ClusterError

log = logging.getLogger("tse_bench")

_POLL_INTERVAL_SECONDS = 1.0
_LOCAL_CLUSTER_CONFIG = {
    "distributed.worker.multiprocessing-method": "loky",  # "spawn" would execute the caller's main script again
    "distributed.worker.daemon": False,  # a daemon process cannot have children, such as a DataLoader's workers
    "distributed.scheduler.allowed-failures": 1,
}


@contextmanager
def connect_cluster(worker_count: int, scheduler: str | None) -> Iterator[Client]:
    """Yield a client of `scheduler` once it has a worker, or of `worker_count` local workers if `scheduler` is None."""
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        cluster = scheduler or _start_local_cluster(stack, worker_count)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        address = client.scheduler.address
        try:
            _wait_for_worker(client)
            yield client
        except Exception as error:
            if client.status == "running":
                raise
            raise ClusterError(
                f"The connection to the scheduler {address} was lost. Restart it and run again."
            ) from error


def wait_for_futures(client: Client, futures: Sequence[Future[Any]]) -> None:
    """Wait until all `futures` are done. Warn if the cluster loses all its workers."""
    while wait(futures, timeout=_POLL_INTERVAL_SECONDS).not_done:
        _wait_for_worker(client)


def _wait_for_worker(client: Client) -> None:
    """There is no timeout, since a cluster's jobs may be queued for hours."""
    has_warned = False
    while client.status == "running":
        if client.nthreads():
            return
        if not has_warned and client.scheduler and not client.cluster:  # a local cluster restarts its workers itself
            log.warning(f"The scheduler {client.scheduler.address} has no workers. Waiting for one to connect.")
            has_warned = True
        time.sleep(_POLL_INTERVAL_SECONDS)
    raise ConnectionError(f"client.status is {client.status!r}; expected 'running'")


def _start_local_cluster(stack: ExitStack, worker_count: int) -> LocalCluster:
    # Dask sets these variables in this process whenever it starts or restarts a worker.
    variable_names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    thread_count = max(1, loky.cpu_count() // worker_count)
    LokyProcess.kill = _kill_process  # Dask kills a worker that is busy at shutdown; loky's Popen has no `kill`
    stack.enter_context(dask.config.set(_LOCAL_CLUSTER_CONFIG))
    stack.enter_context(_preserve_environment(variable_names))
    with _preserve_environment(variable_names):
        cluster = LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            env=dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(thread_count)),
        )
    return stack.enter_context(cluster)


def _kill_process(process: LokyProcess) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(process.pid).kill()


@contextmanager
def _preserve_environment(variable_names: Sequence[str]) -> Iterator[None]:
    original_values = {name: os.environ[name] for name in variable_names if name in os.environ}
    try:
        yield
    finally:
        for name in variable_names:
            os.environ.pop(name, None)
        os.environ.update(original_values)
