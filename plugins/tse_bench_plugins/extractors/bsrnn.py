"""The band-split recurrent network (BSRNN) as an extractor."""

from collections.abc import Sequence
from itertools import batched, chain, islice
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from tse_bench import RATE, Audio, fit_length
from tse_bench.audio.samples import crossfade_windows, normalise_extreme_level

from ..dsp.peak import normalise_peak
from ..dsp.windows import compute_windows
from ..models.checkpoints import Checkpoint, load_weights
from ..models.networks.bsrnn import FFT_SIZE, Bsrnn, BsrnnConfig
from ..models.networks.ecapa import SpeakerFeatures
from ..models.speaker_encoders import EcapaEncoder, load_linked_encoder, load_wesep_encoder
from ..models.wesep import WeSepCheckpoint, is_wesep
from ..runtime.cpu import map_inference
from ..runtime.tensors import to_batch
from ..views.loudest_window import find_loudest_window
from . import BsrnnOptions

# The paper takes Libri2Mix's mixtures whole, and the longest has 17.5 s.
WINDOW_SAMPLES, OVERLAP_SAMPLES = 20 * RATE, 2 * RATE
MAX_CONTEXT_SAMPLES = 30 * RATE


# On a GPU, a step of an LSTM takes hardly longer for many clips than for one, so clips of similar length go through
# the recurrent layers together. A CPU gains nothing from that, and does one clip on each core.
MAX_GPU_GROUP_SAMPLES = 320 * RATE  # including padding
MIN_LENGTH_RATIO = 0.7  # of a group's shortest clip to its longest

type _Segment = tuple[Audio, tuple[Tensor, SpeakerFeatures]]  # a window of a mixture, and its encoded enrollment


class BsrnnExtractor:
    """Extracts with a native or WeSep checkpoint. Long mixtures are processed in overlapping windows."""

    def __init__(self, options: BsrnnOptions, device: str) -> None:
        self._device = device
        self._network, self._speaker = load_bsrnn(options.weights.path, device)
        if device == "cpu":
            self.max_group_samples, self.batch_size = 0, max(16, torch.get_num_threads())
        else:
            self.max_group_samples, self.batch_size = MAX_GPU_GROUP_SAMPLES, 128

    @torch.inference_mode()
    def extract_batch(self, mixtures: list[Audio], enrollments: list[Audio]) -> list[Audio]:
        spans = [compute_windows(len(mixture), WINDOW_SAMPLES, OVERLAP_SAMPLES) for mixture in mixtures]
        cues = map_inference(self._encode_enrollment, enrollments, self._device)
        segments = [
            (mixture[span], cue)
            for mixture, mixture_spans, cue in zip(map(normalise_extreme_level, mixtures), spans, cues, strict=True)
            for span in mixture_spans
        ]
        # Lazy, so that the windows of a long recording are joined as they are computed.
        estimates = chain.from_iterable(map(self._extract_segments, batched(segments, self.batch_size, strict=False)))
        return [
            normalise_peak(crossfade_windows(islice(estimates, len(mixture_spans)), mixture_spans))
            for mixture_spans in spans
        ]

    def _extract_segments(self, segments: Sequence[_Segment]) -> list[Audio]:
        groups = self._group_by_length([len(audio) for audio, _ in segments])
        group_estimates = map_inference(
            self._extract_group, [[segments[index] for index in group] for group in groups], self._device
        )
        estimates = dict(zip(chain(*groups), chain(*group_estimates), strict=True))
        return [estimates[index] for index in range(len(segments))]

    def _group_by_length(self, lengths: list[int]) -> list[list[int]]:
        """Group the indices of clips of similar length, longest first."""
        groups: list[list[int]] = []
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            max_length = lengths[groups[-1][0]] if groups else 0
            is_similar = lengths[index] >= MIN_LENGTH_RATIO * max_length
            if groups and is_similar and (len(groups[-1]) + 1) * max_length <= self.max_group_samples:
                groups[-1].append(index)
            else:
                groups.append([index])
        return groups

    def _extract_group(self, segments: list[_Segment]) -> list[Audio]:
        analysed = [self._network.analyse(to_batch(audio, self._device), *cue) for audio, cue in segments]
        frame_counts = [features.shape[2] for _, features in analysed]
        padded = torch.cat(
            [F.pad(features, (0, 0, 0, frame_counts[0] - features.shape[2])) for _, features in analysed]
        )
        separated = self._network.separate(
            padded, torch.tensor(frame_counts) if frame_counts[-1] < frame_counts[0] else None
        )
        return [
            self._network.resynthesise(spectrum, features[None, :, :frame_count], len(audio))[0].cpu().numpy()
            for (audio, _), (spectrum, _), features, frame_count in zip(
                segments, analysed, separated, frame_counts, strict=True
            )
        ]

    def _encode_enrollment(self, enrollment: Audio) -> tuple[Tensor, SpeakerFeatures]:
        context = find_loudest_window(enrollment, MAX_CONTEXT_SAMPLES)
        wave = to_batch(fit_length(normalise_extreme_level(context), max(len(context), FFT_SIZE)), self._device)
        return wave, SpeakerFeatures(self._speaker.embed(enrollment), self._speaker.get_features(context).frames)


def load_bsrnn(directory: Path, device: str) -> tuple[Bsrnn, EcapaEncoder]:
    """Load a native or WeSep checkpoint, and the speaker encoder that it was trained with."""
    if is_wesep(directory):
        wesep = WeSepCheckpoint(directory)
        speaker, config, state = load_wesep_encoder(wesep, device), wesep.separator, wesep.get_separator_state()
    else:
        checkpoint = Checkpoint(directory, "bsrnn")
        speaker, config, state = (
            load_linked_encoder(checkpoint, device),
            BsrnnConfig(**checkpoint.config.network),
            checkpoint.read_state(),
        )
    return load_weights(Bsrnn(config, speaker.network.config), state, device), speaker
