"""Any speaker encoder that transformers loads with `AutoModelForAudioXVector`, such as WavLM-SV."""

import numpy as np
from transformers import AutoModelForAudioXVector

from tse_bench import RATE, Audio

from ..dsp.windows import compute_windows
from . import XVectorOptions
from .speech_model import MAX_WINDOW_SAMPLES, SpeechModel

MIN_SAMPLES = RATE // 2  # the x-vector layers need 16 frames of 20 ms


class XVector:
    def __init__(self, options: XVectorOptions, device: str) -> None:
        self._model = SpeechModel(AutoModelForAudioXVector, options.weights.path, device)

    def judge(self, clips: list[Audio]) -> list[Audio]:
        return self._model.map_clips(self._compute_embedding, clips)

    def _compute_embedding(self, clip: Audio) -> Audio:
        """Return the mean embedding over the windows of `clip`. A clip below `MIN_SAMPLES` is tiled first."""
        clip = np.resize(clip, max(len(clip), MIN_SAMPLES))
        spans = compute_windows(len(clip), MAX_WINDOW_SAMPLES, 0)
        embeddings = [self._model(clip[span]).embeddings[0].cpu().numpy() for span in spans]
        return np.mean(embeddings, axis=0)
