"""Listing the outputs in a directory or a Kaldi list, by name."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...audio.decoding import UNREADABLE_FORMATS
from ...audio.directories import EXTENSIONS, find_audio, normalise_name
from ...contracts.suites import Source
from ...errors import InputError
from ..file_lists import read_scp
from .toolkit_names import SourcesByName

# Such a file counts as an output only if no audio file has its name, since it may be a by-product.
FALLBACK_EXTENSIONS = {".mp4", ".webm", ".mka", ".mkv", ".mov", *UNREADABLE_FORMATS}


def list_outputs(outputs: Path) -> SourcesByName:
    """List the audio in `outputs`, a directory or a list. If a directory has no audio, read its lists."""
    if outputs.suffix.lower() in EXTENSIONS and not outputs.is_dir():
        raise InputError(f"{outputs} is one audio file. Give the directory that holds the outputs, or a wav.scp.")
    if outputs.suffix.lower() == ".ark":
        raise InputError(f"{outputs} is a Kaldi archive. Give the scp list that points into it.")
    if not outputs.is_dir():
        # ESPnet writes a list for each talker, and they must be read together.
        lists = _find_talker_lists(outputs.parent) if re.fullmatch(r"spk\d\.scp", outputs.name) else []
        return _read_lists(lists if len(lists) > 1 and outputs in lists else [outputs])
    files: dict[str, list[Source]] = {}
    for name, paths in find_audio(outputs, EXTENSIONS | FALLBACK_EXTENSIONS).items():
        audio_paths = [path for path in paths if path.suffix.lower() in EXTENSIONS] if len(paths) > 1 else paths
        files[name] = [*(audio_paths or paths)]
    return files or _read_lists(_find_talker_lists(outputs) or list(outputs.glob("wav.scp")))


def _find_talker_lists(directory: Path) -> list[Path]:
    return sorted(directory.glob("spk[0-9].scp"))


def _read_lists(lists: Sequence[Path]) -> SourcesByName:
    files: dict[str, list[Source]] = {}
    for path in lists:
        prefix = f"wavs/{path.stem.removeprefix('spk')}/" if len(lists) > 1 else ""
        for name, source in read_scp(path).items():
            files.setdefault(prefix + normalise_name(name), []).append(source)
    return files
