"""The source files of a module, found statically. Nothing here imports or runs the code."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..utils.digests import compute_digest, digest_bytes
from ..utils.files import get_file_signature
from .import_isolation import PLUGIN_MODULE_PREFIX, ImportScope, get_module_location, get_spec_location, is_library_path


class ModuleReference(NamedTuple):
    """A module's name, and its file if it is imported and has one."""

    name: str
    file: Path | None = None


class SourceCode:
    """The source of the package that contains `module`, or of a top-level module and the user's files that it imports.

    `has_files` is False for code without a source file, as in a notebook cell.
    """

    def __init__(self, module: ModuleReference, scope: ImportScope) -> None:
        self._module, self._scope = module, scope
        self._location = _locate_top_level(module, scope)
        self.has_files = self._location is not None
        self._module_count = 0  # of `sys.modules` when the files were last checked
        self._modified_file: Path | None = None

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Content hashes by relative path. A package has one entry, under its name."""
        hashes = {name: digest_bytes(path.read_bytes()) for name, path in self._files.items()}
        if self._location and self._location.is_dir():
            return {self._location.name: compute_digest(hashes)}
        return hashes

    def hash_module(self, module: ModuleReference) -> str:
        """A hash of only `module` and the files that it imports, so that other edits of its package keep it."""
        files = self._find_module_files(module).values()
        return compute_digest(sorted(digest_bytes(path.read_bytes()) for path in files))

    def find_modified_file(self) -> Path | None:
        """A file that changed after the plugin was loaded, so that this process may run another version of it."""
        if self._module_count != len(sys.modules):  # a later edit has no effect until something is imported
            self._module_count = len(sys.modules)
            self._modified_file = next(filter(self._is_modified, self._files.values()), None)
        return self._modified_file

    def _is_modified(self, path: Path) -> bool:
        signature = get_file_signature(path)
        return not signature or signature[-1] > self._scope.load_time_ns  # the ctime

    @cached_property
    def _files(self) -> dict[str, Path]:
        if self._location and self._location.is_dir():
            paths = filter(Path.is_file, self._location.rglob("*.py"))
            return {path.relative_to(self._location).as_posix(): path for path in paths}
        return self._find_module_files(self._module)

    def _find_module_files(self, module: ModuleReference) -> dict[str, Path]:
        if not self._location:
            return {}
        root = self._location.parent
        start_files = list(_resolve_module(root, module.name)) if self._location.is_dir() else [self._location]
        if is_library_path(root):
            return find_imported_files(start_files, [root], package=module.name.partition(".")[0])
        directories = [Path(entry).absolute() for entry in self._scope.search_path]
        return find_imported_files(start_files, [root, *(path for path in directories if not is_library_path(path))])


def get_defining_module(value: object) -> ModuleReference:
    """The module that defines a function, class or callable, or that a `"module:attribute"` string names."""
    if isinstance(value, str):
        return ModuleReference(value.partition(":")[0])
    value = getattr(value, "func", value)  # of a functools.partial
    name = getattr(value, "__module__", None) or ""
    namespace = getattr(inspect.unwrap(value), "__globals__", None) if inspect.isroutine(value) else None
    file = namespace.get("__file__") if namespace else getattr(sys.modules.get(name), "__file__", None)
    return ModuleReference(name, Path(file).absolute() if file and Path(file).is_file() else None)


def find_imported_files(files: Sequence[Path], roots: Sequence[Path], package: str | None = None) -> dict[str, Path]:
    """`files` and all that their import statements reach under `roots`, by the path relative to the root.

    `files` lie under the first root. With `package`, absolute imports of any other package are not followed.
    """
    root_by_file: dict[Path, Path] = {}
    pending = [(file, roots[0]) for file in files]
    while pending:
        file, root = pending.pop()
        if file in root_by_file:
            continue
        root_by_file[file] = root
        for level, name in _parse_imports(file):
            top_level = name.partition(".")[0]
            if level:
                directory = file.parents[min(level, len(file.parents)) - 1]
                pending += [(path, root) for path in _resolve_module(directory, name)]
            elif package in (None, top_level) and top_level != "tse_bench":
                for search_root in roots:
                    if paths := list(_resolve_module(search_root, name)):
                        pending += [(path, search_root) for path in paths]
                        break
    return {file.relative_to(root, walk_up=True).as_posix(): file for file, root in root_by_file.items()}


def _locate_top_level(module: ModuleReference, scope: ImportScope) -> Path | None:
    """The directory of the top-level package that contains `module`, or its file if it is in no package."""
    if module.file:
        if module.name.startswith(PLUGIN_MODULE_PREFIX):
            return module.file
        location = get_module_location(module.file)
        return [location, *location.parents][module.name.count(".")]
    try:
        with scope.activate():
            return get_spec_location(importlib.util.find_spec(module.name.partition(".")[0]))
    except ImportError, ValueError:  # `__main__` has no spec in an interactive session
        return None


def _resolve_module(directory: Path, module_name: str) -> Iterator[Path]:
    """The files under `directory` that `import module_name` executes."""
    for name in module_name.split("."):
        yield from filter(Path.is_file, [directory / f"{name}.py", directory / name / "__init__.py"])
        directory /= name


def _parse_imports(file: Path) -> Iterator[tuple[int, str]]:
    """The relative import level and dotted name of everything that an import statement of `file` names."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:  # importing the file reports this
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)
