"""CosyVoice3 as a codec: its S3 tokenizer, and its flow model and vocoder prompted by the enrollment."""

import re
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tse_bench import RATE, Audio, InputError, Tokens, fit_length
from tse_bench.audio.lru_cache import AudioLru
from tse_bench.audio.samples import crossfade_windows, normalise_extreme_level, resample

from ..dsp.mel import build_mel_filters
from ..dsp.windows import compute_windows
from ..runtime.onnx import open_session
from ..runtime.tensors import to_batch
from ..views.loudest_window import find_loudest_window
from .checkpoints import StateDict, hash_file, load_weights, read_pickle, rename_tensors
from .codec import OVERLAP_TOKENS, Codec, to_sample_slice
from .networks import hift
from .networks.flow import FRAMES_PER_TOKEN, Flow
from .networks.fsq import TOKEN_RATE, count_tokens
from .networks.spectra import WhisperMel, power
from .speaker_encoders import load_encoder

TOKENIZER_FILE = "speech_tokenizer_v3.onnx"
SAMPLES_PER_TOKEN = FRAMES_PER_TOKEN * hift.SAMPLES_PER_FRAME

_FLOW_KEY_RULES = {
    r"^decoder\.estimator\.": "",
    r"^input_embedding": "tokens",
    r"^spk_embed_affine_layer": "speaker",
    r"^pre_lookahead_layer\.conv1": "look_ahead",
    r"^pre_lookahead_layer\.conv2": "look_back",
    r"^time_embed\.time_mlp": "time",
    r"^input_embed\.proj": "stem",
    r"^input_embed\.conv_pos_embed\.conv1\.0": "places.0",
    r"^input_embed\.conv_pos_embed\.conv2\.0": "places.1",
    r"^rotary_embed\.inv_freq": "frequencies",
    r"^transformer_blocks": "blocks",
    r"(attn_norm|^norm_out)\.linear": "steer",
    r"attn\.to_q": "query",
    r"attn\.to_k": "key",
    r"attn\.to_v": "value",
    r"attn\.to_out\.0": "out",
    r"ff\.ff\.0\.0": "up",
    r"ff\.ff\.2": "down",
    r"^proj_out": "head",
}
_HIFT_KEY_RULES = {r"^generator\.": "", r"^m_source\.l_linear": "blend"}


