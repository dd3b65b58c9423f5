"""Resolving the entries of file lists to audio sources: foreign paths, Kaldi scp lists, archives and segments."""

import os
import re
from pathlib import Path, PureWindowsPath

from ..audio.decoding import decode_audio
from ..contracts.suites import LazyAudio, Source
from ..errors import InputError, format_list
from ..utils.text_files import read_text

_ARCHIVE_ENTRY = re.compile(r"(?P<file>.+):(?P<byte_offset>[0-9]{1,18})")


def locate_audio(entry: str, base_directory: Path, data_directory: Path | None = None) -> Source:
    """Resolve a list entry to a source. A missing file resolves to its path, so that a later error can name it.

    Args:
        entry: A path with either kind of slash, or `file.ark:byte_offset` for an entry of a Kaldi archive.
        base_directory: The base of a relative path.
        data_directory: Where to search for a file whose path is from another machine.
    """
    if path := _find_file(entry, base_directory, data_directory):
        return path
    match = _ARCHIVE_ENTRY.fullmatch(entry)
    if match and (archive := _find_file(match["file"], base_directory, data_directory)):
        return LazyAudio(decode_audio, (archive, int(match["byte_offset"])))
    return base_directory / entry


def select_segment(source: Source, start: float, duration: float | None) -> Source:
    """Restrict a result of `locate_audio` to `duration` seconds from `start`. None means up to the end."""
    if start == 0 and duration is None:
        return source
    location = source.arguments if isinstance(source, LazyAudio) else (source, None)
    return LazyAudio(decode_audio, (*location, start, duration))


def read_scp(path: Path, data_directory: Path | None = None) -> dict[str, Source]:
    """Read a Kaldi list such as `wav.scp`, whose lines are `<id> <path>`. Commands are refused, never run."""
    sources, line_numbers, errors = {}, dict[str, int](), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        match line.strip().split(maxsplit=1):
            case [] | ["#", *_]:
                pass
            case [id_]:
                errors.append(f"line {number} has the id '{id_}' but no path")
            case [_, entry] if entry.endswith("|"):
                errors.append(f"line {number} is a command, and commands are never run: write its audio to a file")
            case [id_, _] if id_ in line_numbers:
                errors.append(f"line {number} repeats the id '{id_}' of line {line_numbers[id_]}")
            case [id_, entry]:
                matches = _resolve_scp_entry(entry.strip('"'), path.parent, data_directory)
                if len(matches) > 1:
                    paths = " or ".join(map(format_source, matches))
                    errors.append(f"line {number} could mean {paths}: write an absolute path")
                sources[id_], line_numbers[id_] = matches[0], number
    if errors:
        raise InputError(format_list(f"{path} cannot be used:", errors, 20))
    return sources


def format_source(source: Source) -> str:
    """Format a result of `locate_audio` for a message."""
    return "{}:{}".format(*source.arguments) if isinstance(source, LazyAudio) else str(source)


def _resolve_scp_entry(entry: str, list_directory: Path, data_directory: Path | None) -> list[Source]:
    """Return the distinct files that `entry` names relative to `list_directory` and to the working directory."""
    if Path(entry).is_absolute():
        return [locate_audio(entry, list_directory, data_directory)]
    candidates = locate_audio(entry, Path()), locate_audio(entry, list_directory)
    existing = [source for source in candidates if not isinstance(source, Path) or source.exists()]
    distinct = {os.path.realpath(format_source(source)): source for source in existing}
    return list(distinct.values()) or [locate_audio(entry, list_directory, data_directory)]


def _find_file(entry: str, base_directory: Path, data_directory: Path | None) -> Path | None:
    """Try `entry` literally, then with forward slashes, then its longest existing suffix under `data_directory`."""
    entry = os.path.expanduser(entry)  # noqa: PTH111 (Path raises for an unknown user)
    candidates = [base_directory / spelling for spelling in dict.fromkeys([entry, entry.replace("\\", "/")])]
    if data_directory:  # never the bare file name: LibriMix gives a mixture and its sources the same one
        foreign_path = PureWindowsPath(entry)  # splits at both kinds of slash
        parts = foreign_path.parts[1:] if foreign_path.anchor else foreign_path.parts
        candidates += [data_directory.joinpath(*parts[start:]) for start in range(max(len(parts) - 1, 1))]
    return next(filter(Path.exists, candidates), None)
