"""Memoization, which shares computations between the metrics and systems of one trial."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tse_bench import RATE

_MAX_SAMPLES = 15 * 60 * RATE


def memoize_per_trial[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache the last four results of `function`, whose arguments are positional.

    The harness measures a trial's metrics and systems consecutively, and passes them the same read-only arrays.
    So arrays are keyed by identity, without hashing their samples. A call with a writable array is never cached,
    nor is one with a long recording, which the cache would keep in memory.
    """

    @functools.lru_cache(maxsize=4)
    def call_cached(*keys: Any) -> Any:
        return function(*(key.array if isinstance(key, _IdentityKey) else key for key in keys))

    @functools.wraps(function)
    def wrapper(*arguments: Any) -> Any:
        if any(isinstance(argument, np.ndarray) and not _is_cacheable(argument) for argument in arguments):
            return function(*arguments)
        keys = (_IdentityKey(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments)
        return call_cached(*keys)

    return cast(Function, wrapper)


def _is_cacheable(array: NDArray[Any]) -> bool:
    return not array.flags.writeable and array.size <= _MAX_SAMPLES


class _IdentityKey:
    """A cache key that compares by identity. It keeps `array` alive, so that its `id` cannot be reused."""

    def __init__(self, array: object) -> None:
        self.array = array

    def __hash__(self) -> int:
        return id(self.array)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IdentityKey) and self.array is other.array
