"""Escaping text for LaTeX, unless the user wrote it as LaTeX."""

import re
import unicodedata
from typing import Self

_GREEK = {  # LaTeX names these letters as Unicode does
    letter: (str.title if letter.isupper() else str.lower)(unicodedata.name(letter).split()[-1].replace("MDA", "MBDA"))
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_SYMBOLS = {"·": "cdot", "×": "times", "±": "pm", "≥": "geq", "≤": "leq", "≈": "approx", "→": "rightarrow"}
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # these would join a preceding \\, or form a ligature
    **{character: f"$\\{name}$" for character, name in (_GREEK | _SYMBOLS).items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$^{\dagger}$",
    "‡": r"$^{\ddagger}$",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "’": "'",
    "“": "``",
    "”": "''",
}


class WithLatex(str):
    """A string with separate LaTeX source. Every other format shows the plain text."""

    latex: str

    def __new__(cls, text: str, latex: str) -> Self:
        self = super().__new__(cls, text)
        self.latex = latex
        return self


def join_latex(*pieces: str) -> WithLatex:
    """Return `pieces` as one text, in which each keeps its LaTeX source."""
    return WithLatex("".join(pieces), "".join(piece if piece.isspace() else escape_latex(piece) for piece in pieces))


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text`. A character that pdfLaTeX's default fonts lack is written as its code point."""
    if isinstance(text, WithLatex):
        return text.latex
    # Hyphens are kept apart, or two would print as a dash.
    pieces = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", " ".join(text.split())))
    return "{}".join("".join(map(_escape_character, piece)) for piece in pieces)


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    decomposed = unicodedata.normalize("NFD", character)
    is_supported = character in "ßæÆøØœŒłŁ" or (
        decomposed[0].isascii() and ord(character) < 0x180 and "\u0328" not in decomposed
    )
    return character if is_supported and character.isprintable() else f"(U+{ord(character):04X})"
