"""Content hashes of data and files."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError

_TEXT_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".txt", ".md", ".py")


def compute_digest(*values: object) -> str:
    """Return a hash of `values`, which must be JSON-serialisable."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())


def digest_bytes(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_path(path: Path) -> str:
    """Return a location-independent hash of a file, or of the visible files under a directory."""
    if path.is_dir():
        children = [child for child in _list_children(path) if not child.name.startswith(".")]
        return compute_digest({child.name: digest_path(child) for child in children})
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in _TEXT_SUFFIXES:  # Git for Windows converts their line endings
        return digest_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    return compute_sha256(path)[:32]


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is not a directory, or else the files under it, including hidden ones outside `.git`."""
    if not path.is_dir():
        return [path]
    return [file for child in sorted(_list_children(path)) if child.name != ".git" for file in list_files(child)]


def _list_children(directory: Path) -> Iterator[Path]:
    """Excludes bytecode, a workspace, which every run changes, and a symbolic link to an ancestor."""
    ancestors = {path.resolve() for path in (directory, *directory.absolute().parents)}
    for child in directory.iterdir():
        is_excluded = child.is_dir() and ((child / "results.duckdb").exists() or child.resolve() in ancestors)
        if not is_excluded and not child.name.startswith("__pycache__"):
            yield child
