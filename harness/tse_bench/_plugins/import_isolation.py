"""Import isolation: each plugin file imports its own sibling modules, even if two plugins both have a `model.py`."""

import os
import pkgutil
import secrets
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ..errors import InputError

PLUGIN_MODULE_PREFIX = "tse_bench_plugin_"  # followed by a hash of the path, the module name of a plugin file
SCOPE_ATTRIBUTE = "__tse_bench_scope__"  # the global variable that holds the `ImportScope` of an isolated module

_HARNESS_IMPORT_TIME_NS = time.time_ns()
_STANDARD_LIBRARY = Path(os.__file__).parent

# What isolated scopes leave in `sys.modules` and `sys.path` on exit, so that the user's program can use their objects.
_isolated_modules: dict[str, ModuleType] = {}
_isolated_path_entries: set[str] = set()
_active_scopes: list[ImportScope] = []


class ImportScope:
    """The import state of one plugin. Every call into the plugin's code belongs inside `activate`.

    The scope of a `plugin_file` is isolated: while it is active, the modules and `sys.path` entries of all other
    plugin files are removed. Any other plugin shares the imports of the process, and is only checked for conflicts.
    """

    def __init__(self, plugin_file: Path | None = None) -> None:
        self.plugin_file = plugin_file
        self.id = secrets.token_hex(8)
        # No module of the plugin is assumed to have been imported before this time.
        self.load_time_ns = time.time_ns() if plugin_file else _HARNESS_IMPORT_TIME_NS
        self.search_path = _get_process_path_entries()  # where its absolute imports resolve, as of its loading
        self.expected_modules: dict[str, Path] = {}  # by top-level name, the file or package that it must resolve to
        self._conflict: str | None = None
        self._modules: dict[str, ModuleType] = {}
        self._previous_modules: dict[str, ModuleType] = {}
        self._prepended_entries: list[str] = []
        # Appended, so that a sibling such as pesq.py does not shadow an installed package.
        is_new_entry = plugin_file and str(plugin_file.parent) not in self.search_path
        self._appended_entries = [str(plugin_file.parent)] if plugin_file and is_new_entry else []

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Run a block with the plugin's imports. Raises `InputError` if it may have received another's module."""
        outer_scope = _active_scopes[-1] if _active_scopes else None
        must_switch = self.plugin_file is not None and outer_scope is not self
        if must_switch:
            if outer_scope:
                outer_scope._uninstall()
            self._install()
            _active_scopes.append(self)
        previous_path = list(sys.path)
        try:
            yield
        finally:
            if sys.path != previous_path:
                self._add_path_entries(previous_path)
            self._conflict = self._conflict or self._find_conflict()
            if must_switch:
                _active_scopes.pop()
                self._uninstall()
                if outer_scope:
                    outer_scope._install()
            if self._conflict:  # this also replaces any error that the wrong module caused
                raise InputError(self._conflict)

    def record_search_path(self) -> None:
        """Include in `search_path` the entries that the plugin has added so far."""
        self.search_path = [*self._prepended_entries, *_get_process_path_entries(), *self._appended_entries]

    def _install(self) -> None:
        for name, module in _isolated_modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        self._previous_modules = sys.modules.copy()
        sys.modules.update(self._modules)
        sys.path[:] = dict.fromkeys([*self._prepended_entries, *_get_process_path_entries(), *self._appended_entries])

    def _uninstall(self) -> None:
        if len(sys.modules) != len(self._previous_modules) + len(self._modules.keys() - self._previous_modules):
            self._adopt_modules(sys.modules.keys() - self._previous_modules - self._modules.keys())
        for name in self._modules.keys() & self._previous_modules:
            sys.modules[name] = self._previous_modules[name]
        _isolated_modules.update(self._modules)
        for name, module in _isolated_modules.items():
            sys.modules.setdefault(name, module)
        _isolated_path_entries.update(self._prepended_entries, self._appended_entries)
        sys.path += sorted(_isolated_path_entries - set(sys.path))
        self._previous_modules = {}

    def _adopt_modules(self, names: Iterable[str]) -> None:
        """Take ownership of those newly imported modules that lie in the plugin's own directories."""
        directories = {Path(entry).resolve() for entry in (*self._prepended_entries, *self._appended_entries)}
        if self.plugin_file:
            directories.add(self.plugin_file.parent)
        for name in names:
            location = _get_user_module_location(name.partition(".")[0])
            if location and location.parent.resolve() in directories and not name.startswith(PLUGIN_MODULE_PREFIX):
                self._modules[name] = sys.modules[name]
                if type(sys.modules[name]) is ModuleType:
                    setattr(sys.modules[name], SCOPE_ATTRIBUTE, self)

    def _add_path_entries(self, previous_path: list[str]) -> None:
        """Keep the entries that the plugin's code added to `sys.path`, and expect their modules to come from them."""
        added_entries = [entry for entry in dict.fromkeys(sys.path) if entry not in previous_path]
        if self.plugin_file:
            first_index = next((index for index, entry in enumerate(sys.path) if entry in previous_path), 0)
            self._prepended_entries[:0] = [entry for entry in added_entries if entry in sys.path[:first_index]]
            self._appended_entries += [entry for entry in added_entries if entry not in sys.path[:first_index]]
        directories = [str(entry) for entry in added_entries if self.plugin_file or entry not in _isolated_path_entries]
        for name in {module.name for module in pkgutil.iter_modules(directories)} - {"__main__"}:
            if (spec := PathFinder.find_spec(name, directories)) and spec.origin:
                self.expected_modules[name] = get_module_location(Path(spec.origin))

    def _find_conflict(self) -> str | None:
        for name, expected in self.expected_modules.items():
            actual = _get_user_module_location(name)
            if actual and actual != expected and actual.resolve() != expected.resolve():
                return f"importing '{name}' gives {actual} in place of {expected}. Rename one of the two"
        return None


def get_plugin_path_entries() -> set[str]:
    """The `sys.path` entries of plugin files. A worker process that inherits them must remove them first."""
    return set(_isolated_path_entries)


def is_library_path(path: Path) -> bool:
    """Whether `path` belongs to the standard library or to an installed distribution."""
    return "site-packages" in path.parts or "dist-packages" in path.parts or path.is_relative_to(_STANDARD_LIBRARY)


def get_module_location(file: Path) -> Path:
    """The directory of a package whose `__init__.py` is `file`, or else `file` itself."""
    return file.parent if file.stem == "__init__" else file


def get_spec_location(spec: ModuleSpec | None) -> Path | None:
    """The file of a module or the directory of a package. None if it has neither, like a built-in module."""
    origin = spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))
    return get_module_location(Path(origin).absolute()) if origin else None


def _get_process_path_entries() -> list[str]:
    return [entry for entry in sys.path if entry not in _isolated_path_entries]


def _get_user_module_location(name: str) -> Path | None:
    """The file or directory of the imported top-level module `name`. None if it is absent or a library."""
    location = get_spec_location(getattr(sys.modules.get(name), "__spec__", None))
    return None if location and is_library_path(location) else location
