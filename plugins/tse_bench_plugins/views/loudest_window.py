"""CDCS's views of an enrollment: its loudest two seconds that start early, in the middle and late."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tse_bench import RATE, Audio, fit_length

VIEW_SAMPLES = 2 * RATE
HOP_LENGTH = 160


@dataclass(frozen=True)
class LoudestInThird:
    third: int

    def cut(self, enrollment: Audio) -> Audio:
        last_start = len(enrollment) - VIEW_SAMPLES
        if last_start <= 0:
            return fit_length(enrollment, VIEW_SAMPLES)
        starts = _list_starts(last_start)
        candidate_starts = starts[np.minimum(3 * starts // last_start, 2) == self.third]
        if not candidate_starts.size:
            candidate_starts = starts[[np.abs(2 * starts - self.third * last_start).argmin()]]
        return find_loudest_window(enrollment, VIEW_SAMPLES, candidate_starts)


early, middle, late = (partial(LoudestInThird, third) for third in range(3))


def find_loudest_window(audio: Audio, length: int, starts: NDArray[np.int64] | None = None) -> Audio:
    """Return the `length` samples with the highest energy, and the earliest such window in a tie."""
    if len(audio) <= length:
        return audio
    starts = _list_starts(len(audio) - length) if starts is None else starts
    energy = np.zeros(len(audio) + 1)
    np.square(audio, dtype=float, out=energy[1:])
    energy.cumsum(out=energy)
    start = starts[(energy[starts + length] - energy[starts]).argmax()]
    return audio[start : start + length]


def _list_starts(last_start: int) -> NDArray[np.int64]:
    return np.append(np.arange(0, last_start, HOP_LENGTH), last_start)
