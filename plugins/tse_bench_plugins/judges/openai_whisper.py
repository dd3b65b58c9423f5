"""Whisper through OpenAI's own package, with greedy decoding and no repetition penalty."""

from pathlib import Path
from typing import Any

import whisper
from transformers import WhisperForConditionalGeneration

from tse_bench import Audio

from ..models.checkpoints import load_weights, read_pickle, rename_tensors
from ..models.pretrained import load_pretrained
from ..runtime.precision import disable_cudnn_attention, use_exact_float32
from . import RecogniserOptions
from .languages import check_language

# Maps transformers' parameter names to OpenAI's.
_PARAMETER_RENAMES = {
    r"\.layers\.": ".blocks.",
    r"self_attn_layer_norm": "attn_ln",
    r"encoder_attn_layer_norm": "cross_attn_ln",
    r"final_layer_norm": "mlp_ln",
    r"self_attn": "attn",
    r"encoder_attn": "cross_attn",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "out",
    r"fc1": "mlp.0",
    r"fc2": "mlp.2",
    r"^encoder\.layer_norm": "encoder.ln_post",
    r"^decoder\.layer_norm": "decoder.ln",
    r"embed_tokens": "token_embedding",
    r"embed_positions\.weight": "positional_embedding",
}


class OpenAiWhisper:
    silence = ""

    def __init__(self, options: RecogniserOptions, device: str) -> None:
        path = options.weights.path
        checkpoint = read_pickle(path) if path.is_file() else convert_to_openai_checkpoint(path)
        network = whisper.Whisper(whisper.ModelDimensions(**checkpoint["dims"]))
        supported_languages = ["en"]
        if network.is_multilingual:
            supported_languages = list(whisper.tokenizer.LANGUAGES)[: network.num_languages]
        self._language = check_language(options.language, supported_languages, options.weights)
        self._network = load_weights(network, checkpoint["model_state_dict"], device)

    @use_exact_float32()
    @disable_cudnn_attention()
    def judge(self, clips: list[Audio]) -> list[str]:
        decoding_options = {"language": self._language, "temperature": 0.0, "fp16": False, "no_speech_threshold": None}
        return [
            self._network.transcribe(
                clip,
                without_timestamps=len(clip) <= whisper.audio.N_SAMPLES,
                condition_on_previous_text=False,
                **decoding_options,
            )["text"].strip()
            for clip in clips
        ]


def convert_to_openai_checkpoint(model_directory: Path) -> dict[str, Any]:
    """Convert the transformers checkpoint in `model_directory` to OpenAI's format, so one download serves both."""
    model = load_pretrained(WhisperForConditionalGeneration, model_directory, "cpu").model
    config = model.config
    dimensions = {
        "n_mels": config.num_mel_bins,
        "n_vocab": config.vocab_size,
        "n_audio_ctx": config.max_source_positions,
        "n_audio_state": config.d_model,
        "n_audio_head": config.encoder_attention_heads,
        "n_audio_layer": config.encoder_layers,
        "n_text_ctx": config.max_target_positions,
        "n_text_state": config.d_model,
        "n_text_head": config.decoder_attention_heads,
        "n_text_layer": config.decoder_layers,
    }
    return {"dims": dimensions, "model_state_dict": rename_tensors(model.state_dict(), _PARAMETER_RENAMES)}
