"""Running a program so that an interrupt also ends all its descendants."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_POLL_INTERVAL_SECONDS = 0.25
_TERMINATION_TIMEOUT_SECONDS = 5


def run_process_tree(arguments: Sequence[str], working_directory: Path) -> int:
    """Run `arguments` and return the exit status. The program's stdout goes to stderr, since stdout is for results.

    On an exception, such as `KeyboardInterrupt`, every process of the tree gets SIGTERM, and SIGKILL after a timeout.
    """
    with subprocess.Popen(arguments, cwd=working_directory, stdin=subprocess.DEVNULL, stdout=sys.__stderr__) as process:
        processes = {psutil.Process(process.pid)}
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_INTERVAL_SECONDS)
                # Ctrl-C ends a shell but not its background jobs, which cannot be found once they are orphaned.
                _add_descendants(processes)
        except BaseException:
            _add_descendants(processes)
            _terminate_processes(processes)
            raise


def _add_descendants(processes: set[psutil.Process]) -> None:
    """Add the descendants of `processes`, and remove the processes that have exited."""
    visited: set[psutil.Process] = set()
    for process in list(processes):
        if process not in visited:
            try:
                visited.update(process.children(recursive=True))
            except psutil.NoSuchProcess:
                processes.remove(process)
    processes.update(visited)


def _terminate_processes(processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    _, running_processes = psutil.wait_procs(processes, timeout=_TERMINATION_TIMEOUT_SECONDS)
    for process in running_processes:
        with suppress(psutil.Error):
            process.kill()
