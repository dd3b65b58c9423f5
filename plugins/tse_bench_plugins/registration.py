"""Defaults shared by the registrations of all built-in parts."""

from collections.abc import Callable
from typing import Any


def wrap_register(register: Callable[..., None], package: str) -> Callable[..., None]:
    """Wrap a hook's `register` for the factories in `package`.

    They are named as `"module:Class"`, so that they are imported on first use. The defaults are `version="1"` and
    `cache=True`. Increment a part's version when its results change, so that old and new ones are not ranked together.
    """

    def register_builtin(name: str, factory: str, summary: str, **details: Any) -> None:
        register(name, f"{package}.{factory}", summary=summary, **{"version": "1", "cache": True, **details})

    return register_builtin
