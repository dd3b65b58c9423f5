"""LibriMix's mixing. It has the same operations in the same order as its script, so the samples are identical."""

from pathlib import Path

import numpy as np
import soundfile

from tse_bench import RATE, InputError, Recording, Source, load_audio
from tse_bench.audio.samples import load_recording, resample

from ..sources import Samples, memoize_recent, quantise_to_pcm16
from . import Mode

ScaledUtterance = tuple[Path, float]
"""An utterance's path and its gain."""


def render_talker(utterances: tuple[ScaledUtterance, ...], rate: int, mode: Mode, index: int) -> Recording:
    """Return the talker at `index` in the mixture of `utterances`: LibriMix's `s1`, `s2` or `s3`."""
    return Recording(quantise_to_pcm16(_load_talkers(utterances, rate, mode)[0][index]), rate)


def render_mixture(
    utterances: tuple[ScaledUtterance, ...], rate: int, mode: Mode, noise: ScaledUtterance | None = None
) -> Recording:
    """Return the sum of `utterances` at `rate`: LibriMix's `mix_clean`, or with `noise` its `mix_both`."""
    talkers, max_length = _load_talkers(utterances, rate, mode)
    mixed = sum(talkers[1:], start=talkers[0])
    if noise:
        path, gain = noise
        mixed = (mixed + resample_polyphase(read_noise(path, max_length) * gain, rate)[: len(mixed)]).astype(np.float32)
    return Recording(quantise_to_pcm16(mixed), rate)


def render_utterance(path: Path, rate: int) -> Recording:
    """Return the LibriSpeech file at `path`, resampled to `rate` like the talkers."""
    return Recording(quantise_to_pcm16(resample_polyphase(load_audio(path), rate)), rate)


def render_excerpt(source: Source, seconds: float, offset: int) -> Recording:
    """Return `seconds` of `source`, from `offset` modulo the number of possible starts. A shorter one stays whole."""
    recording = load_recording(source)
    length = round(seconds * recording.rate)
    start = offset % max(len(recording.samples) - length + 1, 1)
    return recording._replace(samples=recording.samples[start : start + length])


def resample_polyphase(samples: Samples, rate: int) -> Samples:
    """Resample 16 kHz `samples` to `rate` with SciPy's default filter, as LibriMix does, not with the harness's."""
    if rate == RATE:
        return samples
    from scipy.signal import resample_poly

    return np.asarray(resample_poly(samples, rate, RATE))


def read_noise(path: Path, length: int, offset: int = 0) -> Samples:
    """Read `length` samples of the first channel of `path`, from `offset` modulo the number of spare samples."""
    with soundfile.SoundFile(path) as file:
        frame_count = -(-length * file.samplerate // RATE)
        file.seek(offset % max(file.frames - frame_count, 1))
        first_channel = file.read(frame_count, "float32", always_2d=True)[:, 0]
        return extend_noise(resample(first_channel, file.samplerate), length)


def extend_noise(noise: Samples, length: int) -> Samples:
    """Repeat `noise` to `length` samples, with LibriMix's half-second Hann cross-fades."""
    fade_in = np.hanning(RATE + 1)[: RATE // 2 + 1]
    if len(noise) < length and len(noise) <= len(fade_in):
        raise InputError(f"a noise recording must last more than 0.5 s, got {len(noise) / RATE:g} s")
    extended = noise
    while len(extended) < length:
        crossfade = extended[-len(fade_in) :] * fade_in[::-1] + noise[: len(fade_in)] * fade_in
        extended = np.concatenate([extended[: -len(fade_in)], crossfade, noise[len(fade_in) :]])
    return extended[:length]


@memoize_recent
def _load_talkers(utterances: tuple[ScaledUtterance, ...], rate: int, mode: Mode) -> tuple[list[Samples], int]:
    """Return each talker scaled, resampled and cut or padded, and the longest utterance length at 16 kHz."""
    scaled = [load_audio(path) * gain for path, gain in utterances]
    talkers = [resample_polyphase(samples, rate) for samples in scaled]
    lengths = [len(samples) for samples in talkers]
    length = min(lengths) if mode == "min" else max(lengths)
    fitted = [np.pad(samples[:length], (0, max(length - len(samples), 0))) for samples in talkers]
    return fitted, max(map(len, scaled))
