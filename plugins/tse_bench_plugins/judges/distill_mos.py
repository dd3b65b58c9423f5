"""Distill-MOS, on the network and weights in Microsoft's `distillmos` wheel, with the same windows as its own code."""

import math
from pathlib import Path

import numpy as np

from tse_bench import RATE, Audio, fit_length

from ..models.checkpoints import load_weights, read_pickle
from ..runtime.cpu import map_inference
from ..runtime.optional import explain_torchaudio_errors
from ..runtime.precision import disable_cudnn_attention
from ..runtime.tensors import to_batch

WINDOW_SAMPLES = 122_880  # 7.68 s
MAX_HOP_SAMPLES = RATE


class DistillMos:
    """Predicts overall quality. The network scales each window to a peak of 1, so the clip's level has no effect."""

    def __init__(self, device: str) -> None:
        with explain_torchaudio_errors("Distill-MOS"):
            from distillmos import sqa

        # The package's own loading prints to stdout, and its own windowing holds all windows of a clip in memory.
        network = sqa.ConvTransformerSQAModel(load_weights=False, segmenting_in_forward=False)
        self._network = load_weights(network, read_pickle(Path(sqa.DEFAULT_WEIGHTS_CHKPT))["model"], device)
        self._device = device

    @disable_cudnn_attention()
    def judge(self, clips: list[Audio]) -> list[float]:
        return map_inference(self._score_clip, clips, self._device)

    def _score_clip(self, clip: Audio) -> float:
        """The mean over evenly spaced windows that span `clip`. A shorter clip is padded with zeros."""
        last_start = max(0, len(clip) - WINDOW_SAMPLES)
        starts = (np.linspace(0, 1, math.ceil(last_start / MAX_HOP_SAMPLES) + 1) * last_start).astype(int)
        windows = (fit_length(clip[start : start + WINDOW_SAMPLES], WINDOW_SAMPLES) for start in starts)
        return float(np.mean([self._network(to_batch(window, self._device)).item() for window in windows]))
