"""How far into the future a system's output depends on its input.

The mixture is replaced by noise from a cut point on. An earlier output sample that changes depends on future input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tse_bench import RATE, Audio
from tse_bench.errors import SystemFailure
from tse_bench.results import StoredRun

ANNOTATION = "look_ahead"

_CUT_COUNT, _CUT_SPACING = 4, 829  # several, in case the output is silent at one


@dataclass(frozen=True)
class LookAhead:
    """The result of the probe."""

    kind: Literal["bounded", "offline", "unknown"]
    milliseconds: float = 0.0
    """The largest observed look-ahead. For an offline system it is a lower bound."""
    reason: str = ""
    """Why it is unknown."""

    @property
    def label(self) -> str:
        return f"{round(self.milliseconds, 1):g} ms" if self.kind == "bounded" else self.kind

    def __str__(self) -> str:
        if self.kind == "unknown":
            return f"Its look-ahead could not be measured: {self.reason}."
        if self.kind == "offline":
            return f"It is offline: its output depends on input at least {self.milliseconds / 1000:.1f} s ahead."
        return f"It looks {self.label} ahead." if self.milliseconds else "It does not look ahead."

    @classmethod
    def from_run(cls, run: StoredRun) -> LookAhead | None:
        """Return the result stored with `run`, or None if it was not probed."""
        annotation = run.provenance.get("annotations", {}).get(ANNOTATION)
        return cls(**annotation) if annotation else None


def measure_look_ahead(system: Callable[[Audio], Audio], mixture: Audio) -> LookAhead:
    """Probe a system. An offline one takes three calls, and others from 7 to about 30.

    Args:
        system: Turns a 16 kHz mixture into the system's 16 kHz output, always with the same enrollment.
        mixture: A few seconds of speech. The system counts as offline if it looks over 40% of this ahead.
    """
    try:
        return _probe_system(system, mixture)
    except SystemFailure as error:
        return LookAhead("unknown", reason=str(error).rstrip("."))


def _probe_system(system: Callable[[Audio], Audio], mixture: Audio) -> LookAhead:
    baseline = system(mixture)
    if _find_first_difference(baseline, system(mixture)) is not None:
        return LookAhead("unknown", reason="the same input gave two different outputs")
    noise = np.random.default_rng(1986).choice([-1, 1], len(mixture)) * np.abs(mixture).max()
    look_aheads: dict[int, int] = {}  # by cut index: samples from the first change

    def measure_at(cut: int) -> int:
        changed = np.concatenate([mixture[:cut], noise[cut:]]).astype(np.float32)
        if (changed_index := _find_first_difference(baseline, system(changed))) is not None:
            look_aheads[cut] = max(cut - changed_index, 0)
        return look_aheads.get(cut, 0)

    last_cut = len(mixture) * 4 // 5
    for cut in range(last_cut, last_cut // 2, -_CUT_SPACING)[:_CUT_COUNT]:
        if measure_at(cut) > cut // 2:
            return LookAhead("offline", 1000 * look_aheads[cut] / RATE)
    if not look_aheads:
        return LookAhead("unknown", reason="changing the mixture did not change the output")

    # A system that works in blocks looks furthest from a block's start to its end. So search for the latest cut
    # that still changes the same output sample, by exponential and then binary search.
    cut, step, is_growing = max(look_aheads, key=look_aheads.__getitem__), 1, True
    while step:
        if cut + step < len(mixture) and measure_at(cut + step) > look_aheads[cut] + step // 2:
            cut += step
        else:
            is_growing = False
        step = 2 * step if is_growing else step // 2
    return LookAhead("bounded", 1000 * max(look_aheads.values()) / RATE)


def _find_first_difference(first: Audio, second: Audio) -> int | None:
    """The harness rounds an output to 16 bits below its peak, so a difference of two such steps is no change."""
    length = min(len(first), len(second))
    peak = max(float(np.abs(output).max(initial=0)) for output in (first, second))
    indices = np.flatnonzero(np.abs(first[:length] - second[:length]) > peak / 2**13)
    if indices.size:
        return int(indices[0])
    return None if len(first) == len(second) else length
