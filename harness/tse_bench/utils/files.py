"""Atomic writes, overwrite protection and file change detection."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError

_TIMESTAMP_RESOLUTION_NS = 2 * 10**9  # FAT's, the coarsest

Signature = list[int]


def check_replaceable(path: Path, kind: str, is_kind: Callable[[Path], object]) -> None:
    """Raise `InputError` if `path` is a non-empty file for which `is_kind` is false or raises.

    Call it before writing to a path that the user chose. `kind` is for the message, such as "a JUnit report".
    """
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(Exception):
        if is_kind(path):
            return
    raise InputError(f"{path} is not {kind}, and would be overwritten. Choose another path, or delete the file.")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. Missing parent directories are created."""
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary_path
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def get_file_signature(path: str | Path) -> Signature | None:
    """Return stat fields that change on any rewrite, even with equal size and mtime, or None if `path` is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of 100,000 files would take longer than this call)
    except OSError:
        return None
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def is_settled(signature: Signature) -> bool:
    """Whether the file is old enough that another write is guaranteed to change its signature."""
    return max(signature[2:]) < time.time_ns() - _TIMESTAMP_RESOLUTION_NS
