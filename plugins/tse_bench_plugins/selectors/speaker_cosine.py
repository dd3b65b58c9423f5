"""The paper's selector: scores each candidate by the cosine similarity of its embedding to the enrollment's."""

from itertools import chain

from tse_bench import Audio
from tse_bench.audio.samples import is_silent

from ..dsp.similarity import compute_cosine
from ..models.speaker_encoders import load_encoder
from . import SpeakerCosineOptions

SILENT_SCORE = -2.0  # below any cosine


class CosineSelector:
    def __init__(self, settings: SpeakerCosineOptions, device: str) -> None:
        self._encoder = load_encoder(settings.weights.path, device)

    def score_batch(
        self, candidates: list[list[Audio]], mixtures: list[Audio], enrollments: list[Audio]
    ) -> list[list[float]]:
        enrollment_embeddings = self._encoder.embed_each(enrollments)
        candidate_embeddings = iter(self._encoder.embed_each(list(chain(*candidates))))
        return [
            [_score_candidate(audio, next(candidate_embeddings), enrollment_embedding) for audio in trial_candidates]
            for trial_candidates, enrollment_embedding in zip(candidates, enrollment_embeddings, strict=True)
        ]


def _score_candidate(audio: Audio, embedding: Audio, enrollment_embedding: Audio) -> float:
    return SILENT_SCORE if is_silent(audio) else compute_cosine(embedding, enrollment_embedding)
