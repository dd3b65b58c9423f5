"""Wrapping and aligning text."""

import re
from collections.abc import Iterable

from rich.cells import cell_len

from tse_bench.contracts.tables import Number

_WORD = re.compile(r"(?:`[^`]{1,40}`|\S)+")  # a short command counts as one word, so that it can be copied


def measure_width(text: str) -> int:
    """Return the display width of `text`. Unlike `len`, this counts a wide character, such as a CJK one, twice."""
    return len(text) if text.isascii() else cell_len(text)


def split_words(text: str) -> list[str]:
    """Return the pieces of `text` between which a line may break."""
    return _WORD.findall(replace_control_characters(text))


def wrap_text(text: str, width: int, indent: str = "") -> list[str]:
    """Return `text` in lines of at most `width` columns, each but the first after `indent`."""
    return wrap_words(split_words(text), width, indent)


def wrap_words(words: Iterable[str], width: int, indent: str = "") -> list[str]:
    """Like `wrap_text`, for text that is already split into `words`. A word longer than `width` is not broken."""
    lines: list[str] = []
    line_width = 0
    for word in words:
        if lines and (line_width := line_width + 1 + measure_width(word)) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word if lines else word)
            line_width = measure_width(lines[-1])
    return lines


def get_decimal_padding(number: Number, digits: int) -> str:
    """Return the characters, such as `.00`, that `number` lacks to align with one that has `digits` decimals."""
    zeros = "0" * (digits - number.digits)
    return f".{zeros}" if zeros and not number.digits else zeros


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each control character, since imported names could hold escape sequences."""
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)
