"""Short-time objective intelligibility (Taal et al., 2011) and its extended form (Jensen and Taal, 2016).

The values are those of `pystoi`. Here the two metrics share their analysis, and all systems share the target's.
Where the target has too little speech they are undefined, whatever the output is.
"""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tse_bench import Audio, JudgedTrial, Measurement, fit_length
from tse_bench.audio.samples import normalise_extreme_level

from ..dsp.frames import split_frames
from .alignment import get_scaled_pair
from .memoization import memoize_per_trial
from .si_sdr import measure_si_sdr

Array = NDArray[np.float64]

ANALYSIS_RATE = 10_000
FRAME_SIZE = 256
HOP_SIZE = 128
FFT_SIZE = 512
SEGMENT_FRAMES = 30  # over which the envelopes are compared
DYNAMIC_RANGE_DB = 40  # frames in which the target is further below its maximum are dropped
CLIPPING_FACTOR = 1 + 10 ** (15 / 20)  # keeps each band's signal-to-distortion ratio above −15 dB

_EPSILON = np.finfo(float).eps
_WINDOW = np.hanning(FRAME_SIZE + 2)[1:-1]
_BAND_EDGES = np.rint(150 * 2 ** (np.arange(-0.5, 15) / 3) * FFT_SIZE / ANALYSIS_RATE).astype(int)  # 15 third octaves


class Stoi:
    label, direction, digits = "STOI", "higher", 3
    column_priority: int | None = None
    value_range = (-1.0, 1.0)
    aligned = native_rate = parallel = True
    needs = ("target",)

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        target = _analyse_target(trial.target, trial.rate)
        if not target.has_enough_speech:
            return None
        return replace(measure_si_sdr(trial), value=0.0 if trial.silent else self._compute_score(trial, target))

    def _compute_score(self, trial: JudgedTrial, target: _TargetAnalysis) -> float:
        output = _compute_output_segments(trial.output, trial.target, trial.rate)
        gains = target.norms / (_compute_norms(output, 0) + _EPSILON)
        clipped = np.minimum(output * gains, target.clipping_bound)
        return float(np.einsum("tbs,tbs->bs", _standardise(clipped, 0), target.time_standardised).mean())


class Estoi(Stoi):
    label = "ESTOI"
    column_priority = 10

    def _compute_score(self, trial: JudgedTrial, target: _TargetAnalysis) -> float:
        segments = _compute_output_segments(trial.output, trial.target, trial.rate)
        if np.count_nonzero(segments[:, 0] > 1e-12, axis=0).min() < 2:
            return _compute_dithered_estoi(trial)
        output = _standardise(_standardise(segments, 0), 1)
        return float(np.einsum("tbs,tbs->ts", output, target.time_band_standardised).mean())


def _compute_dithered_estoi(trial: JudgedTrial) -> float:
    """Use pystoi, whose dither resolves the 0/0 of a segment in which the output has only one non-zero frame."""
    from pystoi import stoi

    random_state = np.random.get_state()
    np.random.seed(0)  # it draws from the global generator
    try:
        return float(stoi(*get_scaled_pair(trial), trial.rate, extended=True))
    finally:
        np.random.set_state(random_state)


class _TargetAnalysis:
    """The target's precomputed statistics. Its arrays have the axes of `extract_segments`."""

    def __init__(self, audio: Audio, rate: int) -> None:
        windowed = _window_frames(_resample_audio(normalise_extreme_level(audio), rate))
        levels = 20 * np.log10(_compute_norms(windowed, 1)[:, 0] + _EPSILON)
        self._is_active = levels > levels.max(initial=-math.inf) - DYNAMIC_RANGE_DB
        self.has_enough_speech = self._is_active.sum() > SEGMENT_FRAMES
        if self.has_enough_speech:
            segments = self.extract_segments(windowed)
            self.norms, self.clipping_bound = _compute_norms(segments, 0), segments * CLIPPING_FACTOR
            self.time_standardised = _standardise(segments, 0)
            self.time_band_standardised = _standardise(self.time_standardised, 1)

    def extract_segments(self, windowed: Array) -> Array:
        """Return the band envelopes of the frames where the target is active, with axes (frame, band, segment)."""
        active_frames = windowed[self._is_active]
        overlap_added = np.zeros((len(active_frames) + 1, HOP_SIZE))
        overlap_added[:-1] = active_frames[:, :HOP_SIZE]
        overlap_added[1:] += active_frames[:, HOP_SIZE:]
        spectra = np.fft.rfft(_window_frames(overlap_added.ravel()), FFT_SIZE)[:, : _BAND_EDGES[-1]]
        bands = np.sqrt(np.add.reduceat(spectra.real**2 + spectra.imag**2, _BAND_EDGES[:-1], axis=1))
        return sliding_window_view(np.ascontiguousarray(bands.T), SEGMENT_FRAMES, axis=1).transpose(2, 0, 1)


_analyse_target = memoize_per_trial(_TargetAnalysis)


@memoize_per_trial
def _compute_output_segments(output: Audio, target: Audio, rate: int) -> Array:
    resampled = _resample_audio(normalise_extreme_level(fit_length(output, len(target))), rate)
    return _analyse_target(target, rate).extract_segments(_window_frames(resampled))


def _window_frames(signal: Array) -> Array:
    # The reference implementation drops a frame that ends on the last sample.
    return split_frames(signal[:-1], FRAME_SIZE, HOP_SIZE) * _WINDOW


def _compute_norms(values: Array, axis: int) -> Array:
    moved = np.moveaxis(values, axis, 0)
    return np.expand_dims(np.sqrt(np.einsum("i...,i...->...", moved, moved)), axis)


def _standardise(values: Array, axis: int) -> Array:
    """Return `values` with zero mean and unit norm along `axis`."""
    centred = np.subtract(values, values.mean(axis, keepdims=True), order="C")
    centred *= 1 / (_compute_norms(centred, axis) + _EPSILON)
    return centred


def _resample_audio(audio: Audio, rate: int) -> Array:
    """Resample to `ANALYSIS_RATE` by one matrix product, which is several times as fast as `resample_poly`."""
    matrix, hop, left_padding = _build_resampler(rate)
    length = -(-len(audio) * ANALYSIS_RATE // rate)
    padded = np.zeros(-(-length // matrix.shape[1]) * hop + len(matrix) - hop)
    padded[left_padding : left_padding + len(audio)] = audio
    return (np.ascontiguousarray(split_frames(padded, len(matrix), hop)) @ matrix).ravel()[:length]


@functools.cache
def _build_resampler(rate: int) -> tuple[Array, int, int]:
    """Build Octave's filter, which the authors used: a Kaiser-windowed sinc with 60 dB of rejection.

    Returns the matrix that maps an input frame to 8 ms of output, the hop between input frames, and the number of
    samples by which a frame precedes its 8 ms.
    """
    up, down = (value // math.gcd(rate, ANALYSIS_RATE) for value in (ANALYSIS_RATE, rate))
    cutoff = 1 / (2 * max(up, down))
    half_width = math.ceil((60 - 8) / (28.714 * cutoff / 10))
    taps = np.sinc(2 * cutoff * np.arange(-half_width, half_width + 1)) * np.kaiser(
        2 * half_width + 1, 0.1102 * (60 - 8.7)
    )
    hop, left_padding = rate // 125, half_width // up
    distances = down * np.arange(ANALYSIS_RATE // 125) - up * np.arange(-left_padding, hop + left_padding + 1)[:, None]
    matrix = np.where(abs(distances) <= half_width, taps.take(distances + half_width, mode="clip"), 0)
    return matrix * (up / taps.sum()), hop, left_padding