class CosyVoice(Codec):
    rate = hift.RATE
    window = 30 * TOKEN_RATE  # the tokenizer's limit

    def __init__(self, directory: Path, device: str) -> None:
        super().__init__()
        self.identity, self._device = hash_file(directory / TOKENIZER_FILE), device
        self._tokenizer, self._whisper_mel = open_session(directory / TOKENIZER_FILE, device), WhisperMel(128)
        self._speaker = load_encoder(directory / "campplus.onnx", device)
        self._flow, self._vocoder = load_flow(directory / "flow.pt", device), load_hift(directory / "hift.pt", device)
        self._prompt_cache = AudioLru[tuple[Tensor, Tensor, Tensor]]()

    def tokenize_window(self, audio: Audio) -> Tokens:
        """The tokenizer drops a final partial frame. If a token is then missing, repeat the last one."""
        tokens, expected_count = self._run_tokenizer(audio), count_tokens(len(audio))
        if abs(len(tokens) - expected_count) > 1:
            raise InputError(f"the tokenizer returned {len(tokens)} tokens; expected {expected_count}")
        return np.append(tokens, tokens[-1])[:expected_count]

    def render(self, tokens: Tokens, enrollment: Audio, noise: torch.Generator) -> Audio:
        prompt = self._prompt_cache.get(enrollment, self._build_prompt)
        spans = compute_windows(len(tokens), self.window, OVERLAP_TOKENS)
        segments = []
        for span in spans:
            mel = self._flow(to_batch(tokens[span], self._device), *prompt).mT
            uniform_noise = torch.rand(1, mel.shape[2] * hift.SAMPLES_PER_FRAME, hift.HARMONIC_COUNT, generator=noise)
            segments.append(self._vocoder(mel, uniform_noise.to(self._device))[0].cpu().numpy())
        return crossfade_windows(segments, [to_sample_slice(span, SAMPLES_PER_TOKEN) for span in spans])

    def _run_tokenizer(self, audio: Audio) -> Tokens:
        features = self._whisper_mel(to_batch(normalise_extreme_level(audio), "cpu")).mT.contiguous().numpy()
        input_names = [port.name for port in self._tokenizer.get_inputs()]
        lengths = np.full(1, features.shape[2], np.int32)
        return self._tokenizer.run(None, dict(zip(input_names, (features, lengths), strict=True)))[0].ravel()

    def _build_prompt(self, enrollment: Audio) -> tuple[Tensor, Tensor, Tensor]:
        prompt_audio = normalise_extreme_level(find_loudest_window(enrollment, 30 * RATE))
        tokens, mel = (
            self._run_tokenizer(prompt_audio).astype(np.int64),
            compute_prompt_mel(resample(prompt_audio, RATE, self.rate)),
        )
        token_count = min(len(tokens), mel.shape[1] // FRAMES_PER_TOKEN)
        return (
            to_batch(tokens[:token_count], self._device),
            mel[:, : FRAMES_PER_TOKEN * token_count].to(self._device),
            self._speaker.embed(prompt_audio),
        )


def compute_prompt_mel(audio: Audio) -> Tensor:
    """The (1, time, 80) log mel magnitudes of 24 kHz audio, as Matcha-TTS defines them."""
    fft_size, hop = 1920, hift.SAMPLES_PER_FRAME
    wave = F.pad(to_batch(fit_length(audio, max(len(audio), fft_size)), "cpu"), ((fft_size - hop) // 2,) * 2, "reflect")
    spectrum = torch.stft(wave, fft_size, hop, window=torch.hann_window(fft_size), center=False, return_complex=True).mT
    return (
        ((power(spectrum) + 1e-9).sqrt() @ torch.from_numpy(build_mel_filters(fft_size, 80, hift.RATE)))
        .clamp(min=1e-5)
        .log()
    )


def load_flow(file: Path, device: str) -> Flow:
    """Infer the sizes from the tensors, since CosyVoice's config file is executable code."""
    state = rename_tensors(read_pickle(file), _FLOW_KEY_RULES)
    depth = sum(bool(re.fullmatch(r"blocks\.\d+\.up\.bias", name)) for name in state)
    return load_weights(
        Flow(_get_dimension(file, state, "stem.bias"), depth, _get_dimension(file, state, "look_ahead.bias")),
        state,
        device,
    )


def load_hift(file: Path, device: str) -> hift.Hift:
    state = fold_weight_norm(rename_tensors(read_pickle(file), _HIFT_KEY_RULES))
    network = hift.Hift(
        _get_dimension(file, state, "conv_pre.bias"), _get_dimension(file, state, "f0_predictor.condnet.0.bias")
    )
    return load_weights(network, state, device)


def fold_weight_norm(state: StateDict) -> StateDict:
    """Replace each weight norm's magnitude and direction by one weight, under either of torch's namings."""
    state = rename_tensors(
        state,
        {r"parametrizations\.weight\.original0$": "weight_g", r"parametrizations\.weight\.original1$": "weight_v"},
    )
    for name in [name for name in state if name.endswith("weight_v")]:
        direction, magnitude = state.pop(name), state.pop(f"{name[:-1]}g")
        state[name[:-2]] = direction * (magnitude / direction.norm(dim=(1, 2), keepdim=True))
    return state


def _get_dimension(file: Path, state: StateDict, name: str) -> int:
    if name not in state:
        raise InputError(f"{file} is not CosyVoice3's {file.name}: the tensor {name!r} is missing.")
    return len(state[name])
