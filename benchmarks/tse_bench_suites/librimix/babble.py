"""Libri2Mix in babble: a noisy suite that needs only LibriSpeech, and whose samples are the same on any CPU."""

from pathlib import Path

import numpy as np

from tse_bench import Audio, InputError, LazyAudio, Source, Suite, Trial, load_audio

from ..deterministic_gain import limit_and_quantise, load_at_rms, scale_to_level
from ..librispeech import get_speaker_id
from ..sources import Samples, draw_integer, memoize_recent
from . import SplitOptions
from .controlled import SNRS
from .corpus import Corpus

BABBLE_TALKER_COUNT = 6
FINGERPRINTS = {"dev": "c079c8250236836fdb33dfbc67d6ba1f", "test": "dff702f24304069d9526869e5937e2b3"}

Babble = tuple[tuple[Path, int], ...]
"""For each babble talker: an utterance, and its start offset, modulo its length."""


def build_suite(options: SplitOptions) -> Suite:
    """Build a suite with every mixture once, at an SNR seeded by its id."""
    corpus = Corpus(options.data, options.split)
    trials: list[Trial] = []
    for mixture_id in corpus.mixture_ids:
        snr = SNRS[draw_integer(mixture_id, "babble snr") % len(SNRS)]
        mixture_source, *talkers = build_babble_sources(corpus, mixture_id, snr)
        tags = {"condition": "babble", "snr": str(snr)}
        trials += corpus.generate_trials(
            mixture_id, f"babble_{corpus.split}:{mixture_id}:{{}}", mixture_source, talkers, tags
        )
    return corpus.build_suite("libri2mix-babble", trials, fingerprint=FINGERPRINTS.get(corpus.split))


def build_babble_sources(corpus: Corpus, mixture_id: str, snr: int) -> list[Source]:
    """Return the sources of `mixture_id` with babble `snr` dB below the speech: the mixture, then each talker."""
    arguments = *corpus.get_talkers(mixture_id), select_babble(corpus, mixture_id), snr
    return [LazyAudio(_render_clip, (*arguments, index)) for index in range(3)]


def select_babble(corpus: Corpus, mixture_id: str) -> Babble:
    """Select one utterance from each of up to six speakers of `corpus` who are not in `mixture_id`."""
    mixture_speakers = [get_speaker_id(utterance) for utterance in mixture_id.split("_")]
    speakers = [speaker for speaker in corpus.utterances_by_speaker if speaker not in mixture_speakers]
    if not speakers:
        raise InputError(f"Babble needs other speakers than those of the mixture {mixture_id}, and the list has none.")
    babble = []
    for talker_index in range(min(BABBLE_TALKER_COUNT, len(speakers))):
        random_value, speaker_index = divmod(draw_integer(mixture_id, f"babble {talker_index}"), len(speakers))
        utterances = corpus.utterances_by_speaker[speakers.pop(speaker_index)]
        offset, utterance_index = divmod(random_value, len(utterances))
        babble.append((corpus.librispeech.get_path(utterances[utterance_index]), offset))
    return tuple(babble)


@memoize_recent
def read_babble(babble: Babble, length: int) -> Samples:
    """Return `length` samples of `babble`. Each utterance is looped and scaled to the same RMS."""
    total = np.zeros(length)
    for path, offset in babble:
        speech = load_at_rms(path, 1000)
        total += np.resize(np.roll(speech, -(offset % len(speech))), length)
    return total


def _render_clip(first: Source, second: Source, babble: Babble, snr: int, index: int) -> Audio:
    return _mix_with_babble(first, second, babble, snr)[index]


@memoize_recent
def _mix_with_babble(first: Source, second: Source, babble: Babble, snr: int) -> list[Audio]:
    first_audio, second_audio = load_audio(first), load_audio(second)
    speech = first_audio.astype(float) + second_audio
    scaled_babble = scale_to_level(read_babble(babble, len(speech)), speech, -snr)
    return limit_and_quantise(speech + scaled_babble, first_audio, second_audio)
