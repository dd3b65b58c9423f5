"""CDCS-plus: our cheaper variant of the paper's conditioning-diverse candidate selection (CDCS).

It keeps the context extractor's output, unless the residual is nearly as similar to the enrollment.
Only then does it make two more candidates. It is an extractor and not a recipe, since a recipe makes every candidate
of every trial.
"""

from dataclasses import dataclass

import numpy as np

from tse_bench import Audio, Output
from tse_bench.audio.samples import normalise_extreme_level

from ..dsp.projection import split_projection
from ..selectors import SpeakerCosineOptions
from ..selectors.speaker_cosine import CosineSelector
from . import BsrnnOptions, CdcsPlusOptions
from .bsrnn import BsrnnExtractor

FIRST_CANDIDATE = "tf"  # as cdcs-5 calls the context extractor's candidate


@dataclass
class _Trial:
    mixture: Audio
    enrollment: Audio
    candidates: dict[str, Audio]
    confidence: float = 0.0  # the first candidate's cosine to the enrollment, minus the residual's

    def compute_residual(self) -> Audio:
        """The mixture minus its projection on the first candidate. It is not stored, which saves 0.23 GB per hour."""
        return split_projection(self.mixture, self.candidates[FIRST_CANDIDATE])[1]


class CdcsPlus:
    def __init__(self, options: CdcsPlusOptions, device: str) -> None:
        self._options = options
        self._context = BsrnnExtractor(BsrnnOptions(weights=options.context_extractor), device)
        self._embedding = BsrnnExtractor(BsrnnOptions(weights=options.extractor), device)
        self._selector = CosineSelector(SpeakerCosineOptions(weights=options.selector), device)
        self.batch_size = self._context.batch_size

    def extract_batch(self, mixtures: list[Audio], enrollments: list[Audio]) -> list[Output]:
        mixtures = list(map(normalise_extreme_level, mixtures))
        first_estimates = self._context.extract_batch(mixtures, enrollments)
        trials = list(map(self._assess_first, mixtures, enrollments, first_estimates, strict=True))
        uncertain_trials = [trial for trial in trials if trial.confidence < self._options.doubt]
        uncertain_mixtures = [trial.mixture for trial in uncertain_trials]
        # The residual is mostly the other talker and noise. Used as an enrollment, it extracts that talker.
        residual_cued_estimates = self._context.extract_batch(
            uncertain_mixtures, [trial.compute_residual() for trial in uncertain_trials]
        )
        embedding_estimates = self._embedding.extract_batch(
            uncertain_mixtures, [trial.enrollment for trial in uncertain_trials]
        )
        for trial, residual_cued, embedding_estimate in zip(
            uncertain_trials, residual_cued_estimates, embedding_estimates, strict=True
        ):
            trial.candidates |= {"rival": residual_cued, "full": embedding_estimate}
        return list(map(self._select_candidate, trials))

    def _assess_first(self, mixture: Audio, enrollment: Audio, first: Audio) -> _Trial:
        trial = _Trial(mixture, enrollment, {FIRST_CANDIDATE: first})
        first_score, residual_score = self._score_candidates([first, trial.compute_residual()], mixture, enrollment)
        trial.confidence = first_score - residual_score
        return trial

    def _select_candidate(self, trial: _Trial) -> Output:
        choice = FIRST_CANDIDATE
        if len(trial.candidates) > 1:
            scores = np.array(self._score_candidates(list(trial.candidates.values()), trial.mixture, trial.enrollment))
            scores[0] += self._options.lead
            choice = list(trial.candidates)[scores.argmax()]
        return Output(trial.candidates[choice], choices={"candidate": choice, "confidence": trial.confidence})

    def _score_candidates(self, candidates: list[Audio], mixture: Audio, enrollment: Audio) -> list[float]:
        return self._selector.score_batch([candidates], [mixture], [enrollment])[0]
