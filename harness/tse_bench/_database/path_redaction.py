"""Removing the directories from absolute paths in error messages and settings that may be published."""

import re
from pathlib import Path
from typing import Any

_WORD = r"""(?:[^\s/\\'"`:;,<>|=]|[:,=](?=[\w-]))+"""  # as in lr=0.1,seed=2
# A directory's name may hold spaces and apostrophes, but does not run on past a file's suffix or into an option.
_DIRECTORY = (
    rf"{_WORD}(?:'{_WORD})?(?:(?<!\.\w\w)(?<!\.\w\w\w)(?<!\.\w\w\w\w) (?:- )?(?![-.{{]){_WORD}(?:'{_WORD})?){{0,4}}"
)
_ROOT = r"""
    file:///?(?:[A-Za-z]:/)?
    | (?<![\w/]) [A-Za-z]:[\\/](?!/)\\?                # a Windows drive
    | (?<![\w\\]) \\{2,4}(?=\w)                        # a Windows share
    | (?:(?<![\w/.*}\])]) | (?<=\s-[A-Za-z])) ~?/      # not the slash in and/or, ./x, {folder}/x or a URL
"""
_PHONEME = r"[^\s/]+/(?![^\s,;'\")])"  # the rest of /a/, which has no file name
_PATH = re.compile(rf"(?x:{_ROOT})(?!{_PHONEME})(?:{_DIRECTORY}[\\/]+)+")


def redact_paths(value: Any) -> Any:
    """Return text, or lists and dicts of it, with each absolute path shortened to `…/` and its last component."""
    if isinstance(value, dict):
        return {redact_paths(key): redact_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_paths(item) for item in value]
    if not isinstance(value, str):
        return value
    if len((home := Path.home()).parts) > 2:  # its last part is the user's name
        value = re.sub(rf"(?<![\w.]){re.escape(str(home))}(?![\w.-])", "/home/~", value)
    return _PATH.sub("…/", value)
