"""Reading recipes, model sets and panels. Each is a TOML document that may override the keys of a `base`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._plugins.registry import Registry
from ..contracts.weights import LocatedText, get_base_directory
from ..errors import InputError
from ..utils.text_files import read_toml

NameOrFile = str | os.PathLike[str]
Document = dict[str, Any]


def is_file_reference(reference: NameOrFile) -> bool:
    """Whether `reference` is a file path, and not a registered name."""
    return not isinstance(reference, str) or reference.lower().endswith(".toml")


def load_layers(
    registry: Registry, kind: str, reference: NameOrFile, base: str | None = None
) -> tuple[str, list[Document]]:
    """Return the name of a registered document or TOML file, and its layers: the deepest base first, itself last.

    `base` replaces the base that the document itself names.
    """
    name = _derive_name(registry, kind, Path(reference)) if is_file_reference(reference) else str(reference)
    layers: list[Document] = []
    visited_sources: list[object] = []
    layer_reference: NameOrFile | None = reference
    while layer_reference is not None:
        source = _resolve_source(registry, kind, layer_reference)
        if source in visited_sources:
            raise InputError(f"'{name}' is its own base.")
        visited_sources.append(source)
        if isinstance(source, Mapping):
            layer = attach_base_directory(source, Path.cwd())
        else:
            layer = attach_base_directory(read_toml(Path(source)), Path(source).parent)
        if base is not None and not layers:
            layer["base"] = base
        declared_name, layer_reference = layer.pop("name", name), layer.pop("base", None)
        if not isinstance(declared_name, str) or not isinstance(layer_reference, str | None):
            raise InputError(
                f"In '{name}', `name` and `base` must be strings, got {declared_name!r} and {layer_reference!r}."
            )
        if not layers and is_file_reference(reference) and declared_name.strip():
            name = str(declared_name)
        layers.insert(0, layer)
    return name, layers


def merge_specs(base: Document | None, override: Document) -> Document:
    """An `override` that names a part with `use` replaces `base`. Any other changes only some of its options."""
    return override if "use" in override or not base else base | override


def _derive_name(registry: Registry, kind: str, path: Path) -> str:
    name = _resolve_path(path).parent.name if path.stem in ("models", "panel") else path.stem
    registered_names = registry.get_systems() if kind == "system" else registry.get_registrations(kind)
    return f"{name}.toml" if name in registered_names else name  # paper.toml must not be mistaken for `paper`


def _resolve_source(registry: Registry, kind: str, reference: NameOrFile) -> Any:
    """Return a path or a mapping. An extractor or a separator is a system with an implicit recipe."""
    if is_file_reference(reference):
        return _resolve_path(get_base_directory(reference, Path()) / reference)
    if kind == "system" and reference in registry.get_registrations("extractor"):
        return {"candidates": {"full": reference}}
    is_registered = reference in registry.get_registrations(kind)
    if kind == "system" and not is_registered and reference in registry.get_registrations("separator"):
        return {"separator": reference, "oracle": True}
    return registry.get_registration(kind, str(reference)).factory


def _resolve_path(path: Path) -> Path:
    """Follow a symbolic link, except into Hugging Face's cache, where the target is a blob named by its hash."""
    return path.resolve() if path.resolve().suffix.lower() == ".toml" else path.parent.resolve() / path.name


def attach_base_directory(value: Any, directory: Path) -> Any:
    """Attach `directory` to every string in `value`, since any of them may be a relative path."""
    if isinstance(value, Mapping):
        return {key: attach_base_directory(item, directory) for key, item in value.items()}
    if isinstance(value, list):
        return [attach_base_directory(item, directory) for item in value]
    if isinstance(value, str):
        value = LocatedText(value)
        value.base_directory = directory
    return value
