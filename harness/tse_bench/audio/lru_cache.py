"""Memoization by audio content, for parts that receive the same clip repeatedly."""

import hashlib
import threading
from collections.abc import Callable

from cachetools import LRUCache

from .samples import Audio


class AudioLru[Value]:
    """Holds a value for each of the most recently used clips, up to `samples` samples in total. It is thread-safe."""

    def __init__(self, samples: int = 4_000_000) -> None:
        self._lock = threading.Lock()
        self._entries = LRUCache[bytes, tuple[int, Value]](samples, getsizeof=lambda entry: entry[0])

    def get(self, audio: Audio, compute: Callable[[Audio], Value]) -> Value:
        """Return `compute(audio)`, or its earlier result for the same samples."""
        key = hashlib.sha256(audio.tobytes()).digest()
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            entry = len(audio), compute(audio)
            if len(audio) <= self._entries.maxsize:
                with self._lock:
                    self._entries[key] = entry
        return entry[1]
