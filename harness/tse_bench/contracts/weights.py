"""`Weights`: the type of an option that names a model's files."""

import fnmatch
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationInfo
from pydantic_core import core_schema

from ..errors import InputError
from ..utils.digests import digest_path
from ..utils.hub_downloads import TRANSFORMERS_FILES, download_snapshot

_HUB_ID = re.compile(r"(?P<repo_id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?(?::(?P<patterns>.+))?")


class LocatedText(str):
    """A string from a settings file, with that file's directory as the base of a relative path."""

    base_directory: Path


def get_base_directory(value: object, default: Path) -> Path:
    """Return the directory of the settings file that `value` was read from, or else `default`."""
    return value.base_directory if isinstance(value, LocatedText) else default


@dataclass(frozen=True)
class Weights:
    """A file or directory, a Hugging Face repository, or a role of the model set.

    Written as `checkpoints/best`, `owner/name[@revision][:file,file]` or `@role`.
    With `@role?`, the option is None under a model set that has no such role.
    Weights are identified by content in stored recipes and in cache keys.
    """

    source: str
    local: Path | None = None
    role: str | None = None

    @classmethod
    def locate(cls, source: str, base_directory: Path | None = None) -> Self:
        """Resolve `source`, a path or a Hugging Face id. A relative path starts from `base_directory`."""
        base_directory = base_directory or get_base_directory(source, Path.cwd())
        path = base_directory / Path(source).expanduser()
        if path.exists():
            real_path = path.resolve()
            if real_path.is_file() and path.suffix not in ("", real_path.suffix):
                # Loaders dispatch on the suffix, and Hugging Face's cache links each file to a blob that has none.
                real_path = path.parent.resolve() / path.name
            return cls(str(source), real_path)
        if _HUB_ID.fullmatch(source) and not (base_directory / source.partition("/")[0]).exists():
            return cls(str(source))
        raise InputError(f"{path} does not exist")

    @cached_property
    def path(self) -> Path:
        """The directory, or the file if a single name or pattern matches only one. It is downloaded if necessary."""
        if self.local:
            return self.local
        _, _, patterns = self._parse_hub_id()
        if len(patterns) > 1:
            return self._snapshot
        names = (path.relative_to(self._snapshot).as_posix() for path in self._snapshot.rglob("*"))
        matches = [self._snapshot / name for name in fnmatch.filter(names, patterns[0].rstrip("/"))]
        if not matches:
            raise InputError(f"'{self.source}' matches no file of the repository.")
        return matches[0] if len(matches) == 1 else self._snapshot

    @cached_property
    def digest(self) -> str:
        """An identifier of the files' content. A revision that is a commit hash gives it without a download."""
        if self.local:
            return digest_path(self.local)
        repo_id, revision, patterns = self._parse_hub_id()
        commit = revision if re.fullmatch("[0-9a-f]{40}", revision) else self._snapshot.name
        return f"{repo_id}@{commit}" + ("" if patterns is TRANSFORMERS_FILES else f":{','.join(patterns)}")

    @cached_property
    def _snapshot(self) -> Path:
        return download_snapshot(*self._parse_hub_id())

    def _parse_hub_id(self) -> tuple[str, str, list[str]]:
        match = _HUB_ID.fullmatch(self.source)
        if not match:
            raise InputError(f"'{self.source}' is not a Hugging Face id; expected owner/name[@revision][:file,file]")
        patterns = match["patterns"].split(",") if match["patterns"] else TRANSFORMERS_FILES
        return match["repo_id"], match["revision"] or "main", patterns

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            cls._validate,
            serialization=core_schema.plain_serializer_function_ser_schema(lambda weights: weights.digest),
        )

    @classmethod
    def _validate(cls, value: object, info: ValidationInfo) -> Weights | None:
        if isinstance(value, cls):
            value = value.local or value.source
        if isinstance(value, Path):
            value = str(value)
        if not isinstance(value, str):
            raise ValueError(f"must be a path, a Hugging Face id or @role, got {value!r}")
        if not value.startswith("@"):
            return cls.locate(value)
        if not info.context:
            raise ValueError(f"'{value}' needs a model set")
        models, role = info.context["models"], value[1:].removesuffix("?")
        return None if value.endswith("?") and role not in models.roles else models.get_weights(role)
