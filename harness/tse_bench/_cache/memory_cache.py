"""A cache without disk access, for one call of `measure`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..audio.samples import Audio
from .file_cache import Cache


class MemoryCache(Cache):
    """Its digests are sequence numbers, since hashing a clip takes longer than computing many metrics."""

    is_persistent = False

    def __init__(self) -> None:
        super().__init__(Path())
        self._clips: dict[object, Audio] = {}
        self._records: dict[str, dict[str, Any]] = {}

    def has_stored_audio(self, digest: str) -> bool:
        return True

    def put_record(self, key: str, record: dict[str, Any]) -> None:
        self._records[key] = record

    def get_record(self, key: str) -> dict[str, Any] | None:
        return self._records.get(key)

    def _compute_digest(self, audio: Audio) -> str:
        return str(len(self._clips))

    def _memoize_audio(self, key: object, load: Callable[[], Audio]) -> Audio:
        if key not in self._clips:
            self._clips[key] = load()
            self._clips[key].flags.writeable = False
        return self._clips[key]
