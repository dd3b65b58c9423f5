"""The compact codec: tokens from the layers of Whisper's encoder, and a source-filter synthesiser."""

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor
from transformers import WhisperConfig

from tse_bench import Audio, Options, Tokens, Weights
from tse_bench.audio.lru_cache import AudioLru
from tse_bench.audio.samples import normalise_extreme_level

from ..runtime.cpu import use_one_thread
from ..runtime.tensors import to_batch
from .checkpoints import Checkpoint, load_weights
from .codec import Codec
from .networks.fsq import SAMPLES_PER_TOKEN, TOKEN_RATE, to_levels, to_tokens
from .networks.synthesiser import Synthesiser
from .networks.tokenizer import Tokenizer, WhisperLayers
from .speaker_encoders import load_linked_encoder

TRAINING_RMS = 0.05


class CodecConfig(Options):
    whisper: str
    layers: list[int]
    features: int
    width: int
    voice: int


class CompactCodec(Codec):
    window = 18 * TOKEN_RATE  # maximum clip length in training

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        super().__init__()
        config = CodecConfig(**checkpoint.config.network)
        self.identity = get_tokenizer_hash(checkpoint)
        self._device, self._speaker = device, load_linked_encoder(checkpoint, device)
        self.whisper = load_whisper_layers(Weights.locate(config.whisper, checkpoint.directory), config.layers, device)
        self.tokenizer = load_weights(
            Tokenizer(config.features, config.width), checkpoint.read_state("tokenizer."), device
        )
        synthesiser = Synthesiser(config.width, config.voice, self._speaker.network.config.embedding)
        self._synthesiser = load_weights(synthesiser, checkpoint.read_state("synthesiser."), device)
        self._voice_cache = AudioLru[Tensor]()

    def features(self, audio: Audio) -> Tensor:
        """Standardised Whisper features of at most 30 s, two frames per token."""
        return self.tokenizer.standardise(self._encode_layers(audio))

    def tokenize_window(self, audio: Audio) -> Tokens:
        return to_tokens(self.tokenizer(self._encode_layers(audio)))[0].cpu().numpy()

    def render(self, tokens: Tokens, enrollment: Audio, noise: torch.Generator) -> Audio:
        """Synthesise without windowing: the convolutions are local, and the phase must be continuous."""
        white_noise = torch.randn(1, len(tokens) * SAMPLES_PER_TOKEN, generator=noise).to(self._device)
        # The phase integrates the pitch, so a rounding error of 1e-6 in a layer grows to about 1e-4 in the waveform.
        with use_one_thread(self._device):
            levels, voice = (
                to_levels(to_batch(tokens, self._device)),
                self._voice_cache.get(enrollment, self._encode_voice),
            )
            return self._synthesiser(levels, voice, white_noise).wave[0].cpu().numpy()

    def _encode_layers(self, audio: Audio) -> Tensor:
        wave = F.pad(to_batch(normalise_extreme_level(audio), self._device), (0, -len(audio) % SAMPLES_PER_TOKEN))
        return self.whisper(normalise_rms(wave))

    def _encode_voice(self, enrollment: Audio) -> Tensor:
        wave = normalise_rms(to_batch(normalise_extreme_level(enrollment), self._device))
        return self._synthesiser.encode_voice(wave, self._speaker.embed(enrollment))


def get_tokenizer_hash(codec: Checkpoint) -> str:
    """The hash of the checkpoint in which the tokenizer was trained. A new synthesiser leaves it the same."""
    return link.sha256 if (link := codec.config.links.get("tokenizer")) else codec.sha256


def load_whisper_layers(weights: Weights, layer_numbers: list[int], device: str) -> WhisperLayers:
    network = WhisperLayers(WhisperConfig.from_pretrained(weights.path), layer_numbers)
    with safe_open(weights.path / "model.safetensors", "pt") as file:
        return load_weights(
            network, {name: file.get_tensor(f"model.encoder.{name}") for name in network.state_dict()}, device
        )


def normalise_rms(wave: Tensor) -> Tensor:
    """Scale each clip of a batch to the RMS `TRAINING_RMS`."""
    return wave * (TRAINING_RMS / (wave.square().mean(-1, keepdim=True) + 1e-10).sqrt())
