"""SparseLibriMix's mixing. It has the operations of its script in the same order, so the samples are identical."""

from pathlib import Path

import numpy as np

from tse_bench import RATE, Recording, load_audio

from ..librimix.mixing import resample_polyphase
from ..sources import Samples, memoize_recent, quantise_to_pcm16

Segment = tuple[Path, float, float, float, float]
"""A path; the start and end in that file in seconds; the loudness in LUFS; the start in the mixture in seconds."""

Talkers = tuple[tuple[Segment, ...], ...]


def render_talker(talkers: Talkers, rate: int, index: int) -> Recording:
    """Return the talker at `index` in `talkers`, at `rate` and padded to the mixture's length."""
    return Recording(quantise_to_pcm16(_render_tracks(talkers, rate)[index]), rate)


def render_mixture(talkers: Talkers, rate: int) -> Recording:
    """Return the sum of the `talkers` at `rate`."""
    return Recording(quantise_to_pcm16(_render_tracks(talkers, rate).sum(axis=0)), rate)


@memoize_recent
def _render_tracks(talkers: Talkers, rate: int) -> Samples:
    """Return one row of samples for each talker."""
    import pyloudnorm

    meter = pyloudnorm.Meter(rate, block_size=0.1)
    paths = {segment[0] for segments in talkers for segment in segments}
    audio_by_path = {path: load_audio(path) for path in paths}
    positioned_segments = []
    for talker_index, segments in enumerate(talkers):
        for path, begin, end, loudness, start in segments:
            samples = audio_by_path[path][int(begin * RATE) : int(end * RATE)].astype(float)
            samples = resample_polyphase(samples - samples.mean(), rate)
            gain = np.power(10.0, (loudness - meter.integrated_loudness(samples)) / 20)
            positioned_segments.append((talker_index, int(start * rate), samples * gain))
    tracks = np.zeros((len(talkers), max(offset + len(samples) for _, offset, samples in positioned_segments)))
    for talker_index, offset, samples in positioned_segments:
        tracks[talker_index, offset : offset + len(samples)] += samples
    return tracks
