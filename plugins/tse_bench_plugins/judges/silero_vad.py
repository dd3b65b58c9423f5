"""Silero VAD, from the ONNX file in its makers' wheel. Importing their package would set torch's thread count to 1."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tse_bench import Audio

from ..runtime.onnx import open_packaged_session

FRAME_LENGTH, CONTEXT_LENGTH = 512, 64
FRAMES_PER_CALL = 2048
SPEECH_PROBABILITY = 0.5


class SileroVad:
    """The verdict lists the clip's speech as pairs of a first sample and an end sample, in steps of 32 ms."""

    silence = ()

    def __init__(self) -> None:
        self._session = open_packaged_session("silero-vad", "silero_vad/data/silero_vad_16k_sequence.onnx")

    def judge(self, clips: list[Audio]) -> list[list[list[int]]]:
        return [_find_spans(self.compute_probabilities(clip) >= SPEECH_PROBABILITY) for clip in clips]

    def compute_probabilities(self, clip: Audio) -> NDArray[np.float32]:
        """The probability of speech in each frame of `clip`."""
        padded = np.pad(clip, (CONTEXT_LENGTH, -len(clip) % FRAME_LENGTH))
        frames = sliding_window_view(padded, CONTEXT_LENGTH + FRAME_LENGTH)[::FRAME_LENGTH]
        hidden_state = cell_state = np.zeros((1, 1, 128), np.float32)
        blocks = []
        for start in range(0, len(frames), FRAMES_PER_CALL):
            inputs = {"input": frames[start : start + FRAMES_PER_CALL].copy(), "h": hidden_state, "c": cell_state}
            probabilities, hidden_state, cell_state = self._session.run(["speech_probs", "hn", "cn"], inputs)
            blocks.append(probabilities.ravel())
        return np.concatenate(blocks)


def _find_spans(is_speech: NDArray[np.bool]) -> list[list[int]]:
    transitions = np.flatnonzero(np.diff(is_speech, prepend=False, append=False))
    return (transitions * FRAME_LENGTH).reshape(-1, 2).tolist()
