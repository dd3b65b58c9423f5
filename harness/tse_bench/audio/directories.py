"""Finding the audio files under a directory."""

import os
import unicodedata
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

EXTENSIONS = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".sph", ".au", ".caf", ".wv"}
    | {".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma"}
)


def find_audio(directory: Path, extensions: Container[str] = EXTENSIONS) -> dict[str, list[Path]]:
    """Return the audio files at any depth of `directory`, keyed by relative path without the extension.

    Args:
        directory: The root of the search. Hidden files and directories are skipped.
        extensions: The extensions to match, in lower case and with the dot.
    """
    paths_by_name: dict[str, list[Path]] = {}
    for parent, prefix, names in _walk_directories(directory):
        for name in names:
            stem, dot, extension = name.rpartition(".")
            if stem and dot + extension.lower() in extensions:
                paths_by_name.setdefault(unicodedata.normalize("NFC", prefix + stem), []).append(parent / name)
    return paths_by_name


def normalise_name(name: str) -> str:
    """Convert `name` to a key of `find_audio`: no audio extension, and Unicode NFC (macOS uses NFD)."""
    stem, dot, extension = unicodedata.normalize("NFC", name).rpartition(".")
    return stem if f".{extension.lower()}" in EXTENSIONS and stem else stem + dot + extension


def _walk_directories(root: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """Yield each directory, its path relative to `root` with a trailing slash, and its file names.

    A symlink to a directory is followed once, unless its target is an ancestor of the symlink or of `root`.
    """
    pending, followed_links, real_root = deque([(root, "")]), set[Path](), root.resolve()
    while pending:
        parent, prefix = pending.popleft()
        names = []
        with suppress(OSError), os.scandir(parent) as entries:  # files that cannot be listed count as missing
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.appendleft((parent / entry.name, f"{prefix}{entry.name}/"))
                elif not (entry.is_symlink() and Path(entry).is_dir()):
                    names.append(entry.name)
                else:
                    link, target = parent.resolve() / entry.name, Path(entry).resolve()
                    if not (link in followed_links or link.is_relative_to(target) or real_root.is_relative_to(target)):
                        followed_links.add(link)
                        pending.append((parent / entry.name, f"{prefix}{entry.name}/"))
        yield parent, prefix, names
