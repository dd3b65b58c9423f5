"""Speaker encoders: our ECAPA and ResNet, WeSep's ECAPA, CAMPPlus, and SpeechBrain's ECAPA."""

from pathlib import Path

import torch
from torch import Tensor

from tse_bench import RATE, Audio, fit_length
from tse_bench.audio.lru_cache import AudioLru
from tse_bench.audio.samples import normalise_extreme_level

from ..dsp.windows import compute_windows
from ..runtime.cpu import map_inference
from ..runtime.onnx import open_session
from ..runtime.optional import explain_torchaudio_errors
from ..runtime.precision import use_exact_float32
from ..runtime.tensors import to_batch
from .checkpoints import Checkpoint, hash_file, load_shared, load_weights, read_pickle
from .networks.ecapa import Ecapa, EcapaConfig, SpeakerFeatures
from .networks.resnet import ResNet, ResNetConfig
from .wesep import WeSepCheckpoint, is_wesep

MIN_SAMPLES, MAX_SAMPLES = RATE // 10, 60 * RATE
SPEECHBRAIN_FILE = "embedding_model.ckpt"


class SpeakerEncoder:
    """Embeds clips, with an LRU cache. Subclasses implement `encode`."""

    def __init__(self, device: str) -> None:
        self.device, self._cache = device, AudioLru[SpeakerFeatures](12_000_000)  # a batch with its candidates

    def get_features(self, audio: Audio) -> SpeakerFeatures:
        """The embedding and frame features of a clip of at most `MAX_SAMPLES` samples."""
        return self._cache.get(audio, self._compute_features)

    def embed(self, audio: Audio) -> Tensor:
        """A (1, size) embedding. That of a long clip is the mean over its windows."""
        return torch.stack(
            [self.get_features(audio[span]).embedding for span in compute_windows(len(audio), MAX_SAMPLES, 0)]
        ).mean(0)

    def embed_each(self, clips: list[Audio]) -> list[Audio]:
        """One embedding for each clip, as a NumPy vector."""
        return [embedding[0].cpu().numpy() for embedding in map_inference(self.embed, clips, self.device)]

    def encode(self, wave: Tensor) -> SpeakerFeatures:
        raise NotImplementedError

    @torch.no_grad()
    @use_exact_float32()
    def _compute_features(self, audio: Audio) -> SpeakerFeatures:
        return self.encode(
            to_batch(fit_length(normalise_extreme_level(audio), max(len(audio), MIN_SAMPLES)), self.device)
        )


class EcapaEncoder(SpeakerEncoder):
    def __init__(self, network: Ecapa, identity: str, device: str) -> None:
        super().__init__(device)
        self.network, self.identity = network, identity

    def encode(self, wave: Tensor) -> SpeakerFeatures:
        return self.network(wave)


class ResNetEncoder(SpeakerEncoder):
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        super().__init__(device)
        self._network = load_weights(ResNet(ResNetConfig(**checkpoint.config.network)), checkpoint.read_state(), device)

    def encode(self, wave: Tensor) -> SpeakerFeatures:
        return self._network(wave)


class CampPlus(SpeakerEncoder):
    """CosyVoice's own ONNX graph, behind the filterbank that it was trained on."""

    def __init__(self, file: Path, device: str) -> None:
        with explain_torchaudio_errors("CAMPPlus"):
            from torchaudio.compliance.kaldi import fbank

        super().__init__(device)
        self._session, self._fbank = open_session(file, device), fbank

    def encode(self, wave: Tensor) -> SpeakerFeatures:
        features = self._fbank(wave.cpu(), num_mel_bins=80, dither=0, sample_frequency=RATE)
        inputs = {self._session.get_inputs()[0].name: (features - features.mean(0))[None].numpy()}
        [embedding] = self._session.run(None, inputs)
        return SpeakerFeatures(torch.from_numpy(embedding).reshape(1, -1).to(self.device), torch.empty(0))


class SpeechBrainEcapa(SpeakerEncoder):
    """SpeechBrain's classes, assembled here because its loader executes the code that a YAML file names."""

    def __init__(self, file: Path, device: str) -> None:
        with explain_torchaudio_errors("SpeechBrain's ECAPA"):
            from speechbrain.lobes.features import Fbank
            from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

        super().__init__(device)
        state = read_pickle(file)
        width = len(state["blocks.0.conv.conv.weight"])
        network = ECAPA_TDNN(80, lin_neurons=len(state["fc.conv.weight"]), channels=[width] * 4 + [3 * width])
        self._fbank, self._network = Fbank(n_mels=80).to(device), load_weights(network, state, device)

    def encode(self, wave: Tensor) -> SpeakerFeatures:
        features = self._fbank(wave)
        embedding = self._network(features - features.mean(1, keepdim=True), wave.new_ones(1))
        return SpeakerFeatures(embedding[:, 0], torch.empty(0))


def load_encoder(path: Path, device: str) -> SpeakerEncoder:
    """Load the speaker encoder at `path`, whose format is determined by its files."""
    if path.suffix == ".onnx":
        return load_shared((hash_file(path), device), lambda: CampPlus(path, device))
    if path.suffix == ".ckpt" or (path / SPEECHBRAIN_FILE).is_file():
        return SpeechBrainEcapa(path / SPEECHBRAIN_FILE if path.is_dir() else path, device)
    if is_wesep(path):
        return load_ecapa(path, device)
    checkpoint = Checkpoint(path, "ecapa", "resnet")
    return checkpoint.load_shared(
        ResNetEncoder if checkpoint.config.architecture == "resnet" else _load_native_ecapa, device
    )


def load_ecapa(directory: Path, device: str) -> EcapaEncoder:
    if is_wesep(directory):
        return load_wesep_encoder(WeSepCheckpoint(directory), device)
    return Checkpoint(directory, "ecapa").load_shared(_load_native_ecapa, device)


def load_linked_encoder(checkpoint: Checkpoint, device: str) -> EcapaEncoder:
    """Load the speaker encoder that `checkpoint` was trained with."""
    return checkpoint.open_link("speaker_encoder", "ecapa").load_shared(_load_native_ecapa, device)


def load_wesep_encoder(checkpoint: WeSepCheckpoint, device: str) -> EcapaEncoder:
    identity = hash_file(checkpoint.file)
    return load_shared(
        (identity, device),
        lambda: EcapaEncoder(
            load_weights(Ecapa(checkpoint.encoder), checkpoint.get_encoder_state(), device), identity, device
        ),
    )


def _load_native_ecapa(checkpoint: Checkpoint, device: str) -> EcapaEncoder:
    network = load_weights(Ecapa(EcapaConfig(**checkpoint.config.network)), checkpoint.read_state(), device)
    return EcapaEncoder(network, checkpoint.sha256, device)
