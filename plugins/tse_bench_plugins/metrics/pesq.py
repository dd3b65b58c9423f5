"""Perceptual evaluation of speech quality (ITU-T P.862), by the `pesq` package.

Where the target has too little speech it is undefined, whatever the output is.
"""

import importlib.util
from dataclasses import replace

import numpy as np

from tse_bench import RATE, Audio, InputError, JudgedTrial, Measurement
from tse_bench.audio.samples import is_silent

from ..dsp.windows import compute_windows
from .alignment import get_scaled_pair
from .si_sdr import measure_si_sdr


class Pesq:
    """Wide band at 16 kHz, and narrow band at 8 kHz, as papers report it."""

    label, direction, digits = "PESQ", "higher", 3
    column_priority: int | None = 8
    value_range = (1.0, 4.644)
    aligned = native_rate = parallel = True
    needs = ("target",)

    BAND_AT_16_KHZ = "wb"
    # The C code overflows its buffers beyond 50 utterances. Each needs 0.2 s and an equal pause, so 18 s is safe.
    MAX_WINDOW_SECONDS = 18
    MIN_SCORE = 1.0

    def __init__(self) -> None:
        if not importlib.util.find_spec("pesq"):
            raise InputError("it needs a compiled package: pip install pesq")

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        target, output = get_scaled_pair(trial)
        spans = compute_windows(len(target), self.MAX_WINDOW_SECONDS * trial.rate, 0)
        scores = [self._score_window(target[span], output[span], trial.rate) for span in spans]
        defined_scores = [score for score in scores if score is not None]
        if not defined_scores:
            return None
        value, warning = self.MIN_SCORE if trial.silent else float(np.mean(defined_scores)), None
        if (alignment := measure_si_sdr(trial)).warning_kind == "resynthesis":  # PESQ itself compensates for a lag
            return replace(alignment, value=value)
        if len(spans) > 1:
            warning = f"PESQ of a clip over {self.MAX_WINDOW_SECONDS} s is the mean over its pieces"
        elif trial.rate != RATE:
            warning = "PESQ is narrow band, since the mixture is at 8 kHz"
        return Measurement(value, warning=warning)

    def _score_window(self, target: Audio, output: Audio, rate: int) -> float | None:
        if is_silent(target):
            return None
        if not is_silent(output) and (score := self._call_pesq(target, output, rate)) > 0:
            return score
        return self.MIN_SCORE if self._call_pesq(target, target, rate) > 0 else None

    def _call_pesq(self, target: Audio, output: Audio, rate: int) -> float:
        """Return the score, or else a negative error code or NaN."""
        import pesq

        band = self.BAND_AT_16_KHZ if rate == RATE else "nb"
        return float(pesq.pesq(rate, target, output, band, on_error=pesq.PesqError.RETURN_VALUES))


class NarrowBandPesq(Pesq):
    label, BAND_AT_16_KHZ = "PESQ-NB", "nb"
    column_priority = None
    value_range = (1.0, 4.549)
