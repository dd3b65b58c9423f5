"""Helpers for generated audio: seeded random integers, 16-bit quantisation and memoization."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tse_bench import Audio, InputError, LazyAudio

Samples = NDArray[np.floating]


def draw_integer(name: str, purpose: str) -> int:
    """Return a pseudo-random 64-bit integer that depends only on `name` and `purpose`, not on list or machine."""
    return int.from_bytes(hashlib.sha256(f"1986:{purpose}:{name}".encode()).digest()[:8])


def quantise_to_pcm16(samples: Samples) -> Audio:
    """Quantise `samples` as libsndfile does for a 16-bit WAV file: round to 32 bits, then drop the low 16."""
    pcm32_values = np.rint(samples.astype(float) * 2**31)
    pcm16_values = np.floor(pcm32_values / 2**16).clip(-32768, 32767)
    return (pcm16_values / 32768).astype(np.float32)


def count_samples(path: Path) -> int:
    """Return the length of the audio file at `path`, from its header."""
    import soundfile

    try:
        with soundfile.SoundFile(path) as file:
            return int(file.frames)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is damaged." if path.exists() else f"{path} does not exist.") from error


def memoize_recent[Function: Callable[..., object]](function: Function) -> Function:
    """Cache the last 32 results of `function`. An entry is invalid once a file among its arguments changes.

    A mixture and its talkers are separate clips that are read consecutively, so they share one computation.
    """

    @lru_cache(maxsize=32)
    def call_cached(arguments: tuple[Hashable, ...], _file_signatures: Hashable) -> object:
        return function(*arguments)

    @wraps(function)
    def wrapper(*arguments: Any) -> object:
        return call_cached(arguments, tuple(_iterate_file_signatures(arguments)))

    return cast(Function, wrapper)


def _iterate_file_signatures(value: object) -> Iterator[Hashable]:
    if isinstance(value, LazyAudio):
        yield from _iterate_file_signatures(value.arguments)
    elif isinstance(value, tuple):
        for item in value:
            yield from _iterate_file_signatures(item)
    elif isinstance(value, Path) and value.exists():
        file_stat = value.stat()
        yield file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns
