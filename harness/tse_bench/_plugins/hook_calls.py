"""Calling one plugin's hooks, and validating what it registers."""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pluggy
from pydantic import BaseModel

from .. import hookspecs
from ..audio.samples import RATE
from ..contracts.registration import ChannelMode, CueNames, MetricDefault, Rate
from ..errors import InputError, build_unknown_name_error
from .import_isolation import ImportScope
from .source_code import ModuleReference, get_defining_module

# The name of the hook that registers each kind.
KINDS = {
    name.removeprefix("register_").removesuffix("s"): name for name in vars(hookspecs) if name.startswith("register_")
}
_FUNCTION_KINDS = ("suite", "download", "device", "format", "context")


@dataclass(frozen=True)
class Registration:
    """One call of `register`. `contracts.registration` explains its arguments."""

    kind: str
    plugin: str
    modules: tuple[ModuleReference, ...]  # the module of the hook, then that of the factory if it differs
    scope: ImportScope
    name: str
    factory: Any
    options: type[BaseModel] | None = None
    version: str | None = None
    files: tuple[Path, ...] = ()
    cache: bool = False
    summary: str = ""
    training_data: str = ""
    default: MetricDefault = False
    whole_suite: bool = False
    rate: Rate = RATE
    cues: CueNames = ()
    channels: ChannelMode = "one"

    def resolve_factory(self) -> Any:
        """Return the factory, which is imported if it was registered as a string."""
        with self.scope.activate():
            factory = resolve_name(self.factory) if isinstance(self.factory, str) else self.factory
        needs_scope = self.scope.plugin_file and self.kind in _FUNCTION_KINDS  # to import its sibling modules
        return self.scope.activate()(factory) if needs_scope else factory


def call_hooks(name: str, plugin: object, scope: ImportScope, warn: Callable[[str], None]) -> list[Registration]:
    """Return the registrations of the plugin `name`. It has its own manager, so its failure affects no other."""
    manager = pluggy.PluginManager("tse_bench")
    try:
        manager.register(plugin, name)
        _check_implementations(manager)
        manager.add_hookspecs(hookspecs)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise InputError(" ".join(str(error).split())) from error
    if not manager.get_hookcallers(plugin):
        raise InputError("it has no function marked @tse_bench.hookimpl")

    registrations: list[Registration] = []

    def register(kind: str, hook: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
        fields = _validate_registration(kind, arguments, keywords, warn)
        modules = [get_defining_module(hook)]
        if (factory_module := get_defining_module(fields["factory"])).name not in ("", modules[0].name):
            modules.append(factory_module)
        registrations.append(Registration(kind, name, tuple(modules), scope, **fields))

    for kind, hook_name in KINDS.items():
        implementations = getattr(manager.hook, hook_name).get_hookimpls()
        if not implementations and inspect.isroutine(getattr(plugin, hook_name, None)):
            warn(f"{hook_name} is not called, because it is not marked @tse_bench.hookimpl")
        for implementation in implementations:
            hook = implementation.function
            hook(*[functools.partial(register, kind, hook) for _ in implementation.argnames])
    return registrations


def _check_implementations(manager: pluggy.PluginManager) -> None:
    """Refuse wrappers and unknown parameters before pluggy does, since its messages evaluate the hook's annotations."""
    for hook_name, caller in vars(manager.hook).items():
        for implementation in caller.get_hookimpls() if hook_name in KINDS.values() else ():
            if implementation.wrapper or implementation.hookwrapper:
                raise InputError(f"{hook_name} is marked as a wrapper, but each plugin's hooks are called alone")
            for parameter in implementation.argnames:
                if parameter != "register":
                    raise InputError(f"{hook_name} has the unknown parameter '{parameter}'. It takes only 'register'")


def _validate_registration(
    kind: str, arguments: tuple[Any, ...], keywords: dict[str, Any], warn: Callable[[str], None]
) -> dict[str, Any]:
    """Return the arguments of one call of `register` as fields of a `Registration`."""
    fields = dict(zip(("name", "factory"), arguments, strict=False)) | keywords
    name, factory = fields.get("name"), fields.get("factory")
    if not isinstance(name, str) or not name or "factory" not in fields or len(arguments) > 2:
        raise InputError(f"register() takes a name and a factory, and then only keywords; got {name!r} first")
    description, known_keywords = f"the {kind} '{name}'", _list_keywords(kind)
    for keyword in sorted(fields.keys() - set(known_keywords)):
        if not any(keyword in _list_keywords(other_kind) for other_kind in KINDS):
            raise build_unknown_name_error(f"keyword of {description} called", keyword, known_keywords[2:])
        warn(f"the keyword '{keyword}' of {description} was ignored: it means nothing in {KINDS[kind]}")
        del fields[keyword]

    if not isinstance(cache := fields.get("cache", False), bool):
        raise InputError(f"`cache` of {description} must be True or False, got {cache!r}")
    allowed_defaults = (True, False, "without-references", "with-absent-targets") if kind == "metric" else (True, False)
    if (default := fields.setdefault("default", kind == "metric")) not in allowed_defaults:
        raise InputError(f"`default` of {description} must be one of {allowed_defaults}, got {default!r}")
    if (options := fields.get("options")) and not (inspect.isclass(options) and issubclass(options, BaseModel)):
        raise InputError(f"`options` of {description} must be a subclass of tse_bench.Options, got {options!r}")
    if inspect.isclass(factory) or inspect.isfunction(factory):
        fields.setdefault("summary", (factory.__doc__ or "").strip().partition("\n")[0])
    if kind in ("extractor", "view", "selector", "generator"):
        fields.setdefault("cues", ("enrollment",))
    files = fields.get("files", ())
    fields["files"] = tuple(Path(file).absolute() for file in ([files] if isinstance(files, str | Path) else files))
    return fields


@functools.cache
def _list_keywords(kind: str) -> list[str]:
    """List the parameters of a hook's `register`, as its type declares them."""
    register = getattr(hookspecs, KINDS[kind]).__annotations__["register"]
    return list(inspect.signature((typing.get_origin(register) or register).__call__).parameters)[1:]
