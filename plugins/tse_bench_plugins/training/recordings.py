"""Directories of recordings as long waveforms: one for each speaker, or for each noise."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor

from tse_bench import RATE, Audio, InputError
from tse_bench.audio.directories import find_audio
from tse_bench.audio.samples import resample
from tse_bench.utils.progress import Progress

from ..models.compact_codec import TRAINING_RMS

MIN_SPEAKER_SAMPLES = 10 * RATE
_FRAME_LENGTH = 320
_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}  # formats that support partial reads


def read_speakers(directories: Sequence[Path], hours: float, progress: Progress) -> list[Tensor]:
    """One waveform for each subdirectory of `directories`: at most its equal share of `hours`, and at least 10 s."""
    speakers: dict[Path, list[Path]] = {}
    for directory in directories:
        for path in _list_recordings(directory):
            if "test-clean" in path.resolve().parts:
                raise InputError(
                    f"{directory} holds LibriSpeech test-clean, which is Libri2Mix's TEST. It is never trained on."
                )
            speakers.setdefault(directory / path.relative_to(directory).parts[0], []).append(path)
    streams = _read_streams(list(speakers.values()), hours, progress)
    return [stream for stream in streams if len(stream) >= MIN_SPEAKER_SAMPLES]


def read_noises(directories: Sequence[Path], hours: float, progress: Progress) -> list[Tensor]:
    """One waveform for each recording in `directories`: at most its equal share of `hours`, and at least 0.5 s."""
    streams = _read_streams(
        [[path] for directory in directories for path in _list_recordings(directory)], hours, progress
    )
    if not (usable := [stream for stream in streams if len(stream) >= RATE // 2]):
        raise InputError(f"--noise {' '.join(map(str, directories))} has no recording with at least 0.5 s of sound.")
    return usable


def _list_recordings(directory: Path) -> list[Path]:
    if not (recordings := sorted(path for paths in find_audio(directory, _SUFFIXES).values() for path in paths)):
        raise InputError(f"{directory} has no recordings (WAV, FLAC, Ogg, Opus, MP3 or AIFF).")
    return recordings


def _read_streams(groups: list[list[Path]], hours: float, progress: Progress) -> list[Tensor]:
    samples_per_stream = max(int(hours * 3600 * RATE / len(groups)), 2 * MIN_SPEAKER_SAMPLES)

    def read_stream(paths: list[Path]) -> Tensor:
        segments, remaining_samples = [], samples_per_stream
        for path in paths:
            if remaining_samples > 0:
                segments.append(_normalise_and_trim(_read_start(path, remaining_samples)))
                remaining_samples -= len(segments[-1])
        return torch.from_numpy(np.concatenate(segments)).half()

    streams = []
    with progress.track_task("Reading recordings", len(groups), "sources"), ThreadPoolExecutor() as pool:
        for stream in pool.map(read_stream, groups):
            streams.append(stream)
            progress.advance(1)
    return streams


def _read_start(path: Path, sample_count: int) -> Audio:
    try:
        with soundfile.SoundFile(path) as file:
            return resample(
                file.read(sample_count * file.samplerate // RATE, "float32", always_2d=True)[:, 0], file.samplerate
            )
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is corrupt or is not audio.") from error


def _normalise_and_trim(audio: Audio) -> Audio:
    power = np.square(audio[: len(audio) // _FRAME_LENGTH * _FRAME_LENGTH]).reshape(-1, _FRAME_LENGTH).mean(1)
    if not (active := np.flatnonzero(power > 1e-3 * power.max(initial=0))).size:
        return audio[:0]
    audio = audio[max(active[0] - 5, 0) * _FRAME_LENGTH : (active[-1] + 8) * _FRAME_LENGTH]
    return audio * min(TRAINING_RMS / (audio.std() + 1e-9), 0.95 / np.abs(audio).max())
