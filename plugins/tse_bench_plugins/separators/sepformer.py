"""SpeechBrain's SepFormer, which separates two talkers at 8 kHz."""

import numpy as np
import torch
from speechbrain.lobes.models import dual_path

from tse_bench import Audio, fit_length
from tse_bench.audio.samples import crossfade_windows, normalise_extreme_level

from ..dsp.peak import normalise_peak
from ..dsp.windows import compute_windows
from ..models.checkpoints import load_weights, read_pickle
from ..runtime.precision import use_exact_float32
from ..runtime.tensors import to_batch
from . import SEPFORMER_RATE, SepformerOptions

WINDOW_SAMPLES, OVERLAP_SAMPLES = 20 * SEPFORMER_RATE, 4 * SEPFORMER_RATE


class Sepformer:
    """The published layout, with its width and depth read from the weights."""

    def __init__(self, options: SepformerOptions, device: str) -> None:
        directory = options.weights.path
        encoder, masker, decoder = (
            read_pickle(directory / f"{name}.ckpt") for name in ("encoder", "masknet", "decoder")
        )
        width = len(encoder["conv1d.weight"])
        feed_forward_biases = [
            value
            for name, value in masker.items()
            if name.startswith("dual_mdl.0.intra") and name.endswith("ffn.0.bias")
        ]
        intra, inter = (
            dual_path.SBTransformerBlock(
                len(feed_forward_biases),
                width,
                8,
                len(feed_forward_biases[0]),
                dropout=0,
                use_positional_encoding=True,
                norm_before=True,
            )
            for _ in range(2)
        )
        network = dual_path.Dual_Path_Model(
            width, width, intra, inter, num_layers=2, K=250, linear_layer_after_inter_intra=False
        )
        self._encoder = load_weights(dual_path.Encoder(16, width), encoder, device)
        self._masker = load_weights(network, masker, device)
        self._decoder = load_weights(dual_path.Decoder(width, 1, 16, stride=8, bias=False), decoder, device)
        self._device = device

    def separate(self, mixture: Audio) -> list[Audio]:
        return [normalise_peak(talker) for talker in self.separate_unscaled(normalise_extreme_level(mixture))]

    def separate_unscaled(self, audio: Audio) -> list[Audio]:
        """The two talkers in the 8 kHz `audio`, at the network's own level. Long audio is windowed."""
        spans = compute_windows(len(audio), WINDOW_SAMPLES, OVERLAP_SAMPLES)
        segments = [self._separate_window(audio[span]) for span in spans]
        for index in range(1, len(segments)):  # keep the talker order of the previous window
            overlap_length = spans[index - 1].stop - spans[index].start
            correlation = segments[index - 1][:, -overlap_length:] @ segments[index][:, :overlap_length].T
            if np.trace(correlation[::-1]) > np.trace(correlation):
                segments[index] = segments[index][::-1]
        return [crossfade_windows([segment[talker] for segment in segments], spans) for talker in (0, 1)]

    @torch.inference_mode()
    @use_exact_float32()
    def _separate_window(self, audio: Audio) -> Audio:
        features = self._encoder(to_batch(fit_length(audio, max(len(audio), 64)), self._device))
        talkers = (self._decoder(features * mask)[0].cpu().numpy() for mask in self._masker(features))
        return np.stack([fit_length(talker, len(audio)) for talker in talkers])
