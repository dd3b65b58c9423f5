"""Splitting a signal into frames without copying it."""

from typing import Any

from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


def split_frames(signal: NDArray[Any], size: int, hop: int) -> NDArray[Any]:
    """Return a view of `signal` with one row per complete frame of `size` samples, at intervals of `hop` samples."""
    return sliding_window_view(signal, size)[::hop] if len(signal) >= size else signal[:0].reshape(0, size)
