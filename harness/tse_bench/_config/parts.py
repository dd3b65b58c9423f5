"""A part is a registered factory with validated options. It has an identity before its model is loaded."""

import annotationlib
import inspect
import logging
import secrets
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, ValidationError

from .._plugins.import_isolation import ImportScope
from .._plugins.registry import Registration, Registry
from .._plugins.source_code import ModuleReference, SourceCode, find_imported_files
from ..contracts.weights import Weights
from ..errors import PLUGIN_ERRORS, InputError, format_exception, format_validation_error
from ..utils.digests import compute_digest, digest_bytes, digest_path, list_files
from ..utils.files import Signature, get_file_signature

log = logging.getLogger("tse_bench")

# The methods of each kind of part. An instance must have one of them, and the last that it has is called.
METHODS = {
    "extractor": ("extract", "extract_batch", "extract_all"),
    "separator": ("separate", "separate_batch"),
    "enhancer": ("enhance", "enhance_batch"),
    "view": ("cut",),
    "selector": ("score", "score_batch"),
    "generator": ("generate", "generate_batch"),
    "grounding": ("prepare",),
    "judge": ("judge",),
    "metric": ("measure", "derive"),
}
_VALID_RATES = range(1_000, 384_001)


class Part:
    def __init__(self, registration: Registration, options: BaseModel | None, factory: PartFactory) -> None:
        self.registration, self.options, self.factory = registration, options, factory
        self.name = registration.name
        self.weights = list(_find_weights(options))
        self.rate = registration.rate(options) if callable(registration.rate) else registration.rate
        if not isinstance(self.rate, int) or self.rate not in _VALID_RATES:
            raise InputError(f"The {self} has the rate {self.rate!r}. Expected an integer in Hz, such as 8000.")
        cues = registration.cues(options) if callable(registration.cues) else registration.cues
        if isinstance(cues, str):
            raise InputError(f"The {self} has cues={cues!r}; expected a list of names, such as [{cues!r}].")
        self.cues = tuple(cues)
        channels = registration.channels(options) if callable(registration.channels) else registration.channels
        if channels not in ("one", "all"):
            raise InputError(f"The {self} has channels={channels!r}; expected 'one' or 'all'.")
        self.has_all_channels = channels == "all"
        fields = type(options).model_fields if options else {}
        # Options that are not stored with results, such as a directory or a secret, still determine them.
        self._excluded_options = {name: getattr(options, name) for name, field in fields.items() if field.exclude}
        # Of an uncached part, excluded weights only identify it: a command line may name a file that it writes.
        stored_options = [getattr(options, name) for name in fields if name not in self._excluded_options]
        declared_weights = self.weights if registration.cache else _find_weights(stored_options)
        self._declared_paths = [*registration.files, *(weights.local for weights in declared_weights if weights.local)]
        self._signatures = self._read_signatures()  # before any of the files is hashed

    def __str__(self) -> str:
        return f"{self.registration.kind} '{self.name}'"

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The name and options, with weights given by their content."""
        _ = self._file_hashes  # first, so that a failed download is not wrapped in a pydantic error
        return {"use": self.name, **(self.options.model_dump(mode="json", exclude_none=True) if self.options else {})}

    @cached_property
    def fingerprint(self) -> str:
        """The stored identifier of what the part computes. A declared version replaces its source and defaults."""
        file_hashes = self._file_hashes
        options = self.options.model_dump(mode="json", exclude_defaults=True) if self.options else {}
        if self.registration.version:
            return compute_digest(self.name, options, file_hashes, self.registration.version)
        modules = (
            self.registration.modules[-1:] if isinstance(self.registration.factory, str) else self.registration.modules
        )
        code_hashes = [
            self.factory.get_source_code(module, self.registration.scope).hash_module(module) for module in modules
        ]
        return compute_digest(self.name, options, file_hashes, code_hashes + list(self._unknown_source.values()))

    @cached_property
    def identity(self) -> str:
        """A hash of all that the part declares: options, weights, files and source. It is equal in all processes."""
        excluded_options = {name: _serialise_option(value) for name, value in self._excluded_options.items()}
        hidden_files = [
            (file.relative_to(path).as_posix(), digest_path(file))
            for path in self._declared_paths
            for file in list_files(path)
            if self.registration.cache and file.is_file() and _is_hidden(file.relative_to(path))
        ]
        return compute_digest(
            [self.registration.kind, self.registration.version, self.settings, excluded_options, self.rate],
            [self._file_hashes, hidden_files, self.source_hashes],
        )

    @cached_property
    def source_hashes(self) -> dict[str, str]:
        """Content hashes by relative path: of its package or plugin file, and of the Python scripts that it names."""
        hashes = {name: value for source_code in self._source_codes for name, value in source_code.hashes.items()}
        for path in (*self.registration.files, *(weights.local for weights in self.weights if weights.local)):
            if path.suffix == ".py":
                files = find_imported_files([path], [path.parent])
                hashes |= {name: digest_bytes(file.read_bytes()) for name, file in files.items()}
        return hashes

    @property
    def sources(self) -> dict[str, str]:
        """The part's entries of `provenance["sources"]`."""
        hashes = self.source_hashes | self._unknown_source
        return {f"{self.registration.kind} {self.name}/{name}": value[:8] for name, value in sorted(hashes.items())}

    @cached_property
    def is_cached(self) -> bool:
        """Whether it declares `cache=True`, and this process is known to run what `identity` describes.

        A module may read one of its `files` on import, so none of them may have changed since then.
        """
        signatures = [get_file_signature(file) for path in self.registration.files for file in list_files(path)]
        has_newer_file = any(
            signature and signature[-1] > self.registration.scope.load_time_ns for signature in signatures
        )
        return self.registration.cache and not self._unknown_source and not has_newer_file

    def find_modified_sources(self) -> set[Path]:
        """Source files that changed after the plugin was loaded: at most one for each package or plugin file."""
        return {file for source_code in self._source_codes if (file := source_code.find_modified_file())}

    def disable_cache_if_modified(self) -> None:
        """Treat the part as uncached from now on if its source was edited, since it may import the edited file."""
        if self.is_cached and self.find_modified_sources():
            self.is_cached = False

    def check_declared_files(self) -> None:
        """Raise `InputError` if one of its `files` or `Weights` has changed since the command hashed it."""
        if (signatures := self._read_signatures()) != self._signatures:
            paths = signatures.keys() | self._signatures.keys()
            changed_path = min(path for path in paths if signatures.get(path) != self._signatures.get(path))
            raise InputError(f"its declared file {changed_path} changed during the run. Run it on a fixed copy")

    @cached_property
    def takes_device(self) -> bool:
        """Whether the factory has a `device` parameter. This imports a factory that is given as a string."""
        try:
            return _has_device_parameter(self.registration.resolve_factory())
        except PLUGIN_ERRORS as error:
            raise self._build_load_error(error) from error

    @cached_property
    def instance(self) -> Any:
        """The object that the factory returns. This is what loads a model."""
        takes_device = self.takes_device
        try:
            with self.registration.scope.activate():
                if not callable(create_instance := self.registration.resolve_factory()):
                    raise InputError("register a class or a function that creates it, not the object itself")
                arguments = [] if self.options is None else [self.options]
                keywords = {"device": self.factory.resolve_device()} if takes_device else {}
                instance = create_instance(*arguments, **keywords)
        except PLUGIN_ERRORS as error:
            raise self._build_load_error(error) from error
        methods = ("extract_all",) if self.registration.whole_suite else METHODS[self.registration.kind]
        if not any(hasattr(instance, method) for method in methods):
            raise InputError(f"The {self} ({self.registration.plugin}) has no method '{methods[0]}'.")
        return instance

    def release_instance(self) -> None:
        """Drop the reference to `instance`, which its next use loads again."""
        vars(self).pop("instance", None)

    @cached_property
    def _source_codes(self) -> list[SourceCode]:
        source_codes = (
            self.factory.get_source_code(module, self.registration.scope) for module in self.registration.modules
        )
        return list(dict.fromkeys(source_codes))

    @cached_property
    def _unknown_source(self) -> dict[str, str]:
        """An entry that no other `Bench` has, if the files on disk may not be the code that this process runs."""
        modified_files = self.find_modified_sources()
        for file in modified_files - self.factory.reported_files:
            self.factory.reported_files.add(file)
            log.warning(f"{file} changed after Python read it, so the old code may still run. Restart Python.")
        if not modified_files and all(source_code.has_files for source_code in self._source_codes):
            return {}
        return {"(in memory)": self.registration.scope.id}

    @cached_property
    def _file_hashes(self) -> list[list[str]]:
        try:
            return [
                [digest_path(path) for path in self.registration.files],
                [weights.digest for weights in self.weights],
            ]
        except InputError as error:
            raise InputError(f"The {self} needs files that are not available: {error}") from error

    def _read_signatures(self) -> dict[Path, Signature | None]:
        return {file: get_file_signature(file) for path in self._declared_paths for file in list_files(path)}

    def _build_load_error(self, error: BaseException) -> InputError:
        return InputError(f"The {self} ({self.registration.plugin}) could not be loaded: {format_exception(error)}")


