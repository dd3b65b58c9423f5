"""Libri2Mix with DPCCN's list: the first talker is the target, and a whole LibriSpeech utterance is the enrollment."""

from functools import cached_property
from pathlib import PurePosixPath

from tse_bench import InputError, Source, Suite
from tse_bench.errors import format_list
from tse_bench.utils.digests import compute_digest
from tse_bench.utils.text_files import read_text

from ..librispeech import get_speaker_id
from . import DpccnOptions
from .corpus import WHAM_SPLIT_NAMES, Corpus
from .standard import build_clean_trials, build_noisy_trials

# Hashes of the published mixtures with their published enrollments, by split.
PUBLISHED_LIST_HASHES = {"dev": "f88726e8a4202b31d1d9ae35c985cd76", "test": "8c283b58b39e78c276f3b681d8522946"}
# Fingerprints of the clean suite at 16 kHz, by split and mode.
CLEAN_FINGERPRINTS = {("test", "min"): "89578ce9fc125502d0bf8765a781497d"}


def get_list_name(split: str) -> str:
    """Return the file name of DPCCN's list for `split`."""
    return f"{WHAM_SPLIT_NAMES[split]}_aux.lst"


class DpccnCorpus(Corpus):
    def __init__(self, options: DpccnOptions) -> None:
        super().__init__(options.data, options.split, rate=options.rate, mode=options.mode, target_count=1)

    def get_enrollment(self, mixture_id: str, utterance: str) -> Source:
        return self.get_whole_utterance(self.librispeech.get_path(self._enrollment_utterances[mixture_id]))

    def has_published_list(self) -> bool:
        return compute_digest(sorted(self._enrollment_utterances.items())) == PUBLISHED_LIST_HASHES[self.split]

    @cached_property
    def _enrollment_utterances(self) -> dict[str, str]:
        """The enrolled utterance of each mixture, from the lines `<mixture> <path of a LibriSpeech file>`."""
        path = self.data.require_path(f"dpccn/{get_list_name(self.split)}")
        utterances = {}
        for line_number, line in enumerate(read_text(path).split("\n"), 1):
            if fields := line.split():
                utterance = PurePosixPath(fields[-1]).stem
                if len(fields) != 2 or get_speaker_id(utterance) != get_speaker_id(fields[0]):
                    raise InputError(f"{path}, line {line_number}, is not '<mixture> <a file of its first speaker>'.")
                utterances[fields[0]] = utterance
        if missing_ids := [mixture_id for mixture_id in self.mixture_ids if mixture_id not in utterances]:
            heading = f"{path} is not DPCCN's list for this Libri2Mix {self.split} list. It lacks:"
            raise InputError(format_list(heading, missing_ids, max_lines=5))
        return {mixture_id: utterances[mixture_id] for mixture_id in self.mixture_ids}


def build_clean_suite(options: DpccnOptions) -> Suite:
    """Build DPCCN's trials of `mix_clean`."""
    corpus = DpccnCorpus(options)
    fingerprint = CLEAN_FINGERPRINTS.get((corpus.split, corpus.mode)) if corpus.rate == 16_000 else None
    return corpus.build_suite("libri2mix-dpccn-clean", build_clean_trials(corpus), fingerprint=fingerprint)


def build_noisy_suite(options: DpccnOptions) -> Suite:
    """Build DPCCN's trials of `mix_both`."""
    corpus = DpccnCorpus(options)
    return corpus.build_suite("libri2mix-dpccn-noisy", build_noisy_trials(corpus))
