"""When the output has speech, compared with when each talker does. A voice activity detector judges both."""

import math

import numpy as np
from numpy.typing import NDArray

from tse_bench import RATE, JudgedTrial, Measurement, fit_length

from ..dsp.energy import compute_energy


def _build_speech_mask(trial: JudgedTrial, clip: str, margin_samples: int = 0) -> NDArray[np.bool]:
    """For each sample of the mixture, whether `clip` has speech within `margin_samples` of it."""
    mask = np.zeros(len(trial.mixture), bool)
    for start, stop in trial.verdict("silero-vad", clip):
        mask[max(start - margin_samples, 0) : stop + margin_samples] = True
    return mask


class ActivityF1:
    label, unit, direction, digits = "Activity F1", "%", "higher", 1
    column_priority = 14
    value_range = (0.0, 100.0)
    needs = ("silero-vad:output", "silero-vad:target")

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        output_mask, target_mask = _build_speech_mask(trial, "output"), _build_speech_mask(trial, "target")
        if not target_mask.any():
            return None
        seconds = {
            "output_seconds": np.count_nonzero(output_mask) / RATE,
            "target_seconds": np.count_nonzero(target_mask) / RATE,
            "common_seconds": np.count_nonzero(output_mask & target_mask) / RATE,
        }
        f1 = 2 * seconds["common_seconds"] / (seconds["output_seconds"] + seconds["target_seconds"])
        return Measurement(100 * f1, seconds)


class Leakage:
    """The output's level relative to the mixture's, over the samples in which only interferers speak."""

    label, unit, direction, digits = "Leakage", "dB", "lower", 1
    column_priority = 14
    needs = ("silero-vad:target", "silero-vad:interferer")

    TARGET_MARGIN_SAMPLES = RATE // 4  # the detector misses the quiet start and end of a word
    MIN_SAMPLES = RATE // 2
    FLOOR_DB = -60.0
    value_range = (FLOOR_DB, None)

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        mask = np.logical_or.reduce([_build_speech_mask(trial, name) for name in trial.interferers])
        mask &= ~_build_speech_mask(trial, "target", self.TARGET_MARGIN_SAMPLES)
        output, mixture = fit_length(trial.output, len(mask))[mask], trial.mixture[mask]
        if len(mixture) < self.MIN_SAMPLES or not mixture.any():
            return None
        energy_ratio = compute_energy(output) / compute_energy(mixture)
        level_db = 10 * math.log10(max(energy_ratio, 10 ** (self.FLOOR_DB / 10)))
        return Measurement(level_db, {"seconds": len(mixture) / RATE})
