"""WeSep's checkpoint directories, as configs and tensors for our BSRNN and ECAPA."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml

from tse_bench import InputError
from tse_bench.utils.text_files import read_text

from .checkpoints import StateDict, read_pickle, rename_tensors
from .networks.bsrnn import BAND_COUNT, BAND_GROUPS, BsrnnConfig
from .networks.ecapa import EcapaConfig

ENCODER_PREFIX = "spk_ft.encoder.spk_model."

# Settings that the networks hard-code, by key path under model_args.tse_model. These are WeSep's defaults.
FIXED_SETTINGS = {
    "separator.sr": 16_000,
    "separator.win": 512,
    "separator.causal": False,
    "separator.nspk": 1,
    "speaker.features.listen.enabled": False,
    "speaker.features.usef.enabled": False,
    "speaker.features.tfmap.type": "spec",
    "speaker.speaker_model.fbank.num_mel_bins": 80,
    "speaker.speaker_model.fbank.frame_length": 25,
    "speaker.speaker_model.fbank.frame_shift": 10,
    "speaker.speaker_model.fbank.norm_mean": True,
    "speaker.speaker_model.fbank.norm_var": False,
    "speaker.speaker_model.speaker_encoder.spk_args.pooling_func": "ASTP",
    "speaker.speaker_model.speaker_encoder.spk_args.emb_bn": False,
}


def is_wesep(directory: Path) -> bool:
    return (directory / "config.yaml").is_file()


class WeSepCheckpoint:
    def __init__(self, directory: Path) -> None:
        self.directory, self.file = directory, directory / "avg_model.pt"
        self._config = yaml.safe_load(read_text(directory / "config.yaml"))
        self._require_value("model.tse_model", self._get_value("model.tse_model", None), "TSE_BSRNN_SPK")
        for key_path, value in FIXED_SETTINGS.items():
            self._require_value(key_path, self._get_setting(key_path, value), value)

        cues = [name for name in ("spkemb", "context") if self._get_setting(f"speaker.features.{name}.enabled", False)]
        if len(cues) != 1:
            raise InputError(
                f"{directory} must enable one of the features spkemb and context; it has {cues or 'neither'}."
            )
        self._cue, width = cues[0], self._get_setting("separator.feature_dim", 128)
        feature = f"speaker.features.{self._cue}"
        for name, value in {"fusion": "multiply", "speaker_model": None, "atten_dim": width}.items():
            self._require_value(f"{feature}.{name}", self._get_setting(f"{feature}.{name}", value), value)
        self.separator = BsrnnConfig(
            cue="context" if self._cue == "context" else "embedding",
            tf_map=self._get_setting("speaker.features.tfmap.enabled", False),
            width=width,
            blocks=self._get_setting("separator.num_repeat", 6),
            hop=self._get_setting("separator.stride", 128),
            heads=self._get_setting(f"{feature}.num_heads", 2),
        )

        encoder = "speaker.speaker_model.speaker_encoder"
        model = self._get_setting(f"{encoder}.model", "ECAPA_TDNN_GLOB_c512")
        if not (match := re.fullmatch(r"ECAPA_TDNN_GLOB_c(\d+)", model)):
            raise InputError(f"{directory} uses the speaker encoder {model}, but only ECAPA_TDNN_GLOB is supported.")
        self.encoder = EcapaConfig(
            channels=int(match[1]), embedding=self._get_setting(f"{encoder}.spk_args.embed_dim", 192)
        )

    def get_encoder_state(self) -> StateDict:
        return {
            name.removeprefix(ENCODER_PREFIX): value
            for name, value in self._state.items()
            if name.startswith(ENCODER_PREFIX)
        }

    def get_separator_state(self) -> StateDict:
        """All non-encoder tensors, with the bands stacked. Unknown keys remain, so that loading fails."""
        remaining = {
            name: value for name, value in self._state.items() if not re.match(r"spk_ft\.(\w+\.)?encoder\.", name)
        }
        state: StateDict = {}

        def stack_bands(destination: str, source_pattern: str, bands: range, *, norm: bool = False) -> None:
            weight, bias = (
                torch.stack([remaining.pop(f"{source_pattern.format(band)}.{parameter}") for band in bands])
                for parameter in ("weight", "bias")
            )
            state[f"{destination}.bias"] = bias[:, None]
            state[f"{destination}.gain" if norm else f"{destination}.weight"] = (
                weight[:, None] if norm else weight.flatten(2)
            )

        inputs, masks, first_band = "sep_model.subband_norm.BN.{}", "sep_model.band_masker.mask.{}", 0
        try:
            for group, (count, _) in enumerate(BAND_GROUPS):
                bands, first_band = range(first_band, first_band + count), first_band + count
                stack_bands(f"stems.{group}.0", f"{inputs}.0", bands, norm=True)
                stack_bands(f"stems.{group}.1", f"{inputs}.1", bands)
                stack_bands(f"heads.{group}", f"{masks}.5", bands)
            for layer in 0, 1, 3:
                stack_bands(f"trunk.{layer}", f"{masks}.{layer}", range(BAND_COUNT), norm=layer == 0)
            if self._cue == "context":
                stack_bands("keys", "spk_ft.context.attenFuse.Linear.{}", range(BAND_COUNT))
                state |= {"keys.weight": state["keys.weight"].flatten(0, 1), "keys.bias": state["keys.bias"].flatten()}
        except KeyError as error:
            raise InputError(f"{self.file} lacks the tensor {error}.") from error

        rules = {
            rf"^sep_model\.separator\.separation\.{block}\.{axis}\.": f"layers.{2 * block + offset}."
            for block in range(self.separator.blocks)
            for offset, axis in enumerate(("band_rnn", "band_comm"))
        }
        rules |= {r"\.norm\.weight$": ".gain", r"\.norm\.bias$": ".bias"}
        rules |= {rf"^spk_ft\.{self._cue}\.fusionLayer\.fc\.linear": "gate", r"^spk_ft.*\.multihead_attn": "attention"}
        return state | rename_tensors(remaining, rules)

    @cached_property
    def _state(self) -> StateDict:
        if not (isinstance(checkpoint := read_pickle(self.file), dict) and checkpoint.get("models")):
            raise InputError(f"{self.file} is not a WeSep checkpoint: the key 'models' is missing.")
        return checkpoint["models"][0]

    def _get_setting(self, key_path: str, default: Any) -> Any:
        return self._get_value(f"model_args.tse_model.{key_path}", default)

    def _get_value(self, key_path: str, default: Any) -> Any:
        value = self._config
        for key in key_path.split("."):
            if not isinstance(value, dict) or key not in value:
                return default
            value = value[key]
        return value

    def _require_value(self, key_path: str, value: object, supported: object) -> None:
        if value != supported:
            raise InputError(f"{self.directory} has {key_path} = {value}, but only {supported} is supported.")
