"""The tags that every suite gets: durations and the target's level, in bands that `--by` can use."""

import bisect
import math
from collections.abc import Mapping, Sequence

from ..audio.samples import RATE
from .sources import ReadResult

DURATION_EDGES_SECONDS = (2, 4, 6, 10)
LEVEL_EDGES_DB = (-5, -2, 2, 5)


def compute_band_tags(read_results: Mapping[str, ReadResult]) -> dict[str, str]:
    """Compute a trial's band tags from the read results of its clips, which are keyed by clip name."""
    tags = {
        tag: _format_band(clip.length / RATE, DURATION_EDGES_SECONDS, "s")
        for tag, name in {"duration": "mixture", "enrollment_duration": "enrollment"}.items()
        if name in read_results and (clip := read_results[name].clip)
    }
    mixture, target = read_results["mixture"], read_results.get("target")
    if mixture.clip and target and target.clip and not target.clip.silent:
        # Talkers and noise are nearly uncorrelated, so the residual energy is the mixture's minus the target's.
        target_energy = target.power * target.clip.length
        residual_energy = mixture.power * mixture.clip.length - target_energy
        level = (
            10 * math.log10(target_energy / residual_energy) if min(residual_energy, target_energy) > 0 else math.inf
        )
        tags["target_level"] = _format_band(level, LEVEL_EDGES_DB, "dB")
    return tags


def _format_band(value: float, edges: Sequence[int], unit: str) -> str:
    """Return the band's label. It starts with a number, which tables use as the sort key."""
    index = bisect.bisect(edges, value)
    if index == 0:
        return f"{edges[0]} {unit} or less"
    return f"{edges[-1]} {unit} or more" if index == len(edges) else f"{edges[index - 1]} to {edges[index]} {unit}"
