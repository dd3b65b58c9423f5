"""Metrics of a system's processing time."""

from tse_bench import RATE, JudgedTrial, Measurement


class RealTimeFactor:
    """Seconds of processing for each second of mixture. It depends on the machine, so it has no direction."""

    label, digits = "RTF", 3
    column_priority = None
    value_range = (0.0, None)
    needs = ("mixture",)

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        if trial.processing_seconds is None:
            return None
        mixture_seconds = len(trial.mixture) / RATE
        warning = f"RTF was timed on {trial.hardware or 'the machine that made the outputs'}, and holds only there"
        return Measurement(trial.processing_seconds / mixture_seconds, weight=mixture_seconds, warning=warning)
