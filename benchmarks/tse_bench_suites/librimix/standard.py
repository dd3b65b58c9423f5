"""The suites that LibriMix defines. By default, each talker of each mixture is the target once."""

from collections.abc import Callable
from typing import Literal

from tse_bench import LazyAudio, Source, Suite, Trial

from ..sources import draw_integer
from . import LibriMixOptions, mixing
from .corpus import Corpus

# Fingerprints of the published lists at 16 kHz, by talker count, split and mode. Resampling to 8 kHz may round
# differently on another CPU, and we have not run on WHAM! itself, so those suites have no fixed fingerprint.
CLEAN_FINGERPRINTS = {
    (2, "dev", "min"): "f4eb2fac423115aca4d954555fac77ea",
    (2, "test", "min"): "d80f6fe61ccd6ec24b35255c7a2c72ae",
    (2, "dev", "max"): "4e925048c2523ad1d98a7efc4366c85e",
    (2, "test", "max"): "68871aad4e360da9873d3c818688b9bf",
    (3, "dev", "min"): "743612ee20af51ba2f7ea237159ffdba",
    (3, "test", "min"): "cb63c7b65258c00cab550d369a1b4a3d",
}


def build_clean_suite(options: LibriMixOptions) -> Suite:
    """Build Libri2Mix's `mix_clean`."""
    return _build_suite(options, 2, "clean")


def build_three_talker_suite(options: LibriMixOptions) -> Suite:
    """Build Libri3Mix's `mix_clean`."""
    return _build_suite(options, 3, "clean")


def build_noisy_suite(options: LibriMixOptions) -> Suite:
    """Build Libri2Mix's `mix_both`."""
    return _build_suite(options, 2, "noisy")


def build_clean_trials(corpus: Corpus) -> list[Trial]:
    """Return the trials of `corpus` without noise."""
    return _build_trials(corpus, corpus.get_clean_mixture, "clean")


def build_noisy_trials(corpus: Corpus) -> list[Trial]:
    """Return the trials of `corpus` with WHAM! noise at LibriMix's gain."""
    return _build_trials(corpus, corpus.get_noisy_mixture, "natural")


def _build_suite(options: LibriMixOptions, talker_count: int, condition: Literal["clean", "noisy"]) -> Suite:
    target_count = 1 if options.targets == "first" else None
    corpus = Corpus(options.data, options.split, talker_count, options.rate, options.mode, target_count=target_count)
    trials = build_clean_trials(corpus) if condition == "clean" else build_noisy_trials(corpus)
    deviations = ["first talker"] if target_count else []
    if seconds := options.enrollment_seconds:
        trials = [_cut_enrollment(trial, seconds) for trial in trials]
        deviations.append(f"{seconds:g} s enrollments")
    has_fingerprint = condition == "clean" and corpus.rate == 16_000 and not deviations
    return corpus.build_suite(
        f"libri{talker_count}mix-{condition}",
        trials,
        variant=", ".join(deviations),
        fingerprint=CLEAN_FINGERPRINTS.get((talker_count, corpus.split, corpus.mode)) if has_fingerprint else None,
    )


def _cut_enrollment(trial: Trial, seconds: float) -> Trial:
    """MeanFlow-TSE takes an unseeded random excerpt. Here the trial's id seeds it, so that runs are repeatable."""
    arguments = trial.enrollment, seconds, draw_integer(trial.id, "enrollment start")
    return trial.model_copy(update={"enrollment": LazyAudio(mixing.render_excerpt, arguments)})


def _build_trials(corpus: Corpus, get_mixture: Callable[[str], Source], condition: str) -> list[Trial]:
    tags = {"condition": condition}
    trials: list[Trial] = []
    for mixture_id in corpus.mixture_ids:
        id_pattern = f"{corpus.split}:{mixture_id}:{{}}"
        trials += corpus.generate_trials(
            mixture_id, id_pattern, get_mixture(mixture_id), corpus.get_talkers(mixture_id), tags
        )
    return trials
