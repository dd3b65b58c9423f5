"""Loading, validating, resampling and writing audio: mono float32, at 16 kHz unless a sample rate is given."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .decoding import MAX_SECONDS, MultichannelRecording, decode_audio
from .decoding import Audio as Audio
from .decoding import AudioTooLong as AudioTooLong
from .decoding import Recording as Recording

RATE = 16_000
NARROW_RATE = 8_000
MIN_SAMPLES = RATE // 10

CLIPPED = "clipped at full scale"
"""The note on a file that was clipped when it was saved."""


def load_audio(source: str | Path | Callable[[], Audio | Recording]) -> Audio:
    """Return the first channel of `source`, an audio file or one of a `Trial`'s clips, at 16 kHz."""
    samples, rate, _ = load_recording(source)
    return resample(samples, rate)


def load_recording(source: str | Path | Callable[[], Audio | Recording], channel: int | None = None) -> Recording:
    """Read and validate audio at its native sample rate.

    Args:
        source: An audio file, or one of a `Trial`'s clips.
        channel: Which channel to take from a file that has several, counted from 1. The default is the first.
    """
    if not callable(source):
        return _select_channel(decode_audio(Path(source)), channel, source)
    result = source()
    if isinstance(result, MultichannelRecording):
        return _select_channel(result, channel, "the audio")
    samples, rate, notes = result if isinstance(result, Recording) else Recording(result, RATE)
    return Recording(check_samples(samples, rate), rate, notes)


def load_channels(source: Path | Callable[[], Audio | Recording]) -> list[Recording]:
    """Read and validate each channel of `source`, an audio file or one of a `Trial`'s clips."""
    result = source() if callable(source) else decode_audio(source)
    if not isinstance(result, MultichannelRecording):
        return [load_recording(lambda: result)]
    description = "the audio" if callable(source) else source
    return [_select_channel(result, index + 1, description) for index in range(result.samples.shape[1])]


def _select_channel(recording: MultichannelRecording, channel: int | None, description: object) -> Recording:
    channel_count, notes = recording.samples.shape[1], []
    channel = 1 if channel is None or channel_count == 1 else channel  # a microphone array's outputs are mostly mono
    if not 1 <= channel <= channel_count:
        raise InputError(f"{description} has {channel_count} channels, so it has no channel {channel}")
    if channel_count > 1:
        notes.append(f"read from channel {channel} of {channel_count}")
    samples = recording.samples[:, channel - 1].ravel()
    if not np.isfinite(samples).all():
        raise InputError(f"{description} contains NaN or infinite samples")
    if is_clipped(samples):
        notes.append(CLIPPED)
    return Recording(samples, recording.rate, tuple(notes))


def write_audio(path: str | Path, audio: Audio, rate: int = RATE) -> None:
    """Save audio without clipping it: WAV holds floats if 16-bit PCM would be lossy, and other formats are scaled down.

    Args:
        path: The file. Its extension selects the format: .wav, .flac, .ogg or .mp3.
        audio: The samples, or an array (channels, samples).
        rate: Their sample rate.
    """
    import soundfile

    file_format, scaled = get_audio_format(Path(path)), audio * 32768
    samples: ArrayLike
    if np.array_equal(scaled, scaled.round().clip(-32768, 32767)):
        samples, subtype = scaled.astype(np.int16), None
    elif file_format == "WAV":
        samples, subtype = audio, "FLOAT"
    else:
        samples, subtype = audio / max(1.0, compute_peak(audio)), "PCM_24" if file_format == "FLAC" else None
    with Path(path).open("wb") as file:
        soundfile.write(file, np.transpose(samples), rate, subtype, format=file_format)


def get_audio_format(path: Path) -> str:
    """Return libsndfile's name of the format that the extension of `path` selects."""
    if (file_format := path.suffix[1:].upper()) not in ("WAV", "FLAC", "OGG", "MP3"):
        raise InputError(f"Cannot tell the audio format of {path}; expected the extension .wav, .flac, .ogg or .mp3.")
    return file_format


def check_samples(samples: ArrayLike | None, rate: int, *, description: object = "the audio") -> Audio:
    """Return `samples` as one float32 channel, or raise an `InputError` that begins with `description`."""
    if samples is None:
        raise InputError(f"{description} is None")
    audio = np.asarray(samples, dtype=np.float32)
    if audio.ndim == 0 or (audio.size and max(audio.shape) != audio.size):
        raise InputError(f"{description} has the shape {audio.shape}; it must be one channel of samples")
    if audio.size > MAX_SECONDS * rate:
        raise AudioTooLong(description, audio.size / rate)
    if not np.isfinite(audio).all():
        raise InputError(f"{description} contains NaN or infinite samples")
    return audio.ravel()


def resample(audio: Audio, rate: int, new_rate: int = RATE) -> Audio:
    """Resample `audio` from the sample rate `rate` to `new_rate`.

    The filter is the paper's: a Kaiser-windowed sinc with 64 zero crossings on each side.
    """
    if rate == new_rate or not audio.size:
        return audio
    from scipy.signal import resample_poly

    up, down = (value // math.gcd(rate, new_rate) for value in (new_rate, rate))
    cutoff, beta = 0.9475937167399596 / max(up, down), 14.769656459379492
    crossings = cutoff * np.arange(-int(64 / cutoff), int(64 / cutoff) + 1)
    taps = cutoff * np.sinc(crossings) * np.i0(beta * np.sqrt(1 - (crossings / 64) ** 2)) / np.i0(beta)
    return resample_poly(audio, up, down, window=taps).astype(np.float32)


def compute_peak(audio: Audio) -> float:
    return float(np.maximum(audio.max(initial=0), -audio.min(initial=0)))  # `abs` would copy it


def is_clipped(audio: Audio) -> bool:
    """Whether four or more samples of `audio` are at full scale. Peak normalisation puts only one or two there."""
    extremes = float(audio.min(initial=0)), float(audio.max(initial=0))
    # Full scale is as low as 0.98 in µ-law.
    return bool(sum(np.count_nonzero(audio == extreme) for extreme in extremes if 0.98 <= abs(extreme) <= 1) >= 4)


def is_silent(audio: Audio) -> bool:
    """Whether `audio` is constant or shorter than 0.1 s."""
    return len(audio) < MIN_SAMPLES or bool(audio.min() == audio.max())


def normalise_extreme_level(audio: Audio) -> Audio:
    """Scale `audio` to a peak of 0.9 if its peak is above 1 or below 0.01. Judges receive audio in this form."""
    peak = compute_peak(audio)
    return audio if peak == 0 or 0.01 <= peak <= 1 else audio / peak * np.float32(0.9)


def fit_length(audio: Audio, length: int) -> Audio:
    """Truncate or zero-pad the end of `audio` to `length` samples."""
    return audio[:length] if len(audio) >= length else np.pad(audio, (0, length - len(audio)))


def crossfade_windows(segments: Iterable[Audio], spans: Sequence[slice]) -> Audio:
    """Join the waveforms `segments`, located at `spans`, with a linear crossfade over each overlap."""
    waveform = np.zeros(spans[-1].stop, np.float32)
    previous_stop = 0
    for segment, span in zip(segments, spans, strict=True):
        weights = np.ones(len(segment), np.float32)
        weights[: previous_stop - span.start] = np.linspace(0, 1, previous_stop - span.start)
        waveform[span] = waveform[span] * (1 - weights) + segment * weights
        previous_stop = span.stop
    return waveform
