"""Discovering plugins, and indexing their registrations by kind and name."""

import importlib.util
import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from ..errors import PLUGIN_ERRORS, InputError, build_unknown_name_error, format_exception
from ..utils.digests import compute_digest
from .hook_calls import KINDS, Registration, call_hooks
from .import_isolation import PLUGIN_MODULE_PREFIX, SCOPE_ATTRIBUTE, ImportScope
from .source_code import find_imported_files

__all__ = ["KINDS", "Registration", "Registry"]

log = logging.getLogger("tse_bench")

_SYSTEM_KINDS = ("system", "extractor", "separator")  # what `--system` takes, in order of precedence


class Registry:
    """The registrations of the installed plugins and of `plugins`, which are files, modules or objects.

    A plugin that fails is reported and skipped. Of two registrations with one name, the first takes precedence.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.error_messages: list[str] = []
        self.plugins: list[object] = []
        self._registrations_by_plugin: dict[int, tuple[object, list[Registration]]] = {}
        self._registrations: dict[str, dict[str, Registration]] = {kind: {} for kind in KINDS}
        for entry_point in sorted(entry_points(group="tse_bench"), key=_get_load_order):
            scope = ImportScope()
            if plugin := self._call_plugin(entry_point.name, entry_point.load, scope):
                self._add_plugin(entry_point.name, plugin, scope)
        self.add_plugins(plugins)

    def add_plugins(self, plugins: Iterable[object]) -> list[Registration]:
        """Load those of `plugins` that are not loaded yet, and return their registrations."""
        registrations = []
        for plugin in plugins:
            if not isinstance(plugin, str | os.PathLike):
                self.plugins.append(plugin)
                registrations += self._add_plugin(
                    getattr(plugin, "__name__", type(plugin).__name__), plugin, ImportScope()
                )
            elif (path := Path(plugin).resolve()) not in self.plugins:
                if not path.is_file():
                    raise InputError(f"The plugin file {path} does not exist.")
                self.plugins.append(path)
                scope = ImportScope(path)
                if module := self._call_plugin(path.name, partial(_import_file, path, scope), scope):
                    registrations += self._add_plugin(path.name, module, scope)
        return registrations

    def get_registrations(self, kind: str) -> dict[str, Registration]:
        return self._registrations[kind]

    def get_systems(self) -> dict[str, Registration]:
        """Return all that can be run by name: recipes, extractors and separators."""
        registrations: dict[str, Registration] = {}
        for kind in _SYSTEM_KINDS:
            for name, registration in self._registrations[kind].items():
                registrations.setdefault(name, registration)
        return registrations

    def get_registration(self, kind: str, name: str) -> Registration:
        if name not in self._registrations[kind]:
            raise build_unknown_name_error(kind, name, self._registrations[kind])
        return self._registrations[kind][name]

    def get_default_name(self, kind: str) -> str:
        """Return the name of the last "model", "panel" or "suite" that was registered with `default=True`."""
        default_names = [name for name, registration in self._registrations[kind].items() if registration.default]
        if not default_names:
            raise InputError(f"No plugin registers a default {kind}, so name one.")
        return default_names[-1]

    def _call_plugin[Result](self, name: str, load: Callable[[], Result], scope: ImportScope) -> Result | None:
        try:
            with scope.activate():
                return load()
        except PLUGIN_ERRORS as error:
            self._report_error(f"The plugin '{name}' is broken and was left out: {format_exception(error)}")
            return None

    def _add_plugin(self, name: str, plugin: object, scope: ImportScope) -> list[Registration]:
        if id(plugin) in self._registrations_by_plugin:
            return self._registrations_by_plugin[id(plugin)][1]

        def warn(message: str) -> None:
            self._report_error(f"In the plugin '{name}', {message}.")

        registrations = self._call_plugin(name, partial(call_hooks, name, plugin, scope, warn), scope) or []
        scope.record_search_path()
        self._registrations_by_plugin[id(plugin)] = plugin, registrations
        for registration in registrations:
            if duplicate := self._find_name_conflict(registration):
                self._report_error(
                    f"The {registration.kind} '{registration.name}' of the plugin '{name}' was left out: "
                    f"the plugin '{duplicate.plugin}' has taken that name."
                )
            else:
                self._registrations[registration.kind][registration.name] = registration
        return registrations

    def _find_name_conflict(self, registration: Registration) -> Registration | None:
        duplicate = self._registrations[registration.kind].get(registration.name)
        if duplicate or registration.kind not in _SYSTEM_KINDS:
            return duplicate
        duplicate = self.get_systems().get(registration.name)
        # A plugin's separator may have the name of its own extractor or recipe, which then takes precedence.
        if duplicate and duplicate.plugin == registration.plugin and "separator" in (duplicate.kind, registration.kind):
            return None
        return duplicate

    def _report_error(self, message: str) -> None:
        self.error_messages.append(message)
        log.warning(message)


def _get_load_order(entry_point: EntryPoint) -> tuple[bool, str]:
    is_built_in = entry_point.dist is not None and entry_point.dist.name == "tse-bench"
    return not is_built_in, entry_point.name


def _import_file(path: Path, scope: ImportScope) -> object:
    """Execute a file as a module that can import its sibling modules, as `python FILE` can."""
    name = f"{PLUGIN_MODULE_PREFIX}{compute_digest(str(path))[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        raise InputError(f"expected a .py file, got {path.name}")
    for relative_path, file in find_imported_files([path], [path.parent]).items():
        top_level = relative_path.partition("/")[0]
        if file != path:
            scope.expected_modules[top_level.removesuffix(".py")] = path.parent / top_level
            # Python validates bytecode by size and by mtime in seconds, so it can miss an edit.
            with suppress(OSError):
                Path(importlib.util.cache_from_source(file)).unlink()
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    setattr(module, SCOPE_ATTRIBUTE, scope)
    exec(compile(spec.loader.get_data(str(path)), path, "exec"), vars(module))  # this leaves no __pycache__ behind
    return module
