"""Any of the built-in speaker encoders as a judge. It returns one embedding per clip."""

from tse_bench import Audio

from ..models.speaker_encoders import load_encoder
from . import JudgeOptions


class SpeakerJudge:
    def __init__(self, options: JudgeOptions, device: str) -> None:
        self._encoder = load_encoder(options.weights.path, device)

    def judge(self, clips: list[Audio]) -> list[Audio]:
        return self._encoder.embed_each(clips)
