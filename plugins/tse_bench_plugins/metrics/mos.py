"""Quality metrics: mean opinion scores (MOS) from 1 to 5, as judges predict them."""

import importlib.util

from tse_bench import InputError, JudgedTrial, Measurement

from .dc_offset import flag_dc_offset, has_dc_offset


def _check_offset(trial: JudgedTrial, score: float) -> Measurement:
    return flag_dc_offset(score) if has_dc_offset(trial.output) else Measurement(score)


class _OpinionScore:
    direction, digits, silence = "higher", 3, 1.0
    value_range = (1.0, 5.0)
    predicted_quality = True


class P808(_OpinionScore):
    label, column_priority = "P.808", 6
    needs = ("p808:output",)

    def measure(self, trial: JudgedTrial) -> Measurement:
        return _check_offset(trial, trial.verdict("p808"))


class Utmos(_OpinionScore):
    label, column_priority = "UTMOS", 11
    needs = ("utmos:output",)

    def measure(self, trial: JudgedTrial) -> Measurement:
        return _check_offset(trial, trial.verdict("utmos"))


class DistillMos(_OpinionScore):
    label, column_priority = "Distill-MOS", 11
    needs = ("distill-mos:output",)

    def __init__(self) -> None:
        if not importlib.util.find_spec("distillmos"):
            raise InputError("it needs the package distillmos: in the tse-bench checkout, pip install '.[distill-mos]'")

    def measure(self, trial: JudgedTrial) -> Measurement:
        return _check_offset(trial, trial.verdict("distill-mos"))


class Overall(_OpinionScore):
    label, aspect = "OVRL", "overall"
    column_priority = None
    needs = ("dnsmos-p835:output",)

    def measure(self, trial: JudgedTrial) -> Measurement:
        return _check_offset(trial, trial.verdict("dnsmos-p835")[self.aspect])


class Signal(Overall):
    label, aspect = "SIG", "signal"


class Background(Overall):
    label, aspect = "BAK", "background"
