"""The frames of one layer of a self-supervised model, such as HuBERT or WavLM."""

import torch
import torch.nn.functional as F
from transformers import AutoModel

from tse_bench import Audio, InputError

from ..dsp.packing import PackedFrames, pack_frames
from ..dsp.windows import compute_windows
from ..models.pretrained import load_pretrained
from ..runtime.cpu import map_inference
from ..runtime.precision import disable_cudnn_attention
from ..runtime.tensors import to_batch
from . import SpeechFeaturesOptions
from .speech_model import MAX_WINDOW_SAMPLES


class SpeechFeatures:
    """Returns unit-norm frames. As in SpeechBERTScore's reference code, the waveform is not normalised."""

    def __init__(self, options: SpeechFeaturesOptions, device: str) -> None:
        self._network = load_pretrained(AutoModel, options.weights.path, device)
        self._layer, self._device = options.layer, device
        if options.layer > (layer_count := self._network.config.num_hidden_layers):
            raise InputError(f"layer must be at most {layer_count}, the depth of the model, got {options.layer}")

    @disable_cudnn_attention()
    def judge(self, clips: list[Audio]) -> list[PackedFrames]:
        return map_inference(self._extract_frames, clips, self._device)

    def _extract_frames(self, clip: Audio) -> PackedFrames:
        batches = (to_batch(clip[span], self._device) for span in compute_windows(len(clip), MAX_WINDOW_SAMPLES, 0))
        frames = [self._network(batch, output_hidden_states=True).hidden_states[self._layer][0] for batch in batches]
        return pack_frames(F.normalize(torch.cat(frames)).cpu().numpy())
