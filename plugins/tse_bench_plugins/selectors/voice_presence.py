"""A selector for a recipe's `gate`: it prefers silence unless some window of the output has the enrolled voice."""

import math

import numpy as np

from tse_bench import RATE, Audio
from tse_bench.audio.samples import is_silent

from ..dsp.similarity import compute_cosine
from ..models.speaker_encoders import load_encoder
from . import VoicePresenceOptions

WINDOW_SAMPLES, MAX_HOP_SAMPLES = 2 * RATE, 3 * RATE // 2
FULL_THRESHOLD_SAMPLES = 30 * RATE


class PresenceSelector:
    """A candidate scores the highest cosine between the enrollment and any of its windows.

    A silent candidate scores the threshold. That is lower for a short mixture, whose few windows may miss the voice.
    """

    def __init__(self, options: VoicePresenceOptions, device: str) -> None:
        self._threshold, self._encoder = options.threshold, load_encoder(options.weights.path, device)

    def score(self, candidates: list[Audio], mixture: Audio, enrollment: Audio) -> list[float]:
        threshold = self._threshold * math.sqrt(min(len(mixture) / FULL_THRESHOLD_SAMPLES, 1))
        [enrollment_embedding] = self._encoder.embed_each([enrollment])
        return [
            threshold if is_silent(candidate) else self._compute_max_cosine(candidate, enrollment_embedding)
            for candidate in candidates
        ]

    def _compute_max_cosine(self, audio: Audio, enrollment_embedding: Audio) -> float:
        last_start = max(len(audio) - WINDOW_SAMPLES, 0)
        starts = np.linspace(0, last_start, math.ceil(last_start / MAX_HOP_SAMPLES) + 1).astype(int)
        windows = [audio[start : start + WINDOW_SAMPLES] for start in starts]
        embeddings = self._encoder.embed_each([window for window in windows if not is_silent(window)])
        return max((compute_cosine(embedding, enrollment_embedding) for embedding in embeddings), default=-1.0)
