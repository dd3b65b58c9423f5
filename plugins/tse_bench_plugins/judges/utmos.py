"""UTMOS22, which predicts naturalness. This is its "strong learner": wav2vec 2.0, followed by a bidirectional LSTM."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Wav2Vec2Config, Wav2Vec2Model

from tse_bench import Audio

from ..dsp.windows import compute_windows
from ..models.checkpoints import load_weights, read_pickle, rename_tensors
from ..runtime.precision import disable_cudnn_attention, use_exact_float32
from ..runtime.tensors import to_batch
from . import JudgeOptions
from .speech_model import MAX_WINDOW_SAMPLES

# Maps fairseq's parameter names to transformers'.
_PARAMETER_RENAMES = {
    r"(conv_layers\.\d)\.0\.": r"\1.conv.",
    r"(conv_layers\.0)\.2\.": r"\1.layer_norm.",
    r"^wav2vec2\.layer_norm": "wav2vec2.feature_projection.layer_norm",
    r"post_extract_proj": "feature_projection.projection",
    r"mask_emb": "masked_spec_embed",
    r"pos_conv\.0\.weight_g": "pos_conv_embed.conv.parametrizations.weight.original0",
    r"pos_conv\.0\.weight_v": "pos_conv_embed.conv.parametrizations.weight.original1",
    r"pos_conv\.0\.": "pos_conv_embed.conv.",
    r"self_attn_layer_norm": "layer_norm",
    r"self_attn": "attention",
    r"fc1": "feed_forward.intermediate_dense",
    r"fc2": "feed_forward.output_dense",
}


class StrongLearner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wav2vec2 = Wav2Vec2Model(Wav2Vec2Config())  # the defaults are the base model
        self.domain_emb, self.judge_emb = (nn.Parameter(torch.zeros(1, 128)) for _ in range(2))
        self.blstm = nn.LSTM(768 + 2 * 128, 512, batch_first=True, bidirectional=True)
        self.projection = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 1))

    def forward(self, waveform: Tensor) -> Tensor:
        frames = self.wav2vec2(waveform).last_hidden_state
        conditioning = torch.cat([self.domain_emb, self.judge_emb], 1).expand(*frames.shape[:2], -1)
        return 2 * self.projection(self.blstm(torch.cat([frames, conditioning], 2))[0]).mean((1, 2)) + 3


class Utmos:
    def __init__(self, options: JudgeOptions, device: str) -> None:
        self._device = device
        self._network = load_weights(
            StrongLearner(), rename_tensors(read_pickle(options.weights.path), _PARAMETER_RENAMES), device
        )

    @torch.inference_mode()
    @use_exact_float32()
    @disable_cudnn_attention()
    def judge(self, clips: list[Audio]) -> list[float]:
        return [self._score_clip(clip) for clip in clips]

    def _score_clip(self, clip: Audio) -> float:
        spans = compute_windows(len(clip), MAX_WINDOW_SAMPLES, 0)
        return float(np.mean([self._network(to_batch(clip[span], self._device)).item() for span in spans]))
