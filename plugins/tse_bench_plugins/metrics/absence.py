"""Metrics of output suppression: a system should be silent if and only if its target is absent."""

import math

from tse_bench import JudgedTrial

from ..dsp.energy import compute_energy

REJECTION_THRESHOLD_DB = 20.0
"""An output at least this far below the mixture counts as a rejection of the target."""
MAX_SUPPRESSION_DB = 100.0
"""The value of a silent output, instead of infinity. It is about the dynamic range of 16-bit audio."""


def _compute_suppression_db(trial: JudgedTrial) -> float:
    if trial.silent:
        return MAX_SUPPRESSION_DB
    energy_ratio = compute_energy(trial.mixture) / compute_energy(trial.output)
    return min(10 * math.log10(energy_ratio), MAX_SUPPRESSION_DB)


class Suppression:
    label, unit, direction, digits, target_absent = "Suppression", "dB", "higher", 1, True
    column_priority = 13
    value_range = (None, MAX_SUPPRESSION_DB)
    native_rate = parallel = True
    needs = ("mixture",)

    def measure(self, trial: JudgedTrial) -> float:
        return _compute_suppression_db(trial)


class FalseAlarm:
    label, unit, direction, binary, target_absent = "False alarm", "%", "lower", True, True
    column_priority = 4
    native_rate = parallel = True
    needs = ("mixture",)

    def measure(self, trial: JudgedTrial) -> float:
        return 100 * (_compute_suppression_db(trial) < REJECTION_THRESHOLD_DB)


class FalseRejection:
    label, unit, direction, binary = "False rejection", "%", "lower", True
    column_priority = 5
    native_rate = parallel = True
    needs = ("mixture",)

    def measure(self, trial: JudgedTrial) -> float:
        return 100 * (_compute_suppression_db(trial) >= REJECTION_THRESHOLD_DB)
