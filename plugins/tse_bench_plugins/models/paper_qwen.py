"""Qwen-TSE at full size, in the authors' checkpoint layout: Qwen2.5 and two projectors, on frozen WavLM."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import Qwen2Config, Qwen2Model, WavLMModel

from tse_bench import Audio, InputError, Weights
from tse_bench.audio.samples import normalise_extreme_level

from ..generators import QwenTseOptions
from ..runtime.precision import use_exact_float32
from ..runtime.tensors import to_batch
from .checkpoints import StateDict, load_weights, read_pickle, rename_tensors, require_matching_hash
from .codec import Codec
from .cosyvoice import CosyVoice
from .language_model import LanguageModel
from .networks.fsq import TOKEN_RATE
from .networks.qwen import FullQwen
from .pretrained import load_pretrained
from .speaker_encoders import load_ecapa

WINDOW_TOKENS = 20 * TOKEN_RATE  # longer than any Libri2Mix mixture

_IMPORT_KEY_RULES = {r"^llm\.model\.": "llm.", r"_projector\.norm": ".0", r"_projector\.linear": ".1"}
_EXPORT_KEY_RULES = {
    r"^llm\.": "llm.model.",
    r"^(speaker|mixture)\.0": r"\1_projector.norm",
    r"^(speaker|mixture)\.1": r"\1_projector.linear",
}


class WavLm:
    """Features of the mixture: WavLM's last layer, on the raw waveform."""

    def __init__(self, weights: Weights, device: str) -> None:
        self._device, self._network = device, load_pretrained(WavLMModel, weights.path, device)
        self.width: int = self._network.config.hidden_size

    @torch.no_grad()
    @use_exact_float32()
    def __call__(self, audio: Audio) -> Tensor:
        return self._network(to_batch(normalise_extreme_level(audio), self._device)).last_hidden_state


def load_language_model(options: QwenTseOptions, codec: Codec, device: str) -> LanguageModel:
    file = options.weights.path
    if not (options.backbone and options.mixture_encoder and options.speaker_encoder):
        raise InputError(f'{file} is in the authors\' layout, which needs a model set with base = "paper".')
    if not (isinstance(checkpoint := read_pickle(file), dict) and "model" in checkpoint):
        raise InputError(f"{file} is not a Qwen-TSE checkpoint: the key 'model' is missing.")
    speaker, wavlm = load_ecapa(options.speaker_encoder.path, device), WavLm(options.mixture_encoder, device)
    if not isinstance(codec, CosyVoice):
        raise InputError(f"{file} was trained with another codec: it needs CosyVoice3.")
    for name, identity in {"codec": codec.identity, "speaker_encoder": speaker.identity}.items():
        # Only checkpoints trained by tse-bench record these hashes. The authors' cannot be verified.
        require_matching_hash(file, name, checkpoint.get("trained_with", {}).get(name, identity), identity)

    state = rename_tensors(checkpoint["model"], _IMPORT_KEY_RULES)
    if (head := state.pop("llm.lm_head.weight", None)) is not None and not head.equal(state["llm.embed_tokens.weight"]):
        raise InputError(f"{file} has an untied llm.lm_head.weight; expected it to equal the embedding table.")
    llm = Qwen2Model(Qwen2Config.from_pretrained(options.backbone.path, vocab_size=FullQwen.ROWS))
    network = cast_to_bfloat16(FullQwen(llm, wavlm.width, speaker.network.config.embedding))
    return LanguageModel(load_weights(network, state, device), speaker, wavlm, WINDOW_TOKENS)


def save_checkpoint(file: Path, network: FullQwen, **metadata: Any) -> None:
    state: StateDict = rename_tensors(network.state_dict(), _EXPORT_KEY_RULES)
    with file.open("wb") as stream:
        torch.save(
            {"model": state | {"llm.lm_head.weight": state["llm.model.embed_tokens.weight"]}, **metadata}, stream
        )


def cast_to_bfloat16(network: FullQwen) -> FullQwen:
    """Convert only the weights: `network.to` would also round the rotary embedding's frequencies."""
    for parameter in network.parameters():
        parameter.data = parameter.data.bfloat16()
    return network
