"""Hashing a suite's cues, and copying a cue's file for an extractor."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from .._cache.file_cache import Cache
from ..contracts.cues import Cue, format_cue
from ..contracts.suites import Suite
from ..errors import InputError, format_list
from ..utils.digests import compute_digest, digest_path
from .source_cache import SourceCache


class CueFile(NamedTuple):
    """A cue's file, and the hash of its content when the suite was read."""

    path: Path
    digest: str

    @property
    def suffix(self) -> str:
        """The file type's extension. Anything else after a dot, such as a speaker's number, is dropped."""
        return self.path.suffix if re.fullmatch(r"\.\d?[A-Za-z][A-Za-z0-9]*", self.path.suffix) else ""

    @contextmanager
    def create_copy(self) -> Iterator[Path]:
        """Yield a temporary copy, whose path does not reveal the speaker."""
        with tempfile.TemporaryDirectory(prefix="tse-bench-", ignore_cleanup_errors=True) as directory:
            copy = Path(directory, f"cue{self.suffix}")
            if not self.path.is_file() or digest_path(shutil.copyfile(self.path, copy)) != self.digest:
                raise InputError(f"The cue file {self.path} has changed, or is not visible to this process.")
            yield copy


type LoadedCues = Mapping[str, int | float | str | CueFile]


def load_cues(suite: Suite, cache: Cache) -> list[LoadedCues]:
    """Return each trial's cues. A file is hashed again only if it has changed since an earlier command."""
    cue_files = [
        (trial.id, name, value)
        for trial in suite.trials
        for name, value in trial.cues.items()
        if isinstance(value, Path)
    ]
    if missing := [f"{id_}: the cue '{name}', {path}" for id_, name, path in cue_files if not path.is_file()]:
        raise InputError(format_list(f"The suite '{suite.title}' names cue files that do not exist:", missing, 20))
    source_cache = SourceCache(cache, f"the cues of '{suite.name} {suite.split}'", None)
    states = {path: source_cache.get_state(path) for _, _, path in cue_files}
    digests = {path: source_cache.get_result(state) or [digest_path(path)] for path, state in states.items()}
    source_cache.save_results((state, digests[path]) for path, state in states.items())
    return [
        {
            name: CueFile(value.absolute(), *digests[value]) if isinstance(value, Path) else value
            for name, value in trial.cues.items()
        }
        for trial in suite.trials
    ]


def copy_cues(cues: LoadedCues, copies: ExitStack) -> dict[str, Cue]:
    """Return `cues` as a system receives them. Closing `copies` deletes the copies of their files."""
    return {
        name: copies.enter_context(cue.create_copy()) if isinstance(cue, CueFile) else cue for name, cue in cues.items()
    }


def hash_cues(cues: LoadedCues) -> str | None:
    """Return the hash of a trial's cues that enters its suite's fingerprint, or None if it has none."""
    contents = {
        name: [value.digest] if isinstance(value, CueFile) else format_cue(value) for name, value in cues.items()
    }
    return compute_digest(contents) if contents else None
