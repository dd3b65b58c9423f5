"""Deleting runs, and garbage collection of the audio and cache records that no run refers to."""

import json
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from .._cache.file_cache import AUDIO_FORMATS, Cache
from ..errors import InputError
from .connection import RUN_TABLES, SUITE_TABLES, open_read_only
from .locks import RUN_LOCK_PATTERN, acquire_cleanup_lock, acquire_lock, get_run_lock_path, is_locked

REFERENCED_AUDIO = """
    SELECT unnest([mixture, enrollment, target, interferer] || other_interferers || map_values(narrow)) AS audio
    FROM trials
    UNION SELECT unnest([audio, narrow]) FROM outputs
    UNION SELECT unnest([audio, narrow]) FROM candidates
"""


def acquire_workspace_lock(workspace: Path) -> AbstractContextManager[None]:
    """Block `clean` while this command uses files that no stored run refers to yet."""
    return acquire_lock(get_run_lock_path(workspace, secrets.token_hex(6)))


def delete_runs(connection: Any, run_ids: Sequence[str]) -> None:
    for table in RUN_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE list_contains(?, run)", [run_ids])
    for table in SUITE_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE suite NOT IN (SELECT suite FROM runs)")


def clean_workspace(workspace: Path, *, everything: bool) -> int:
    """Delete the audio that no run refers to, and with `everything` all cached work. Return the bytes freed."""
    with open_read_only(workspace):  # before anything is written, in case this is no workspace
        pass
    with acquire_cleanup_lock(workspace):
        for path in (workspace / "locks").glob(RUN_LOCK_PATTERN):
            if is_locked(path):  # otherwise a killed command left it
                raise InputError(f"A run is under way in {workspace}. Clean it when that has finished.")
            path.unlink(missing_ok=True)
        with open_read_only(workspace) as connection:
            referenced = {digest for (digest,) in connection.execute(REFERENCED_AUDIO).fetchall()}
        cache = Cache(workspace)
        audio_paths = _list_cache_files(cache.audio_directory, *AUDIO_FORMATS)
        record_paths = _list_cache_files(cache.record_directory, "json")
        garbage_paths = [path for path in audio_paths if path.stem not in referenced]
        garbage_paths += [path for path in record_paths if everything or _is_orphan(path, referenced)]
        byte_count = sum(path.stat().st_size for path in garbage_paths)
        for path in garbage_paths:
            path.unlink()
    return byte_count


def _list_cache_files(directory: Path, *extensions: str) -> list[Path]:
    """List only what the cache wrote: files named by a digest, and temporary files of killed processes."""
    digit = "[0-9a-f]"
    names = [*(f"{digit * 32}.{extension}" for extension in extensions), f".{digit * 16}.tmp"]
    return [path for name in names for path in directory.glob(f"{digit * 2}/{name}")]


def _is_orphan(path: Path, referenced: set[str]) -> bool:
    with suppress(ValueError):
        fields = json.loads(path.read_bytes())
        is_unreferenced = fields.get("clip") and fields["clip"][0] not in referenced
        return path.suffix == ".tmp" or bool(fields.get("is_temporary") or is_unreferenced)
    return True
