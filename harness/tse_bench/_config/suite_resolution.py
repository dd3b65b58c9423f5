"""Resolving `--suite` and its options to a list of trials, without reading audio."""

import typing
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from .._plugins.registry import Registration, Registry
from ..contracts.cues import format_cue
from ..contracts.suites import Source, Suite, Trial
from ..errors import (
    PLUGIN_ERRORS,
    InputError,
    build_unknown_name_error,
    format_count,
    format_exception,
    format_list,
    format_validation_error,
)
from ..utils.text import normalise_language_code
from .parts import validate_options
from .toml_layers import NameOrFile


def resolve_suite(registry: Registry, reference: NameOrFile | Suite | None, options: Mapping[str, object]) -> Suite:
    """Resolve `reference`, or the default suite, and order it so that the trials of a mixture are adjacent.

    `options` go to the suite, except `language`, which every suite takes. Those that are None are ignored.
    """
    arguments = {key: value for key, value in options.items() if value is not None}
    if isinstance(reference, Suite):
        suite, language = reference, arguments.pop("language", None)
        if arguments:
            raise InputError(f"A `Suite` object takes no options, so these would be ignored: {', '.join(arguments)}.")
    else:
        reference = registry.get_default_name("suite") if reference is None else reference
        registration, path_option = _find_registration(registry, reference)
        language = None if "language" in get_option_fields(registration) else arguments.pop("language", None)
        suite = _build_suite(registration, arguments | path_option)
    if not suite.trials:
        raise InputError(f"The suite '{suite.title}' has no trials.")
    if duplicate_ids := [name for name, count in Counter(trial.id for trial in suite.trials).items() if count > 1]:
        raise InputError(format_list(f"The suite '{suite.title}' repeats trial ids:", duplicate_ids))

    trials_by_mixture: dict[Source, list[Trial]] = {}
    for trial in suite.trials:
        trials_by_mixture.setdefault(trial.mixture, []).append(_add_cue_tags(trial))
    trials = [trial for mixture_trials in trials_by_mixture.values() for trial in mixture_trials]
    if language is not None:
        code = normalise_language_code(str(language))
        trials = [trial if trial.language else trial.model_copy(update={"language": code}) for trial in trials]
    return suite.model_copy(update={"trials": trials})


def limit_trials(suite: Suite, limit: int | None) -> Suite:
    """Return the suite with only its first `limit` trials, or unchanged if `limit` is None."""
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, got {limit}.")
    if limit is None or limit >= len(suite.trials):
        return suite
    variant = add_variant(suite, f"first {format_count(limit, 'trial')}")
    return variant.model_copy(update={"trials": suite.trials[:limit]})


def add_variant(suite: Suite, change: str) -> Suite:
    """Return the suite with `change` added to its title."""
    return suite.model_copy(update={"variant": ", ".join(filter(None, [suite.variant, change])), "fingerprint": None})


def get_option_fields(registration: Registration) -> dict[str, FieldInfo]:
    return registration.options.model_fields if registration.options else {}


def format_flag(option: str) -> str:
    """Return the command-line flag of a suite's option."""
    return f"--{option.replace('_', '-')}"


def get_choices(annotation: object) -> list[object]:
    """Return the values that a `Literal`, or a union with one in it, allows."""
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(arguments)
    return [choice for argument in arguments for choice in get_choices(argument)]


def _add_cue_tags(trial: Trial) -> Trial:
    tags = {name: format_cue(value) for name, value in trial.cues.items() if not isinstance(value, Path)}
    return trial.model_copy(update={"tags": trial.tags | tags}) if tags else trial


def _find_registration(registry: Registry, reference: NameOrFile) -> tuple[Registration, dict[str, object]]:
    """Find a suite by name. A path resolves to the first suite with the option `file` or `folder`, and sets it.

    A suite whose options have the class attribute `marker_file` takes only a directory that contains that file.
    """
    registrations = registry.get_registrations("suite")
    if reference in registrations:
        return registrations[str(reference)], {}
    option = "folder" if Path(reference).is_dir() else "file"
    for registration in registrations.values():
        marker_path = Path(reference, getattr(registration.options, "marker_file", ""))
        if option in get_option_fields(registration) and marker_path.exists():
            return registration, {option: reference}
    named_suites = [
        name
        for name, registration in registrations.items()
        if not {"file", "folder"} & get_option_fields(registration).keys()
    ]
    raise build_unknown_name_error("suite, manifest file or folder", str(reference), named_suites)


def _build_suite(registration: Registration, arguments: Mapping[str, object]) -> Suite:
    fields = get_option_fields(registration)
    if unknown_keys := arguments.keys() - fields.keys():
        flags = " or ".join(map(format_flag, sorted(unknown_keys)))
        raise InputError(f"The suite '{registration.name}' takes no {flags}. Is --suite the one that you meant?")
    if missing_keys := [key for key, field in fields.items() if field.is_required() and key not in arguments]:
        raise InputError(f"The suite '{registration.name}' needs {' and '.join(map(format_flag, missing_keys))}.")
    # The command line gives strings, which pydantic does not match with a choice of numbers such as 8000.
    values = {
        key: next((choice for choice in get_choices(fields[key].annotation) if str(choice) == value), value)
        for key, value in arguments.items()
    }
    options = validate_options(registration, values)
    try:
        create_suite = registration.resolve_factory()
        return Suite.model_validate(create_suite() if options is None else create_suite(options))
    except InputError:
        raise
    except PLUGIN_ERRORS as error:
        reason = format_validation_error(error) if isinstance(error, ValidationError) else format_exception(error)
        raise InputError(f"The suite '{registration.name}' could not be read: {reason}") from error
