"""Caching the result of reading each source, so that a repeated command reads no audio.

Like git, it treats a file as unchanged while its size, inode, mtime and ctime are.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._cache.file_cache import Cache
from .._cache.keys import compute_cache_key
from .._plugins.import_isolation import SCOPE_ATTRIBUTE, ImportScope
from .._plugins.source_code import SourceCode, get_defining_module
from ..audio.directories import EXTENSIONS
from ..contracts.suites import LazyAudio, Source
from ..utils.digests import compute_digest
from ..utils.files import Signature, get_file_signature, is_settled

_AUDIO_SUFFIXES = tuple(EXTENSIONS)


class SourceState(NamedTuple):
    """A source serialised as text, and the signatures of the files that it reads."""

    expression: str
    signatures: list[Signature | None]


class SourceCache:
    """The results of earlier commands for the sources called `name`, read at `channel`."""

    def __init__(self, cache: Cache, name: str, channel: int | None) -> None:
        self._cache, self._key = cache, compute_cache_key("sources", name, channel)
        self._entries = (cache.get_record(self._key) or {}).get("sources", {})
        self._signatures: dict[str, Signature | None] = {}
        self._function_ids: dict[Callable[..., object], str | None] = {}

    def get_state(self, source: Source) -> SourceState | None:
        """None if `source` is not cacheable, such as a plain function."""
        files: list[Path] = []
        try:
            expression = self._serialise(source, files)
        except TypeError:
            return None
        return SourceState(expression, [self.get_signature(file) for file in files])

    def get_signature(self, file: Path) -> Signature | None:
        """The signature of `file` at this command's first request, which precedes reading it."""
        if (name := str(file)) not in self._signatures:
            self._signatures[name] = get_file_signature(name)
        return self._signatures[name]

    def list_missing_files(self) -> list[str]:
        return [name for name, signature in self._signatures.items() if signature is None]

    def get_result(self, state: SourceState | None) -> Sequence[Any] | None:
        """The saved result of a source, unless its files or its function's source have changed."""
        if not state or not (entry := self._entries.get(state.expression)):
            return None
        signatures, result = entry
        return result if signatures == state.signatures else None

    def save_results(self, results: Iterable[tuple[SourceState | None, Sequence[Any]]]) -> None:
        new_entries = {
            state.expression: [state.signatures, result]
            for state, result in results
            if state and all(signature and is_settled(signature) for signature in state.signatures)
        }
        if new_entries:
            self._entries |= new_entries
            self._cache.put_record(self._key, {"sources": self._entries})

    def _serialise(self, value: object, files: list[Path]) -> str:
        """Raises `TypeError` for a value that may hide which files are read: a directory, or a file name as `str`."""
        if isinstance(value, Path) and (value.suffix in EXTENSIONS or not value.is_dir()):
            files.append(value)
            return repr(str(value))
        if value is None or isinstance(value, int | float):
            return repr(value)
        if isinstance(value, str) and not value.lower().endswith(_AUDIO_SUFFIXES):
            return repr(value)
        if isinstance(value, tuple):
            return f"({','.join([self._serialise(item, files) for item in value])})"
        if isinstance(value, LazyAudio):
            if value.function not in self._function_ids:
                self._function_ids[value.function] = _identify_function(value.function)
            if function_id := self._function_ids[value.function]:
                return function_id + self._serialise(value.arguments, files)
        raise TypeError(value)


def get_import_scope(source: object) -> ImportScope | None:
    """The scope of the plugin file that defines the function of `source`, if there is one."""
    function = source.function if isinstance(source, LazyAudio) else getattr(source, "func", source)
    return getattr(inspect.unwrap(function), "__globals__", {}).get(SCOPE_ATTRIBUTE) if callable(function) else None


def _identify_function(function: Callable[..., object]) -> str | None:
    """The name and source hash of a module-level function. None for any other, or if its source is unknown."""
    if inspect.ismethod(function) or "<" in getattr(function, "__qualname__", "<"):  # <lambda> or <locals>
        return None
    source_code = SourceCode(get_defining_module(function), get_import_scope(function) or ImportScope())
    if not source_code.has_files or source_code.find_modified_file():
        return None
    return f"{function.__module__}.{function.__qualname__}@{compute_digest(source_code.hashes)[:16]}"
