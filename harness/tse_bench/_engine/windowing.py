"""Running an extractor on overlapping windows of a mixture, for a recipe's key `window`."""

import math
from collections.abc import Sequence

import numpy as np

from .._cache.file_cache import Cache, Clip
from .._datasets.channels import Channels
from ..audio.samples import NARROW_RATE, RATE, crossfade_windows, fit_length
from .call_results import CallResult

MIN_OVERLAP = 0.2  # as a fraction of the window


def split_mixture(cache: Cache, mixture: Clip, window_seconds: float | None) -> list[Clip]:
    """Return the windows of `mixture`, or `mixture` itself if it fits in one or `window_seconds` is None."""
    if window_seconds is None or mixture.length <= window_seconds * RATE:
        return [mixture]
    rate = NARROW_RATE if mixture.narrowband_digest else RATE
    samples = cache.get_shared_samples(mixture, rate)
    return [cache.put_audio(samples[span], rate) for span in _compute_spans(mixture, window_seconds, rate)]


def split_channels(cache: Cache, mixture: Channels, window_seconds: float | None) -> list[Channels]:
    channel_windows = [split_mixture(cache, clip, window_seconds) for clip in mixture.clips]
    return [mixture._replace(clips=clips) for clips in zip(*channel_windows, strict=True)]


def join_results(
    cache: Cache, mixture: Clip, window_seconds: float | None, results: Sequence[CallResult]
) -> CallResult:
    """Join the `results` for the windows of `mixture`. Their choices and candidates are dropped."""
    if window_seconds is None or len(results) == 1:
        return results[0]
    seconds = sum(result.seconds for result in results)
    if failure := next((result.failure for result in results if result.failure), None):
        return CallResult(seconds=seconds, failure=failure)
    clips = [result.clip for result in results if result.clip]
    rate = NARROW_RATE if all(clip.narrowband_digest for clip in clips) else RATE
    spans = _compute_spans(mixture, window_seconds, rate)
    segments = (fit_length(cache.get_shared_samples(clip, rate), spans[0].stop) for clip in clips)
    joined_clip = cache.put_audio(crossfade_windows(segments, spans), rate)
    details = {"rate": results[0].value["rate"], "choices": {}, "tokens": []}
    return CallResult(joined_clip, details, seconds=seconds, hardware=results[0].hardware)


def _compute_spans(mixture: Clip, window_seconds: float, rate: int) -> list[slice]:
    """Return evenly spaced windows at the sample rate `rate`. Their number is the same at 8 and 16 kHz."""
    size, length = int(window_seconds * NARROW_RATE), mixture.length * NARROW_RATE // RATE
    window_count = 1 + max(math.ceil((length - size) / (size * (1 - MIN_OVERLAP))), 1)
    scale = rate // NARROW_RATE
    starts = [scale * int(start) for start in np.linspace(0, length - size, window_count)]
    starts[-1] = mixture.length * rate // RATE - scale * size
    return [slice(start, start + scale * size) for start in starts]
