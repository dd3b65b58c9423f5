"""Fakes of published checkpoints: the upstream tensor names and shapes, filled with seeded random numbers.

Each .npz file here has those names and shapes, and the upstream code's output for those values:

wesep-*   TSE_BSRNN_SPK of REAL-TSE/wesep-real-tse at 2a54097, with WeSpeaker's ECAPA at dfa7419
flow      CausalMaskedDiffWithDiT of FunAudioLLM/CosyVoice at ace7c47, prompted by Matcha-TTS's mel at 108906c
hift      CausalHiFTGenerator of the same
utmos     UTMOS22Strong of tarepan/SpeechMOS 1.2.0
"""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch
import yaml


def generate_state(shapes):
    """Seeded tensors of `shapes` that keep activations in range, so that every layer affects the output."""
    state = {}
    for name, shape in shapes.items():
        # WeSep saves one speaker encoder under several names.
        seed = zlib.crc32(name.rpartition("spk_model.")[2].encode())
        values = np.random.RandomState(seed).uniform(-1, 1, shape)
        if name.endswith("num_batches_tracked"):
            values = np.zeros(shape)
        elif name.endswith("inv_freq"):
            values = 10_000 ** -(np.arange(shape[0]) / shape[0])
        elif name.endswith(("running_var", "alpha", "weight_g", "original0")) or (
            len(shape) == 1 and name.endswith("weight")
        ):
            values = (0.4 if name.endswith("original0") else 1) * (1 + 0.3 * values)
        elif name == "f0_predictor.classifier.weight":
            values *= 120  # pitches on both sides of the voicing threshold
        else:
            values *= math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
        state[name] = torch.tensor(values, dtype=torch.float32)
    return state


def load_recording(name):
    return np.load(Path(__file__).with_name(f"{name}.npz"))


def load_state(name):
    return generate_state(json.loads(load_recording(name)["shapes"].tobytes()))


def build_wesep_config(features, *, width=128, blocks=6, hop=128, channels=512):
    encoder = {"model": f"ECAPA_TDNN_GLOB_c{channels}", "pretrained": None}
    settings = {name: {"enabled": True} for name in features}
    if "context" in features:
        settings["context"] |= {"embed_dim": channels}
    speaker = {"features": settings, "speaker_model": {"speaker_encoder": encoder}}
    model = {"separator": {"feature_dim": width, "num_repeat": blocks, "stride": hop}, "speaker": speaker}
    return {"model": {"tse_model": "TSE_BSRNN_SPK"}, "model_args": {"tse_model": model}}


WESEP_CONFIGS = {
    "wesep-embedding": build_wesep_config(["spkemb"]),
    "wesep-context": build_wesep_config(["tfmap", "context"]),
    "wesep-small": build_wesep_config(["spkemb"], width=16, blocks=1, hop=256),
    "wesep-wide": build_wesep_config(["tfmap", "context"], width=16, blocks=1, hop=256, channels=1024),
}


def write_wesep(directory, name, config=None, tensors=None):
    Path(directory).mkdir(parents=True, exist_ok=True)
    Path(directory, "config.yaml").write_text(yaml.safe_dump(config or WESEP_CONFIGS[name]))
    torch.save({"models": [tensors or load_state(name)]}, Path(directory, "avg_model.pt"))
    return Path(directory)
