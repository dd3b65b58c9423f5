"""Speaker confusion metrics: whether the output's waveform is closer to the target or to an interferer."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tse_bench import Audio, JudgedTrial, Measurement, fit_length

from ..dsp.si_sdr import SILENT_DB
from .si_sdr import compute_si_sdr_cached, measure_si_sdr


class WrongSpeaker:
    label, unit, direction, silence = "Wrong speaker", "%", "lower", 100.0
    column_priority = 3
    wrong_talker_threshold = 50
    aligned = native_rate = parallel = binary = per_candidate = True
    needs = ("target", "interferer")

    def measure(self, trial: JudgedTrial) -> Measurement:
        target = compute_si_sdr_cached(trial.output, trial.target)
        interferer = max(compute_si_sdr_cached(trial.output, talker) for talker in trial.interferers.values())
        is_wrong = target < interferer or target == SILENT_DB  # silent for as long as the reference lasts
        return replace(measure_si_sdr(trial), value=100 * is_wrong, counts={"target": target, "interferer": interferer})


class WrongStretches:
    """`WrongSpeaker` for every half second, which detects a change of talker within an utterance.

    Only active segments count: those in which both the output and at least one talker exceed `ACTIVITY_THRESHOLD`.
    """

    label, unit, direction, digits, silence = "Wrong stretches", "%", "lower", 1, 100.0
    column_priority = None
    value_range = (0.0, 100.0)
    aligned = native_rate = parallel = True
    needs = ("target", "interferer")

    SEGMENT_SECONDS = 0.5
    ACTIVITY_THRESHOLD = 0.1  # relative to the clip's mean segment energy: -10 dB

    def measure(self, trial: JudgedTrial) -> Measurement:
        length = len(trial.target)
        segment_count = max(round(length / (self.SEGMENT_SECONDS * trial.rate)), 1)
        clips = (trial.output, trial.target, *trial.interferers.values())
        segment_size = length // segment_count
        inner_products, energies = np.empty((2, len(clips), segment_count))
        for index in range(segment_count):
            segments = np.stack([_get_segment(audio, index, segment_size) for audio in clips])
            energies[:, index] = np.einsum("ci,ci->c", segments, segments)
            inner_products[:, index] = np.einsum("i,ci->c", segments[0], segments)
        is_above_threshold = energies > self.ACTIVITY_THRESHOLD * energies.mean(1, keepdims=True)
        is_active = is_above_threshold[0] & is_above_threshold[1:].any(0)
        # The energy of the output's projection on each talker. It ranks the talkers as SI-SDR does.
        projection_energies = inner_products[1:] ** 2 / np.maximum(energies[1:], 1e-300)
        is_wrong = is_active & (projection_energies[1:].max(0) > projection_energies[0])
        # Without an active segment, the value is that of a silent output.
        wrong_fraction = is_wrong.sum() / is_active.sum() if is_active.any() else 1.0
        second_half = slice(segment_count // 2, None)  # so that a report can compare an utterance's halves
        masks = {
            "wrong": is_wrong,
            "active": is_active,
            "wrong_late": is_wrong[second_half],
            "active_late": is_active[second_half],
        }
        counts = {name: int(mask.sum()) for name, mask in masks.items()}
        return replace(measure_si_sdr(trial), value=100 * float(wrong_fraction), counts=counts)


def _get_segment(audio: Audio, index: int, segment_size: int) -> NDArray[np.float64]:
    """Return the segment number `index` of `audio`, with zero mean."""
    segment = fit_length(audio[index * segment_size : (index + 1) * segment_size], segment_size)
    return segment.astype(float) - segment.mean(dtype=float)
