"""SI-SDR and the metrics derived from it. An output is cut or padded at its end, and never shifted."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tse_bench import JudgedTrial, Measurement

from ..dsp.si_sdr import SILENT_DB, compute_si_sdr
from .alignment import check_alignment
from .memoization import memoize_per_trial

compute_si_sdr_cached = memoize_per_trial(compute_si_sdr)


def measure_si_sdr(trial: JudgedTrial) -> Measurement:
    """Return the output's SI-SDR, with a warning if it is low only because of a lag or resynthesis.

    The other waveform metrics keep that warning, and replace the value with their own.
    """
    if trial.silent:
        return Measurement(SILENT_DB)
    value = compute_si_sdr_cached(trial.output, trial.target)
    return check_alignment(trial.output, trial.target, trial.rate, value)


class SiSdr:
    label, unit, direction, silence = "SI-SDR", "dB", "higher", SILENT_DB
    column_priority = None
    wrong_talker_threshold = -10
    aligned = native_rate = parallel = True
    needs = ("target",)

    def measure(self, trial: JudgedTrial) -> Measurement:
        return measure_si_sdr(trial)


class SiSdrImprovement:
    label, unit, direction = "SI-SDRi", "dB", "higher"
    column_priority = 2
    wrong_talker_threshold = -10
    aligned = native_rate = parallel = True
    needs = ("target", "mixture")

    def measure(self, trial: JudgedTrial) -> Measurement:
        measurement = measure_si_sdr(trial)
        return replace(measurement, value=measurement.value - compute_si_sdr_cached(trial.mixture, trial.target))


class Accuracy:
    """The percentage of trials that a system improves by more than 1 dB, as WeSep reports it."""

    label, unit, direction, binary = "Accuracy", "%", "higher", True
    column_priority = None
    derived_from = "si-sdri"

    def derive(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(values > 1, 100.0, 0.0)
