"""The paper's controlled noise: a subset of Libri2Mix's mixtures, each with noise at five signal-to-noise ratios."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tse_bench import RATE, Audio, InputError, LazyAudio, Source, Suite, Trial, load_audio
from tse_bench.audio.directories import find_audio

from ..sources import Samples, draw_integer, memoize_recent, quantise_to_pcm16
from . import ControlledOptions
from .corpus import WHAM_SPLIT_NAMES, Corpus
from .mixing import read_noise
from .standard import build_noisy_trials

SNRS = (-5, 0, 5, 10, 15)
MIXTURE_COUNT = 240
NOTE = "The controlled mixtures are this project's seeded draw, not the paper's unpublished and harder subset."


def build_controlled_suite(options: ControlledOptions) -> Suite:
    """Build the suite of controlled trials only."""
    corpus = Corpus(options.data, options.split)
    noise = NoiseSelector(corpus, options.noise)
    return corpus.build_suite("libri2mix-controlled", list(_generate_trials(corpus, noise)), noise.variant, NOTE)


def build_pooled_suite(options: ControlledOptions) -> Suite:
    """Build the suite of the `libri2mix-noisy` trials, followed by the controlled ones."""
    corpus = Corpus(options.data, options.split)
    noise = NoiseSelector(corpus, options.noise)
    return corpus.build_suite(
        "libri2mix-pooled", [*build_noisy_trials(corpus), *_generate_trials(corpus, noise)], noise.variant, NOTE
    )


class NoiseSelector:
    """Selects a mixture's noise: its WHAM! recording, or a seeded segment from any directory of noise."""

    def __init__(self, corpus: Corpus, noise_directory: Path | None) -> None:
        self._corpus = corpus
        self._noise_directory = noise_directory or corpus.data.require_path("wham_noise", "noise")
        is_wham = (self._noise_directory / WHAM_SPLIT_NAMES[corpus.split]).is_dir()
        self._recordings = [] if is_wham else _list_audio_files(self._noise_directory)
        self.variant = None if is_wham else "own noise"

    def select_noise(self, mixture_id: str) -> tuple[Path, int]:
        """Return the noise file for `mixture_id`, and the `offset` for `read_noise`."""
        if not self._recordings:
            return self._corpus.get_wham_path(mixture_id, self._noise_directory), 0
        return self._recordings[draw_integer(mixture_id, "noise") % len(self._recordings)], draw_integer(
            mixture_id, "start"
        )


def _generate_trials(corpus: Corpus, noise: NoiseSelector) -> Iterator[Trial]:
    selected_ids = set(
        sorted(corpus.mixture_ids, key=lambda mixture_id: draw_integer(mixture_id, "subset"))[:MIXTURE_COUNT]
    )
    for mixture_id in corpus.mixture_ids:
        if mixture_id not in selected_ids:
            continue
        arguments = *corpus.get_talkers(mixture_id), *noise.select_noise(mixture_id)
        for snr in SNRS:
            mixture, *talkers = (LazyAudio(_render_clip, (*arguments, snr, index)) for index in range(3))
            id_pattern = f"controlled_{corpus.split}:{mixture_id}:{{}}:snr{snr:+}"
            yield from corpus.generate_trials(
                mixture_id, id_pattern, mixture, talkers, {"condition": "controlled", "snr": str(snr)}
            )


def _render_clip(first: Source, second: Source, noise: Path, offset: int, snr: int, index: int) -> Audio:
    """Return the mixture (`index` 0) or one of its two talkers."""
    return _mix_with_noise(first, second, noise, offset, snr)[index]


@memoize_recent
def _mix_with_noise(first: Source, second: Source, path: Path, offset: int, snr: int) -> list[Audio]:
    first_audio, second_audio, noise, natural_snr = _load_components(first, second, path, offset)
    if not math.isfinite(natural_snr):
        raise InputError("the speech or its noise is silent, so no SNR can be set")
    scaled_noise = noise.astype(float) * 10 ** ((natural_snr - snr) / 20)
    mixture = first_audio + second_audio + scaled_noise
    gain = min(
        1.0, 0.99 / max(float(np.abs(signal).max()) for signal in (mixture, first_audio, second_audio, scaled_noise))
    )
    return [quantise_to_pcm16(signal * gain) for signal in (mixture, first_audio, second_audio)]


@memoize_recent
def _load_components(first: Source, second: Source, path: Path, offset: int) -> tuple[Samples, Samples, Samples, float]:
    """Return both talkers, the noise, and their loudness difference in dB."""
    first_audio, second_audio = load_audio(first), load_audio(second)
    noise = read_noise(path, len(first_audio), offset)
    return (
        first_audio.astype(float),
        second_audio.astype(float),
        noise,
        _measure_loudness(first_audio + second_audio) - _measure_loudness(noise),
    )


def _measure_loudness(samples: Samples) -> float:
    """Return the integrated loudness of `samples` by ITU-R BS.1770."""
    import pyloudnorm

    return float(pyloudnorm.Meter(RATE).integrated_loudness(samples.astype(float)))


def _list_audio_files(noise_directory: Path) -> list[Path]:
    if not (paths_by_stem := find_audio(noise_directory)):
        raise InputError(f"{noise_directory} has no noise recordings (WAV, FLAC, Ogg or MP3).")
    return [path for stem in sorted(paths_by_stem) for path in paths_by_stem[stem]]
