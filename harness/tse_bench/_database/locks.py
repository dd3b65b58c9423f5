"""Lock files that mark active runs and commands. The operating system releases them if the process is killed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

RUN_LOCK_PATTERN = "run-" + "[0-9a-f]" * 12  # a glob that excludes the user's own files


def get_run_lock_path(workspace: Path, run_id: str) -> Path:
    """Return the lock file of a run or command. `run_id` has 12 hexadecimal digits."""
    return workspace / "locks" / f"run-{run_id}"


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold the run lock at `path`, and delete its file afterwards."""
    from filelock import FileLock

    lock = FileLock(path, thread_local=False)
    with acquire_cleanup_lock(path.parents[1]):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
        path.unlink(missing_ok=True)


def acquire_cleanup_lock(workspace: Path) -> AbstractContextManager[object]:
    """`clean` holds this lock while it deletes files, so that no run starts meanwhile."""
    from filelock import FileLock

    return FileLock(workspace / "locks" / "clean").acquire()


def is_locked(path: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        if path.exists():
            with FileLock(path, timeout=0):
                pass
    except Timeout:
        return True
    except OSError:  # a read-only workspace
        pass
    return False
