"""Transforms of a trial's audio. They use only the arithmetic of `exact`, so the samples are identical on any CPU."""

import numpy as np

from tse_bench import RATE, Audio, Source, load_audio

from ..deterministic_gain import limit_and_quantise, scale_to_level
from ..librimix.babble import Babble, read_babble
from ..sources import Samples, memoize_recent

TELEPHONE_BAND_HZ = (300, 3400)


def truncate_enrollment(enrollment: Source, seconds: int) -> Audio:
    """Return the first `seconds` of `enrollment`."""
    return load_audio(enrollment)[: seconds * RATE]


def add_babble(enrollment: Source, babble: Babble, snr: int) -> Audio:
    """Add `babble` to `enrollment` at `snr` dB."""
    speech = load_audio(enrollment)
    return _add_at_snr(speech, read_babble(babble, len(speech)), snr)


def add_talker(enrollment: Source, talker: Source, snr: int) -> Audio:
    """Add `talker`, looped or cut to the same length, to `enrollment` at `snr` dB."""
    speech = load_audio(enrollment)
    return _add_at_snr(speech, np.resize(load_audio(talker), len(speech)), snr)


def apply_telephone_filter(enrollment: Source) -> Audio:
    """Band-pass `enrollment` to `TELEPHONE_BAND_HZ` with a linear-phase filter that has integer taps."""
    tap_offsets = np.arange(-128, 129)
    low, high = (2 * edge / RATE * np.sinc(2 * edge / RATE * tap_offsets) for edge in TELEPHONE_BAND_HZ)
    taps = np.rint((high - low) * np.hamming(len(tap_offsets)) * 2**15).astype(np.int64)
    pcm_values = np.rint(load_audio(enrollment) * 2**15).astype(np.int64)
    return limit_and_quantise(np.convolve(pcm_values, taps)[128:-128] / 2**30)[0]


def render_at_target_level(target: Source, interferer: Source, decibels: int, index: int) -> Audio:
    """Return the mixture, target or interferer (`index` 0 to 2), when the target is `decibels` above the interferer."""
    return _mix_at_target_level(target, interferer, decibels)[index]


def render_with_overlap(target: Source, interferer: Source, percent: int, delayed_index: int, index: int) -> Audio:
    """Return the mixture, target or interferer (`index` 0 to 2), when `percent` of each talker overlaps the other.

    The target (`delayed_index` 0) or the interferer (1) is delayed, which lengthens the mixture.
    """
    return _mix_with_overlap(target, interferer, percent, delayed_index)[index]


def _add_at_snr(speech: Samples, noise: Samples, snr: int) -> Audio:
    return limit_and_quantise(speech + scale_to_level(noise, speech, -snr))[0]


@memoize_recent
def _mix_at_target_level(target: Source, interferer: Source, decibels: int) -> list[Audio]:
    target_audio = load_audio(target)
    interferer_audio = scale_to_level(load_audio(interferer), target_audio, -decibels)
    return limit_and_quantise(target_audio + interferer_audio, target_audio, interferer_audio)


@memoize_recent
def _mix_with_overlap(target: Source, interferer: Source, percent: int, delayed_index: int) -> list[Audio]:
    talkers = load_audio(target), load_audio(interferer)
    delay = len(talkers[0]) * (100 - percent) // 100
    target_audio, interferer_audio = (
        np.pad(audio, (delay, 0) if index == delayed_index else (0, delay)) for index, audio in enumerate(talkers)
    )
    return limit_and_quantise(target_audio.astype(float) + interferer_audio, target_audio, interferer_audio)