class PartFactory:
    """Creates the parts of one command, so that equal parts are one object and load once."""

    def __init__(self, registry: Registry, device: str = "auto", nonce: str | None = None) -> None:
        self.registry, self.nonce = registry, nonce or secrets.token_hex(8)
        self.requested_device = device
        self.device = device  # as requested, until a part needs it resolved
        self.is_device_resolved = device not in registry.get_registrations("device")
        self._parts: list[Part] = []
        self._source_codes: dict[tuple[str, ImportScope], SourceCode] = {}
        self.reported_files: set[Path] = set()  # modified source files for which a warning was logged

    def resolve_device(self) -> str:
        """Return the device for models, with a name such as `auto` resolved. That may import torch."""
        if not self.is_device_resolved:
            self.device = self.registry.get_registration("device", self.device).resolve_factory()()
            self.is_device_resolved = True
        return self.device

    def get_source_code(self, module: ModuleReference, scope: ImportScope) -> SourceCode:
        """Return the source of the package or file of `module`, which is read once in a command."""
        if (key := (module.name.partition(".")[0], scope)) not in self._source_codes:
            self._source_codes[key] = SourceCode(module, scope)
        return self._source_codes[key]

    def get_part(self, kind: str, spec: Mapping[str, Any], models: object = None) -> Part:
        """Return the part that `spec` names under `use`, with its other keys as options."""
        values = dict(spec)
        if not isinstance(name := values.pop("use", None), str):
            raise InputError(f'Name the {kind} with `use = "..."`, got {name!r}.')
        registration = self.registry.get_registration(kind, name)
        return self._get_or_create(registration, validate_options(registration, values, models))

    def get_variant(self, part: Part, **options: object) -> Part:
        """Return the same part with some options changed."""
        return self._get_or_create(part.registration, part.options and part.options.model_copy(update=options))

    def _get_or_create(self, registration: Registration, options: BaseModel | None) -> Part:
        for part in self._parts:
            if part.registration is registration and part.options == options:
                return part
        self._parts.append(Part(registration, options, self))
        return self._parts[-1]


