"""The command line. `options` has the pieces that a plugin's commands can share with the built-in ones."""

from . import options
from ._main import main

__all__ = ["main", "options"]
