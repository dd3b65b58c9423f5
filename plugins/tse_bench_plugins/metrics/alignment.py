"""Detecting misalignment between an output and its target, for the metrics that compare them sample by sample."""

import numpy as np
from numpy.typing import NDArray

from tse_bench import Audio, JudgedTrial, Measurement, fit_length
from tse_bench.audio.samples import normalise_extreme_level
from tse_bench.errors import format_count

from ..dsp.frames import split_frames
from ..dsp.si_sdr import compute_si_sdr
from ..dsp.similarity import compute_cosine
from .memoization import memoize_per_trial

_MAX_LAG_SECONDS = 0.25
_MAX_ANALYSED_SECONDS = 15 * 60
_MIN_ALIGNED_DB = -5.0  # speech with a lag of more than a few samples scores less
_MIN_RELATED_DB = -10.0  # below this SI-SDR, the waveforms are unrelated
_MIN_ENVELOPE_CORRELATION = 0.7  # not reached by another talker, nor by noise at that SI-SDR


def get_scaled_pair(trial: JudgedTrial) -> tuple[Audio, Audio]:
    """Return the target, and the output at the target's length, both scaled to avoid clipping and underflow."""
    return normalise_extreme_level(trial.target), normalise_extreme_level(fit_length(trial.output, len(trial.target)))


@memoize_per_trial
def check_alignment(output: Audio, target: Audio, rate: int, si_sdr_db: float) -> Measurement:
    """Return `si_sdr_db`, the SI-SDR of `output`, with a warning if misalignment with `target` is what lowers it.

    That is the case for a delayed or resynthesised output. Both clips have the sample rate `rate`.
    """
    is_truncated = len(target) > _MAX_ANALYSED_SECONDS * rate
    target = target[: _MAX_ANALYSED_SECONDS * rate]
    output = fit_length(output, len(target))
    # Fast path: the SI-SDR is plausible, and the cross-correlation is higher at lag 0 than at lags -1 and 1.
    if si_sdr_db > _MIN_ALIGNED_DB and np.abs(np.correlate(output, target[1:-1])).argmax() == 1:
        return Measurement(si_sdr_db)
    lag = _estimate_lag(output, target, rate)
    unshifted_db = compute_si_sdr(output, target) if is_truncated else si_sdr_db
    shifted_db = compute_si_sdr(np.roll(output, -lag), target) if lag else unshifted_db
    if shifted_db >= max(unshifted_db + 3, 0):
        direction = "late" if lag > 0 else "early"
        offset = f"{abs(lag) / rate * 1000:g} ms {direction} ({format_count(abs(lag), 'sample')})"
        warning = f"the output is {offset}, so waveform metrics mislead; remove the lag"
        return Measurement(si_sdr_db, warning=warning, warning_kind="lag")
    is_unrelated = max(si_sdr_db, shifted_db) < _MIN_RELATED_DB
    if is_unrelated and _correlate_envelopes(output, target, rate) > _MIN_ENVELOPE_CORRELATION:
        warning = (
            "the output has the target's spectrogram but not its waveform, so waveform metrics mislead; "
            "score a generative system with --resynthesised"
        )
        return Measurement(si_sdr_db, warning=warning, warning_kind="resynthesis")
    return Measurement(si_sdr_db)


def _estimate_lag(output: Audio, target: Audio, rate: int) -> int:
    """Return the delay of `output` in samples, from the cross-correlation over 0.8 s around the peak of `target`."""
    max_lag = int(_MAX_LAG_SECONDS * rate)
    fft_size = 1 << rate.bit_length()
    start = max(int(target.argmax()) - (fft_size - max_lag) // 2, 0)
    span = slice(start, start + fft_size - max_lag)
    cross_spectrum = np.fft.rfft(output[span], fft_size) * np.fft.rfft(target[span], fft_size).conj()
    cross_correlation = np.roll(np.abs(np.fft.irfft(cross_spectrum)), max_lag)[: 2 * max_lag]
    return int(cross_correlation.argmax()) - max_lag


def _correlate_envelopes(output: Audio, target: Audio, rate: int) -> float:
    """Return the correlation of the clips' band envelopes, excluding the frames in which both are quiet."""
    envelopes = np.stack([_compute_envelopes(audio, rate) for audio in (output, target)])
    levels = envelopes.sum(2)
    is_active = (levels >= 0.15 * levels.max(1, keepdims=True)).any(0)
    envelopes = envelopes[:, is_active]
    first, second = (envelopes - envelopes.mean(1, keepdims=True)).reshape(2, -1)
    return compute_cosine(first, second)


def _compute_envelopes(audio: Audio, rate: int) -> NDArray[np.float64]:
    """Return the square root of the magnitude in 16 bands up to 4 kHz, for each frame of 32 ms."""
    fft_size = rate * 32 // 1000
    windowed_frames = split_frames(audio, fft_size, fft_size) * np.hanning(fft_size).astype(np.float32)
    spectra = np.abs(np.fft.rfft(windowed_frames)[:, 1:129])
    return np.sqrt(spectra.reshape(-1, 16, 8).sum(2, dtype=float))
