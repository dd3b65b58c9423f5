"""Downloading a model's files from Hugging Face, or reading them from its local cache."""

from contextlib import suppress
from pathlib import Path

from ..errors import InputError

TRANSFORMERS_FILES = ["*.json", "*.txt", "model.safetensors", "model-*.safetensors"]
"""The patterns to download if a Hugging Face id names no files."""


def download_snapshot(repo_id: str, revision: str, patterns: list[str]) -> Path:
    """Return the directory with the files of `repo_id` at `revision` that match `patterns` (names or globs).

    A completely cached snapshot needs no network, and is not updated. A partly cached one, such as a config that
    another program has loaded, is completed at the cached commit.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    with suppress(LocalEntryNotFoundError):
        snapshot = Path(snapshot_download(repo_id, revision=revision, allow_patterns=patterns, local_files_only=True))
        is_verifiable = not any(map(_is_glob, patterns)) or _has_cached_file_list(repo_id, snapshot.name)
        if is_verifiable and not _find_missing_files(repo_id, snapshot, patterns):
            return snapshot
        revision = snapshot.name
    try:
        snapshot = Path(snapshot_download(repo_id, revision=revision, allow_patterns=patterns))
    except Exception as error:
        raise _make_download_error(repo_id, str(error).strip().partition("\n")[0]) from error
    if missing_files := _find_missing_files(repo_id, snapshot, patterns):  # offline, the library returns what is cached
        raise _make_download_error(repo_id, f"{missing_files[0]} is neither in the cache nor available online.")
    return snapshot


def _find_missing_files(repo_id: str, snapshot: Path, patterns: list[str]) -> list[str]:
    if patterns is not TRANSFORMERS_FILES:
        return [name for name in patterns if not _is_glob(name) and not (snapshot / name).exists()]
    is_complete = any(snapshot.glob("model*.safetensors")) or _has_cached_file_list(repo_id, snapshot.name)
    return [] if is_complete else ["model.safetensors"]


def _is_glob(pattern: str) -> bool:
    return any(wildcard in pattern for wildcard in "*?[")


def _has_cached_file_list(repo_id: str, commit: str) -> bool:
    """Only with the repository's file list can the library detect an incomplete snapshot."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return bool(get_cached_repo_tree(repo_id, revision=commit))
    except CachedRepoTreeNotFoundError:
        return False


def _make_download_error(repo_id: str, cause: str) -> InputError:
    return InputError(
        f"'{repo_id}' is not a local path, and could not be downloaded from Hugging Face: {cause}\n"
        "Check the name and the connection, or name a directory with its files in a model set or panel file."
    )
