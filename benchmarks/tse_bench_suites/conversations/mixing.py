"""Rendering a planned conversation, with the same samples on any CPU."""

from pathlib import Path

import numpy as np

from tse_bench import Audio

from ..deterministic_gain import limit_and_quantise, load_at_rms, scale_to_level
from ..librimix.babble import Babble, read_babble
from ..sources import Samples, memoize_recent

Track = tuple[tuple[tuple[Path, int], ...], int]
"""One talker: each utterance with its first sample, and the talker's RMS in 16-bit steps."""

BABBLE_SNR_DB = 10


def render_clip(tracks: tuple[Track, ...], babble: Babble, length: int, clip_index: int) -> Audio:
    """The mixture if `clip_index` is 0, or else the talker `tracks[clip_index - 1]`."""
    return _render_clips(tracks, babble, length)[clip_index]


@memoize_recent
def _render_clips(tracks: tuple[Track, ...], babble: Babble, length: int) -> list[Audio]:
    talkers = [_render_track(track, length) for track in tracks]
    mixture = sum(talkers[1:], start=talkers[0])
    if babble:
        mixture = mixture + scale_to_level(read_babble(babble, length), mixture, -BABBLE_SNR_DB)
    return limit_and_quantise(mixture, *talkers)


def _render_track(track: Track, length: int) -> Samples:
    utterances, rms_steps = track
    samples = np.zeros(length)
    for path, start in utterances:
        speech = load_at_rms(path, rms_steps)
        samples[start : start + len(speech)] = speech
    return samples
