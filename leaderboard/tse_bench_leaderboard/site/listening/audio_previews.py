"""Audio previews: loudness-normalised FLAC files with spectrograms."""

import io
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tse_bench import RATE, Audio, fit_length
from tse_bench.audio.samples import normalise_extreme_level

from ..media import Media

TARGET_LUFS = -23.0
MAX_SECONDS = 30
_WINDOW, _HOP, _MAX_FRAMES = 400, 160, 600
MIN_DB, MAX_DB = -90, -20  # the range of the colour scale, relative to a full-scale sine
_COLOURS = np.array([(0, 0, 4), (60, 15, 110), (140, 40, 130), (220, 75, 105), (254, 160, 110), (252, 253, 190)])
_PALETTE = np.column_stack(
    [np.interp(range(256), np.linspace(0, 255, len(_COLOURS)), channel) for channel in _COLOURS.T]
).astype(np.uint8)
COLOUR_GRADIENT = f"linear-gradient(to right, {', '.join(f'#{bytes(colour).hex()}' for colour in _COLOURS.tolist())})"


class AudioPreview(NamedTuple):
    """The URLs of a clip and of its spectrogram, and its duration."""

    audio_url: str
    spectrogram_url: str
    seconds: float


def store_previews(clips: Sequence[Audio], media: Media) -> list[AudioPreview]:
    """Store `clips` in `media` at equal loudness: `TARGET_LUFS`, or lower if a peak would exceed full scale."""
    with ThreadPoolExecutor() as executor:
        normalised = list(executor.map(_normalise_loudness, clips))
        peak = max((float(np.abs(clip).max()) for clip in normalised), default=0)
        encoded = executor.map(partial(_encode_preview, gain=min(1, 0.99 / (peak or 1))), normalised)
    return [
        AudioPreview(media.add(audio, "flac"), media.add(spectrogram, "jpg"), len(clip) / RATE)
        for clip, (audio, spectrogram) in zip(normalised, encoded, strict=True)
    ]


def _normalise_loudness(clip: Audio) -> Audio:
    import pyloudnorm  # it imports most of SciPy, which a site without audio does not need

    clip = clip[: MAX_SECONDS * RATE]
    clip = fit_length(normalise_extreme_level(clip), max(len(clip), RATE // 2))  # BS.1770 needs 0.4 s
    clip = clip * np.float32(0.1 / (clip.std() or 1))  # and ignores what is very quiet
    loudness = pyloudnorm.Meter(RATE).integrated_loudness(clip)
    return clip * np.float32(10 ** ((TARGET_LUFS - loudness) / 20)) if math.isfinite(loudness) else clip


def _encode_preview(clip: Audio, gain: float) -> tuple[bytes, bytes]:
    clip, audio, spectrogram = clip * np.float32(gain), io.BytesIO(), io.BytesIO()
    soundfile.write(audio, clip, RATE, format="FLAC")
    frames = sliding_window_view(np.pad(clip, _WINDOW // 2), _WINDOW)[:: max(_HOP, len(clip) // _MAX_FRAMES)]
    window = np.hanning(_WINDOW).astype(np.float32)
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * window)) * 2 / window.sum() + 1e-9)
    palette_indices = (255 * (decibels.T[::-1] - MIN_DB) / (MAX_DB - MIN_DB)).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(palette_indices)
    image.putpalette(_PALETTE.tobytes())
    image.convert("RGB").save(spectrogram, "JPEG")
    return audio.getvalue(), spectrogram.getvalue()
