"""Audio that users pass from Python, as NumPy arrays or torch tensors. torch itself is never imported."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..audio.samples import RATE, Audio, Recording, check_samples
from ..contracts.suites import Source
from ..errors import InputError


def as_array(samples: Any) -> Audio:
    """Convert `samples` to float32 on the CPU. Integers of 16 or 32 bits are PCM, and are scaled to ±1."""
    if hasattr(samples, "detach"):
        tensor = samples.detach().cpu()
        samples = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    try:
        array = np.asarray(samples)
        if array.dtype in (np.int16, np.int32):
            return (array / -np.iinfo(array.dtype).min).astype(np.float32)
        return array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Audio must be a NumPy array, a torch tensor or a list of numbers, got {type(samples).__name__}. "
            "Of a Hugging Face audio dict, pass its 'array', and its 'sampling_rate' as the rate."
        ) from error


def as_recording(samples: Any, rate: int, description: str = "the audio") -> Recording:
    """Validate `samples` as one channel at the sample rate `rate`. An error message begins with `description`."""
    return Recording(check_samples(None if samples is None else as_array(samples), rate, description=description), rate)


def as_source(audio: Any) -> Source:
    """Convert a path, samples at 16 kHz, a `(samples, rate)` pair or a `Recording` to a `Source`."""
    if isinstance(audio, str | os.PathLike):
        return Path(audio)
    is_pair = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer)
    if is_pair or isinstance(audio, Recording):  # `soundfile.read` and `torchaudio.load` return such a pair
        return partial(as_recording, audio[0], int(audio[1]))
    return partial(as_recording, audio, RATE)
