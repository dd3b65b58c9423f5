"""Qwen-TSE as a generator: tokenize the evidence, decode under a grounding, synthesise."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from tse_bench import Audio, Grounding, Guide, GuideWithChoices, InputError, Output, RevisingGuide, Tokens, fit_length
from tse_bench.audio.samples import is_silent

from ..dsp.windows import compute_windows, splice_windows
from ..models.checkpoints import Checkpoint, load_weights, require_matching_hash
from ..models.codec import OVERLAP_TOKENS, Codec, to_sample_slice
from ..models.compact_codec import CompactCodec
from ..models.language_model import LanguageModel
from ..models.networks.fsq import DIGITS, TOKEN_RATE
from ..models.networks.qwen import CompactQwen, CompactQwenConfig, Prompt
from ..models.speaker_encoders import load_linked_encoder
from ..runtime.cpu import map_inference
from ..runtime.precision import disable_cudnn_attention, use_exact_float32
from ..runtime.tensors import to_batch
from . import QwenTseOptions
from .decoding import Request, decode
from .resynthesis import load_codec

COMPACT_WINDOW_TOKENS = 16 * TOKEN_RATE  # maximum clip length in training


class _Trial(NamedTuple):
    mixture: Audio
    enrollment: Audio
    evidence: Audio
    indices: list[int]  # of its inputs in the batch


class QwenTse:
    """Predicts the target's speech tokens with a language model, and synthesises them in the enrolled voice."""

    def __init__(self, options: QwenTseOptions, device: str) -> None:
        self._device, self.batch_size = device, 48 if device == "cpu" else 96
        self.codec = load_codec(options.codec.path, device)
        self.model = _load_language_model(options, self.codec, device)

    @use_exact_float32()
    @disable_cudnn_attention()
    def generate_batch(
        self, mixtures: list[Audio], enrollments: list[Audio], evidence: list[Audio], groundings: list[Grounding | None]
    ) -> list[Output]:
        outputs = [Output(np.zeros_like(mixture)) for mixture in mixtures]

        def synthesise(prediction: tuple[int, Tokens, Guide | None]) -> None:
            index, tokens, guide = prediction
            audio = self.codec.synthesise(tokens, enrollments[index], len(mixtures[index]))
            choices = guide.choices if isinstance(guide, GuideWithChoices) else {}
            outputs[index] = Output(audio, self.codec.rate, choices, tokens.tolist())

        map_inference(synthesise, list(self._predict_tokens(mixtures, enrollments, evidence, groundings)), self._device)
        return outputs

    @torch.no_grad()
    def _predict_tokens(
        self,
        mixtures: Sequence[Audio],
        enrollments: Sequence[Audio],
        evidence: Sequence[Audio],
        groundings: Sequence[Grounding | None],
    ) -> Iterator[tuple[int, Tokens, Guide | None]]:
        """Yield the index, tokens and guide of each input. Inputs with silent evidence are skipped."""
        trials: dict[tuple[bytes, ...], _Trial] = {}  # a trial is encoded once for all its groundings
        for index, (mixture, enrollment) in enumerate(zip(mixtures, enrollments, strict=True)):
            if not is_silent(fitted_evidence := fit_length(evidence[index], len(mixture))):
                key = (mixture.tobytes(), enrollment.tobytes(), fitted_evidence.tobytes())
                trials.setdefault(key, _Trial(mixture, enrollment, fitted_evidence, [])).indices.append(index)
        encoded_trials = map_inference(self._encode_trial, list(trials.values()), self._device)

        plans, requests = [], []
        for (mixture, _, fitted_evidence, indices), (tokens, spans, prompts) in zip(
            trials.values(), encoded_trials, strict=True
        ):
            for index in indices:
                guide = None
                if grounding := groundings[index]:
                    guide = grounding.prepare(
                        mixture.copy(), fitted_evidence.copy(), tokens.copy(), DIGITS.numpy().copy()
                    )
                plans.append((index, guide, spans, prompts))
                requests += [
                    Request(prompt, _offset_bias(guide, span.start))
                    for prompt, span in zip(prompts, spans, strict=True)
                ]

        batches = itertools.batched(requests, self.batch_size, strict=False)
        decoded = (tokens for batch in batches for tokens in decode(self.model.network.llm, self.model.table, batch))
        for index, guide, spans, window_prompts in plans:
            yield (
                index,
                splice_windows([self._revise_tokens(next(decoded), prompt, guide) for prompt in window_prompts], spans),
                guide,
            )

    def _encode_trial(self, trial: _Trial) -> tuple[Tokens, list[slice], list[Prompt]]:
        """The evidence's tokens, the windows in which they are decoded, and each window's prompt."""
        tokens = self.codec.tokenize(trial.evidence)
        spans = compute_windows(len(tokens), self.model.window, OVERLAP_TOKENS)
        prompts = [
            self.model.build_prompt(trial.mixture[to_sample_slice(span)], trial.enrollment, tokens[span])
            for span in spans
        ]
        return tokens, spans, prompts

    def _revise_tokens(self, tokens: Tokens, prompt: Prompt, guide: Guide | None) -> Tokens:
        if not isinstance(guide, RevisingGuide):
            return tokens
        logits = self.model.network(self.model.table, prompt, to_batch(tokens, self._device))
        revised = np.asarray(guide.revise(tokens, logits[0].float().cpu().numpy()), np.int64)
        if revised.shape != tokens.shape or revised.min() < 0 or revised.max() >= len(DIGITS):
            raise InputError(
                f"the grounding's `revise` returned an invalid array of shape {revised.shape}; "
                f"expected shape {tokens.shape} and token ids from 0 to {len(DIGITS) - 1}"
            )
        return revised


def _load_language_model(options: QwenTseOptions, codec: Codec, device: str) -> LanguageModel:
    if options.weights.path.is_file():
        from ..models import paper_qwen as qwen  # WavLM is slow to import

        return qwen.load_language_model(options, codec, device)
    checkpoint = Checkpoint(options.weights.path, "qwen-tse")
    require_matching_hash(checkpoint.directory, "codec", checkpoint.config.links["codec"].sha256, codec.identity)
    assert isinstance(codec, CompactCodec)
    speaker = load_linked_encoder(checkpoint, device)
    network = CompactQwen(CompactQwenConfig(**checkpoint.config.network), speaker.network.config.embedding)
    return LanguageModel(
        load_weights(network, checkpoint.read_state(), device), speaker, codec.features, COMPACT_WINDOW_TOKENS
    )


def _offset_bias(guide: Guide | None, start: int) -> Callable[[int], ArrayLike] | None:
    """A guide counts steps from the start of the utterance, not of the window."""
    return None if guide is None else lambda step: guide.bias(start + step)
