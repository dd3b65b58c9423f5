"""The signal-to-distortion ratio of BSS Eval (Vincent et al., 2006), for one reference and one estimate.

Unlike SI-SDR, it allows a distortion filter of 512 taps. Its values equal `mir_eval.separation.bss_eval_sources`.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tse_bench import Audio, JudgedTrial, Measurement, fit_length

from ..dsp.energy import compute_energy
from ..dsp.frames import split_frames
from ..dsp.si_sdr import SILENT_DB
from .dc_offset import flag_dc_offset
from .memoization import memoize_per_trial
from .si_sdr import measure_si_sdr

TAP_COUNT = 512
MAX_OFFSET_LOSS_DB = 0.5
_FFT_SIZE = 8 * TAP_COUNT
_BLOCK_SIZE = _FFT_SIZE - TAP_COUNT
_MIN_ENERGY_FRACTION = 1e-12  # float64 resolves no more, so values stay within ±120 dB


class _ReferenceAnalysis:
    """The reference's precomputed spectra and autocorrelation, which all estimates share."""

    def __init__(self, audio: Audio) -> None:
        self._block_count = -(-len(audio) // _BLOCK_SIZE)
        padded = fit_length(audio, self._block_count * _BLOCK_SIZE).astype(float)
        blocks = padded.reshape(self._block_count, _BLOCK_SIZE)
        self._spectra = np.fft.rfft(blocks, _FFT_SIZE).conj()
        self.autocorrelation = self.correlate(audio)
        self.ridge = 1e-11 * self.autocorrelation[0]  # without it, a pure tone makes the filter's equations singular
        self.autocorrelation[0] += self.ridge

    def correlate(self, audio: Audio) -> NDArray[np.float64]:
        """Return the cross-correlation of `audio` with the reference at `TAP_COUNT` lags, by blockwise FFT."""
        padded = fit_length(audio, self._block_count * _BLOCK_SIZE + TAP_COUNT).astype(float)
        blocks = split_frames(padded, _FFT_SIZE, _BLOCK_SIZE)
        return np.fft.irfft((np.fft.rfft(blocks) * self._spectra).sum(0))[:TAP_COUNT]


_analyse_reference = memoize_per_trial(_ReferenceAnalysis)


@memoize_per_trial
def compute_sdr(estimate: Audio, reference: Audio) -> float:
    """Return the SDR in dB of `estimate`, which is cut or padded at its end to the length of `reference`."""
    from scipy.linalg import solve_toeplitz

    estimate = estimate[: len(reference)]
    analysis = _analyse_reference(reference)
    if not (energy := compute_energy(estimate)):
        return SILENT_DB
    correlation = analysis.correlate(estimate)
    distortion_filter = solve_toeplitz(analysis.autocorrelation, correlation)
    # The ridge penalty is added back, since it is not distortion.
    projection_energy = distortion_filter @ (correlation + analysis.ridge * distortion_filter)
    energy_fraction = min(max(projection_energy / energy, _MIN_ENERGY_FRACTION), 1 - _MIN_ENERGY_FRACTION)
    return 10 * math.log10(energy_fraction / (1 - energy_fraction))


def _is_lowered_by_offset(estimate: Audio, reference: Audio, value: float) -> bool:
    """Whether the SDR `value` would rise by more than `MAX_OFFSET_LOSS_DB` without the clips' DC offsets."""
    estimate = estimate[: len(reference)]
    distortion = compute_energy(estimate) / (1 + 10 ** (value / 10))
    if len(estimate) * estimate.mean(dtype=float) ** 2 < 0.05 * distortion:  # too little to matter: skip a second SDR
        return False
    return compute_sdr(estimate - estimate.mean(), reference - reference.mean()) - value > MAX_OFFSET_LOSS_DB


def _measure_sdr(trial: JudgedTrial) -> Measurement:
    if trial.silent:
        return Measurement(SILENT_DB)
    value = compute_sdr(trial.output, trial.target)
    if value < 0 and (alignment := measure_si_sdr(trial)).warning:  # its filter absorbs a short lag
        return replace(alignment, value=value)
    return flag_dc_offset(value) if _is_lowered_by_offset(trial.output, trial.target, value) else Measurement(value)


class Sdr:
    label, unit, direction, silence = "SDR", "dB", "higher", SILENT_DB
    column_priority = None
    aligned = native_rate = parallel = True
    needs = ("target",)

    def measure(self, trial: JudgedTrial) -> Measurement:
        return _measure_sdr(trial)


class SdrImprovement:
    label, unit, direction = "SDRi", "dB", "higher"
    column_priority = None
    aligned = native_rate = parallel = True
    needs = ("target", "mixture")

    def measure(self, trial: JudgedTrial) -> Measurement:
        measurement = _measure_sdr(trial)
        return replace(measurement, value=measurement.value - compute_sdr(trial.mixture, trial.target))
