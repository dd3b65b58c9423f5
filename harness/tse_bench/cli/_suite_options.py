"""Every registered suite's options, as options of the commands that take `--suite`."""

import argparse
import copy
import typing
from collections.abc import Sequence
from pathlib import Path

import click
from pydantic.fields import FieldInfo

from .._config.suite_resolution import format_flag, get_choices, get_option_fields
from .._plugins.registry import Registry
from .options import SuiteOptionsAnchor


def parse_plugin_files(arguments: Sequence[str]) -> list[str]:
    """Return the values of `--plugin`. They are needed before click parses, since a plugin's suites add options."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", nargs="?", default=[])
    return list(filter(None, parser.parse_known_args(arguments)[0].plugin))


def add_suite_options(command: click.Command, registry: Registry) -> click.Command:
    """Return `command` with an option for each field of the suites' options, if it has a `SuiteOptionsAnchor`."""
    anchor = next((parameter for parameter in command.params if isinstance(parameter, SuiteOptionsAnchor)), None)
    if not anchor:
        return command
    fields: dict[str, dict[str, FieldInfo]] = {}
    for name, registration in registry.get_registrations("suite").items():
        for option, field in get_option_fields(registration).items():
            fields.setdefault(option, {})[name] = field
    used_names = {name for parameter in command.params for name in (parameter.name, *parameter.opts)}
    new_options = [_build_option(name, fields[name]) for name in fields if not {name, format_flag(name)} & used_names]
    extended_command, index = copy.copy(command), command.params.index(anchor) + 1
    extended_command.params = [*command.params[:index], *new_options, *command.params[index:]]
    return extended_command


def _build_option(name: str, field_by_suite: dict[str, FieldInfo]) -> click.Option:
    """Values stay strings, since suites may give one name different types. The selected suite validates them."""
    field = next(iter(field_by_suite.values()))
    types = {field.annotation, typing.get_origin(field.annotation), *typing.get_args(field.annotation)}
    is_list = bool(types & {list, tuple})
    choices = "|".join(map(str, get_choices(field.annotation)))
    return click.Option(
        [f"{format_flag(name)}/--no-{format_flag(name)[2:]}" if bool in types else format_flag(name), name],
        default=None,
        multiple=is_list,
        callback=(lambda _context, _parameter, values: values or None) if is_list else None,
        type=click.Path() if Path in types else None,
        metavar=choices or ("N" if int in types else None),
        hidden=name in ("file", "folder"),  # a path given to --suite fills these
        help=f"{field.description or ''} For {', '.join(field_by_suite)}.".strip(),
    )