def validate_options(registration: Registration, values: Mapping[str, Any], models: object = None) -> BaseModel | None:
    """Validate `values` as the options of `registration`. `models` is the model set that resolves each `@role`."""
    description = f"{registration.kind} '{registration.name}'"
    if registration.options is None:
        if values:
            raise InputError(f"The {description} takes no options, but was given: {', '.join(values)}.")
        return None
    try:
        registration.options.model_rebuild()
        return registration.options.model_validate(values, extra="forbid", context=models and {"models": models})
    except PydanticUndefinedAnnotation as error:
        raise InputError(
            f"The options of the {description} cannot be validated: {error.message}. "
            "Import the types of their fields at run time, not under TYPE_CHECKING."
        ) from error
    except ValidationError as error:
        option_names = ", ".join(registration.options.model_fields)
        raise InputError(
            f"The {description}: {format_validation_error(error)}. Its options: {option_names}."
        ) from error


def _has_device_parameter(factory: Any) -> bool:
    if not callable(factory):
        return False
    try:
        # As strings, since an annotation may name a type that is imported only under TYPE_CHECKING.
        return "device" in inspect.signature(factory, annotation_format=annotationlib.Format.STRING).parameters
    except ValueError:  # written in C
        return False
    except TypeError as error:  # from an annotation such as `"Device" | None`
        raise InputError(f"The signature of {factory!r} cannot be read: {format_exception(error)}") from error


def _is_hidden(relative_path: Path) -> bool:
    return any(name.startswith(".") for name in relative_path.parts)


def _serialise_option(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_serialise_option(item) for item in value]
    return value.digest if isinstance(value, Weights) else repr(value)


def _find_weights(value: object) -> Iterator[Weights]:
    if isinstance(value, Weights):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from _find_weights(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_weights(item)
