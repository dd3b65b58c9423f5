"""A transformers model of the wav2vec 2.0 family, for the judges that are built on one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers import AutoFeatureExtractor

from tse_bench import RATE, Audio

from ..models.pretrained import load_pretrained
from ..runtime.cpu import map_inference
from ..runtime.precision import disable_cudnn_attention

MAX_WINDOW_SAMPLES = 60 * RATE
"""The maximum length of a model's input. Attention's memory is quadratic in it."""


class SpeechModel:
    """Processes one clip at a time, since padding a batch changes the outputs of most of these models."""

    def __init__(self, model_class: Any, model_directory: Path, device: str) -> None:
        """Load `model_directory` on `device` with a `model_class` such as `AutoModelForCTC`."""
        self._network = load_pretrained(model_class, model_directory, device)
        self._device = device
        self._feature_extractor = AutoFeatureExtractor.from_pretrained(model_directory)

    def __call__(self, clip: Audio, **forward_options: Any) -> Any:
        """Return the network's outputs for `clip`, as a batch of one. `forward_options` go to its `forward`."""
        inputs = self._feature_extractor(clip, sampling_rate=RATE, return_attention_mask=False, return_tensors="pt")
        return self._network(**inputs.to(self._device), **forward_options)

    @disable_cudnn_attention()
    def map_clips[Output](self, function: Callable[[Audio], Output], clips: list[Audio]) -> list[Output]:
        """Call `function` on each of `clips` in inference mode, in parallel on a CPU."""
        return map_inference(function, clips, self._device)
