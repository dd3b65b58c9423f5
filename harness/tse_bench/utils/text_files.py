"""Reading text files."""

import codecs
import gzip
import tomllib
import zlib
from pathlib import Path
from typing import Any

from ..errors import InputError


def read_text(path: Path) -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, with universal newlines. A `.gz` file is decompressed first."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(error.encoding) + "\0"  # NUL marks the first invalid byte
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line_number = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line_number}, is not UTF-8 text: save it as UTF-8 (in Excel: CSV UTF-8).")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`, or raise an `InputError` that names it."""
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
