"""The control for Qwen-TSE: the same codec, with no language model in between."""

from pathlib import Path

import numpy as np

from tse_bench import Audio, Grounding, InputError, Output, fit_length
from tse_bench.audio.samples import is_silent

from ..models.checkpoints import Checkpoint, hash_file, load_shared
from ..models.codec import Codec
from ..models.compact_codec import CompactCodec
from ..models.cosyvoice import TOKENIZER_FILE, CosyVoice
from ..runtime.cpu import map_inference
from . import CodecOptions


class Resynthesis:
    def __init__(self, options: CodecOptions, device: str) -> None:
        self._device, self._codec = device, load_codec(options.codec.path, device)

    def generate_batch(
        self, mixtures: list[Audio], enrollments: list[Audio], evidence: list[Audio], groundings: list[Grounding | None]
    ) -> list[Output]:
        if any(groundings):
            raise InputError("codec-only does not decode tokens, so it cannot use a grounding")
        trials = list(zip(mixtures, enrollments, evidence, strict=True))
        return map_inference(lambda trial: self._resynthesise(*trial), trials, self._device)

    def _resynthesise(self, mixture: Audio, enrollment: Audio, evidence: Audio) -> Output:
        if is_silent(evidence := fit_length(evidence, len(mixture))):
            return Output(np.zeros_like(mixture))
        tokens = self._codec.tokenize(evidence)
        return Output(
            self._codec.synthesise(tokens, enrollment, len(mixture)), self._codec.rate, tokens=tokens.tolist()
        )


def load_codec(directory: Path, device: str) -> Codec:
    if (directory / TOKENIZER_FILE).is_file():
        file_hashes = [hash_file(directory / name) for name in (TOKENIZER_FILE, "campplus.onnx", "flow.pt", "hift.pt")]
        return load_shared((*file_hashes, device), lambda: CosyVoice(directory, device))
    return Checkpoint(directory, "codec").load_shared(CompactCodec, device)
