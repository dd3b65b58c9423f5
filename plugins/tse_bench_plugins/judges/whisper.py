"""Whisper through transformers: in float32, and with greedy decoding."""

import copy
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, GenerationConfig, WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput

from tse_bench import RATE, Audio

from ..dsp.windows import compute_windows
from ..models.pretrained import load_pretrained, silence_transformers
from ..runtime.cpu import compute_attention, map_inference
from ..runtime.precision import disable_cudnn_attention, use_exact_float32
from . import WhisperOptions
from .languages import check_language

WINDOW_SAMPLES = 30 * RATE
MAX_PASS_SAMPLES = 15 * 60 * RATE  # a longer clip is split, since its spectrogram would need gigabytes
ATTENTION_IMPLEMENTATION = "tse-bench-encoder"


class Whisper:
    silence = ""  # the transcript of a silent clip, for which Whisper would hallucinate

    @silence_transformers()
    def __init__(self, options: WhisperOptions, device: str) -> None:
        model_directory = options.weights.path
        self._device, self.batch_size = device, 8 if device == "cpu" else 32
        config: Any = GenerationConfig.from_pretrained(model_directory)
        is_multilingual = getattr(config, "is_multilingual", False)
        supported_languages = [token.strip("<|>") for token in config.lang_to_id] if is_multilingual else ["en"]
        language = check_language(options.language, supported_languages, options.weights)
        self._model = load_pretrained(WhisperForConditionalGeneration, model_directory, device)
        self._encoder = self._model.get_encoder()
        for layer in self._encoder.layers:
            # The config is shared with the decoder, which must keep its attention implementation.
            layer.self_attn.config = copy.copy(layer.self_attn.config)
            layer.self_attn.config._attn_implementation = ATTENTION_IMPLEMENTATION
        self._processor = WhisperProcessor.from_pretrained(model_directory)
        self._decoding_options: dict[str, Any] = {
            "do_sample": False,
            "num_beams": 1,
            "repetition_penalty": options.repetition_penalty,
        }
        if is_multilingual:
            self._decoding_options |= {"language": language, "task": "transcribe"}

    @torch.inference_mode()
    @use_exact_float32()
    @silence_transformers()
    def judge(self, clips: list[Audio]) -> list[str]:
        short_clips = [clip for clip in clips if len(clip) <= WINDOW_SAMPLES]
        short_transcripts = iter(self._transcribe_short(short_clips) if short_clips else [])
        return [
            next(short_transcripts) if len(clip) <= WINDOW_SAMPLES else self._transcribe_long(clip) for clip in clips
        ]

    def _transcribe_short(self, clips: list[Audio]) -> list[str]:
        """Decode `clips` as a batch. On a CPU, each core encodes one clip at a time, which fits its cache."""
        features = self._extract_features(clips, "max_length").input_features
        batches = features.split(1 if features.is_cpu else len(clips))
        hidden_states = map_inference(lambda batch: self._encoder(batch).last_hidden_state, batches, self._device)
        # The model can emit timestamp tokens even with return_timestamps=False. After two consecutive ones, `generate`
        # would discard the remaining tokens and start another pass, which needs input features.
        return self._generate_transcripts(
            encoder_outputs=BaseModelOutput(torch.cat(hidden_states)),
            return_timestamps=False,
            force_unique_generate_call=True,
        )

    def _transcribe_long(self, clip: Audio) -> str:
        """Use sequential long-form decoding, in which each window starts at the previous one's last timestamp."""
        transcripts = []
        for span in compute_windows(len(clip), MAX_PASS_SAMPLES, 0):
            features = self._extract_features([clip[span]], "longest")
            transcripts += self._generate_transcripts(**features, return_timestamps=True)
        return " ".join(transcripts)

    def _extract_features(self, clips: list[Audio], padding: str) -> Any:
        features = self._processor.feature_extractor(
            clips,
            sampling_rate=RATE,
            truncation=False,
            padding=padding,
            return_attention_mask=True,
            return_tensors="pt",
        )
        return features.to(self._model.device)

    @disable_cudnn_attention()
    def _generate_transcripts(self, **inputs: Any) -> list[str]:
        tokens = self._model.generate(**inputs, **self._decoding_options)
        return [text.strip() for text in self._processor.batch_decode(tokens, skip_special_tokens=True)]


def _compute_encoder_attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    return compute_attention(query, key, value, scaling).transpose(1, 2), None


AttentionInterface.register(ATTENTION_IMPLEMENTATION, _compute_encoder_attention)
