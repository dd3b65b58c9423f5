"""Reading and writing weights. A native checkpoint is a directory with `config.json` and `model.safetensors`."""

import argparse
import hashlib
import pickle
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from weakref import WeakValueDictionary

import torch
from safetensors.torch import load_file, save_file

from tse_bench import InputError, Options

from ..runtime.cpu import optimise_for_cpu

CONFIG_FILE, TENSORS_FILE = "config.json", "model.safetensors"

type StateDict = dict[str, torch.Tensor]

_loaded_by_key: WeakValueDictionary[object, Any] = WeakValueDictionary()


class Link(Options):
    """A checkpoint that this one was trained with. Another of the same shape would load, but give wrong output."""

    path: str
    sha256: str


class Config(Options):
    architecture: str
    network: dict[str, Any]
    links: dict[str, Link] = {}


def is_checkpoint(path: Path) -> bool:
    return (path / CONFIG_FILE).is_file() and (path / TENSORS_FILE).is_file()


class Checkpoint:
    """A native checkpoint directory, whose network must have one of the `architectures`."""

    def __init__(self, directory: Path, *architectures: str) -> None:
        self.directory = directory
        if not is_checkpoint(directory):
            raise InputError(
                f"{directory} is not a checkpoint: expected a directory with {CONFIG_FILE} and {TENSORS_FILE}."
            )
        self.config = Config.model_validate_json((directory / CONFIG_FILE).read_bytes())
        if self.config.architecture not in architectures:
            expected = "' or '".join(architectures)
            raise InputError(f"{directory} has architecture '{self.config.architecture}'; expected '{expected}'.")

    @cached_property
    def sha256(self) -> str:
        return hash_file(self.directory / TENSORS_FILE)

    def open_link(self, name: str, architecture: str) -> Checkpoint:
        """Open the checkpoint that the link `name` refers to, and verify the hash recorded in training."""
        linked_checkpoint = Checkpoint((self.directory / self.config.links[name].path).resolve(), architecture)
        require_matching_hash(self.directory, name, self.config.links[name].sha256, linked_checkpoint.sha256)
        return linked_checkpoint

    def read_state(self, prefix: str = "") -> StateDict:
        """The tensors whose names start with `prefix`, without that prefix. 8-bit ones become float32."""
        stored = load_file(self.directory / TENSORS_FILE)
        return {
            name.removeprefix(prefix): value.float() * stored[f"{name}.scale"] if value.dtype == torch.int8 else value
            for name, value in stored.items()
            if name.startswith(prefix) and not name.endswith(".scale")
        }

    def load_shared[Loaded](self, load: Callable[[Checkpoint, str], Loaded], device: str) -> Loaded:
        """`load(self, device)`, loaded only once for all parts that use the same weights."""
        return load_shared((load, self.sha256, self.config.model_dump_json(), device), lambda: load(self, device))


def load_shared[Loaded](key: object, load: Callable[[], Loaded]) -> Loaded:
    """Return the live result of an earlier call with this `key`, or else call `load`."""
    if (loaded := _loaded_by_key.get(key)) is None:
        # Building a network draws its initial weights. Whether it is built depends on when the last one was garbage
        # collected, so those draws must not advance the caller's seeded generator.
        with torch.random.fork_rng(devices=[]):
            loaded = _loaded_by_key[key] = load()
    return loaded


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_matching_hash(checkpoint_path: Path, name: str, expected_hash: str, actual_hash: str) -> None:
    if expected_hash != actual_hash:
        raise InputError(
            f"{checkpoint_path} was trained with another {name.replace('_', ' ')}: expected SHA-256 "
            f"{expected_hash[:12]}, got {actual_hash[:12]}. Use the original, or train it again."
        )


def write_checkpoint(directory: Path, config: Config, state: StateDict) -> None:
    """Save `read_state` in `directory`. Large tensors become 8-bit with one scale per output, and the rest 16-bit."""
    stored = {}
    for name, value in state.items():
        value = value.detach().cpu()
        if value.ndim >= 2 and value.numel() >= 8192:
            is_convolution = value.ndim >= 3 and value.shape[2] < 8 and "stems" not in name
            axes = tuple(range(1, value.ndim)) if is_convolution else -1
            scale = (value.abs().amax(axes, keepdim=True) / 127).clamp(min=1e-7).half()
            stored[name], stored[f"{name}.scale"] = (value / scale).round().clamp(-127, 127).to(torch.int8), scale
        else:
            stored[name] = value.half() if value.is_floating_point() and value.abs().max() < 6e4 else value
    directory.mkdir(parents=True, exist_ok=True)
    save_file({name: value.contiguous() for name, value in stored.items()}, directory / TENSORS_FILE)
    (directory / CONFIG_FILE).write_text(
        config.model_dump_json(indent=2, exclude_defaults=True) + "\n", encoding="utf-8"
    )


def read_pickle(path: Path) -> Any:
    """Load a torch file without executing its code. Paths and `argparse.Namespace` objects are allowed."""
    # A checkpoint that its publisher saved under Python 3.13 names the module `pathlib._local`.
    paths = [
        (PurePosixPath, f"pathlib{module}.{platform}Path")
        for module in ("", "._local")
        for platform in ("Posix", "Windows")
    ]
    try:
        with torch.serialization.safe_globals([argparse.Namespace, *paths]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path} is corrupt, or contains objects other than tensors, which are never loaded."
        ) from error


def rename_tensors(state: StateDict, rules: Mapping[str, str]) -> StateDict:
    """Rename the keys of `read_state` by applying each regular expression of `rules` in order."""

    def rename(name: str) -> str:
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): value for name, value in state.items()}


def load_weights[Network: torch.nn.Module](network: Network, state: StateDict, device: str) -> Network:
    """Load `read_state` into `network` strictly, and prepare it for inference on `device`."""
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(f"The weights do not fit the network. {' '.join(str(error).split())[:600]}") from error
    optimise_for_cpu(network)
    return network.to(device).eval().requires_grad_(False)
