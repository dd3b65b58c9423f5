"""Splitting a network's long input into overlapping windows, and joining the outputs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_windows(length: int, size: int, overlap: int) -> list[slice]:
    """Cover `length` items with the fewest equal windows of at most `size`. Neighbours share at least `overlap`."""
    if length <= size:
        return [slice(0, length)]
    window_count = math.ceil((length - overlap) / (size - overlap))
    size = math.ceil((length - overlap) / window_count) + overlap
    starts = (index * (length - size) // (window_count - 1) for index in range(window_count))
    return [slice(start, start + size) for start in starts]


def splice_windows(segments: Sequence[NDArray[Any]], spans: Sequence[slice]) -> NDArray[Any]:
    """Join discrete `segments`, such as tokens, located at `spans`. Each boundary is the midpoint of an overlap."""
    midpoints = [(left.stop + right.start) // 2 for left, right in pairwise(spans)]
    boundaries = [0, *midpoints, spans[-1].stop]
    trimmed_segments = [
        segment[start - span.start : stop - span.start]
        for segment, span, (start, stop) in zip(segments, spans, pairwise(boundaries), strict=False)
    ]
    return np.concatenate(trimmed_segments)
