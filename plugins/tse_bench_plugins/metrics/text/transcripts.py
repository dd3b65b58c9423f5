"""Normalising transcripts, and counting the edit errors between them."""

import importlib.util
import re
import sys
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tse_bench.utils.text import normalise_text

LANGUAGES_WITHOUT_SPACES = frozenset({"bo", "ja", "km", "lo", "my", "th", "yue", "zh"})
"""The languages whose scripts put no spaces between words, so that error rates count characters."""

LANGUAGE_VERSIONS = dict.fromkeys(["ar", "az", "fa", "he", "tr", "ur"], "2")
"""The languages whose normalisation has changed since version 1, for the metrics' `language_versions`."""

_OPTIONAL_VOWEL_LANGUAGES = frozenset({"ar", "fa", "he", "ur"})
_TATWEEL = "\u0640"  # elongates a word in Arabic script, for justification only
_BARE_ALEF = str.maketrans(dict.fromkeys("\u0622\u0623\u0625\u0671", "\u0627"))  # with madda, hamza or wasla
_TURKIC_LANGUAGES = frozenset({"az", "tr"})
_TURKIC_LOWER_CASE = str.maketrans({"İ": "i", "I": "\u0131"})  # Unicode's SpecialCasing.txt
_CHINESE = frozenset({"yue", "zh"})
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
_REPETITION_PATTERN = re.compile(r"(.{1,100}?)\1{3,}")
_MIN_LOOP_CHARACTERS = 40
_MAX_HALLUCINATED_WORDS = 3

Tokeniser = Callable[[str, str], list[str]]
"""Turns a transcript and the code of its language into the words, or characters, that are compared."""


class ErrorCounts(NamedTuple):
    substitutions: int
    deletions: int
    insertions: int
    words: int
    """The length of the reference: in characters, in a language without spaces."""

    @property
    def percent(self) -> float:
        return 100 * (self.substitutions + self.deletions + self.insertions) / self.words


@lru_cache(maxsize=256)
def count_errors(reference: str, hypothesis: str, language: str, tokenise: Tokeniser) -> ErrorCounts | None:
    """Align `hypothesis` with `reference`, both in `language`, after `tokenise`. None for an empty reference."""
    import jiwer

    reference_tokens = tokenise(reference, language)
    if not reference_tokens:
        return None
    alignment = jiwer.process_words(" ".join(reference_tokens), " ".join(tokenise(hypothesis, language)))
    return ErrorCounts(alignment.substitutions, alignment.deletions, alignment.insertions, len(reference_tokens))


def tokenise_paper(text: str, language: str) -> list[str]:
    """Split `text` by the paper's rule. It covers only ASCII, so any `language` but English gets Whisper's."""
    return normalise_text(text).split() if language == "en" else tokenise_whisper(text, language)


def tokenise_whisper(text: str, language: str) -> list[str]:
    """Split `text` after Whisper's normaliser for `language` (Radford et al., 2022, appendix C)."""
    # Word processors leave curly apostrophes and invisible marks, such as soft hyphens, which would split words.
    text = "".join(char for char in text.translate(_APOSTROPHES) if unicodedata.category(char) != "Cf")
    text = _normalise_orthography(text, language)
    words = load_whisper_normaliser(english=language == "en")(text).split()
    if language in LANGUAGES_WITHOUT_SPACES:
        return list("".join(words))
    return [word for word in words if word.strip(".")]


def _normalise_orthography(text: str, language: str) -> str:
    """Remove the spelling variants of `language` that do not change a word, and that Whisper's normaliser keeps."""
    if language in _CHINESE:
        return _load_chinese_simplifier()(text)
    if language in _TURKIC_LANGUAGES:
        return unicodedata.normalize("NFKC", text).translate(_TURKIC_LOWER_CASE)
    if language in _OPTIONAL_VOWEL_LANGUAGES:
        text = unicodedata.normalize("NFKC", text)  # composes a hamza with its letter, so that it is not removed
        text = "".join(char for char in text if unicodedata.category(char) != "Mn" and char != _TATWEEL)
        return text.translate(_BARE_ALEF) if language == "ar" else text
    return text


def is_nearly_empty(hypothesis: str, reference: str, language: str) -> bool:
    """Whether `hypothesis` has no words, or very few relative to `reference`. Both are in `language`.

    For noise, Whisper seldom returns an empty transcript. It returns "you", "Oh" or "Thank you", or a symbol such as ♪.
    """
    hypothesis_tokens, reference_tokens = (
        load_whisper_normaliser(english=False)(text).split() for text in (hypothesis, reference)
    )
    if language in LANGUAGES_WITHOUT_SPACES:
        hypothesis_tokens, reference_tokens = list("".join(hypothesis_tokens)), list("".join(reference_tokens))
    return len(hypothesis_tokens) <= min(_MAX_HALLUCINATED_WORDS, len(reference_tokens) / 4)


def has_repetition_loop(text: str) -> bool:
    """Whether a substring of `text` occurs four or more times consecutively, over at least 40 characters."""
    return any(
        len(match[0]) >= _MIN_LOOP_CHARACTERS for match in _REPETITION_PATTERN.finditer(normalise_text(text) + " ")
    )


@cache
def load_whisper_normaliser(*, english: bool) -> Callable[[str], str]:
    """Return Whisper's normaliser for English if `english`, or else its basic one for all other languages."""
    normalisers = _import_whisper_normalisers()
    if english:
        return normalisers.EnglishTextNormalizer()
    basic = normalisers.BasicTextNormalizer()
    basic.clean = _replace_symbols_with_spaces
    return basic


def _replace_symbols_with_spaces(text: str) -> str:
    """Replace symbols and punctuation. Whisper also replaces combining marks, such as Hindi and Thai vowels."""
    return "".join(
        " " if unicodedata.category(char)[0] in "SP" else char for char in unicodedata.normalize("NFKC", text)
    )


@cache
def _import_whisper_normalisers() -> ModuleType:
    """Import `whisper.normalizers` without its parent package, which takes seconds since it imports torch."""
    package = importlib.util.find_spec("whisper")
    assert package and package.origin, "openai-whisper is a dependency"
    source = Path(package.origin).with_name("normalizers") / "__init__.py"
    spec = importlib.util.spec_from_file_location("_whisper_normalizers", source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _load_chinese_simplifier() -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC("t2s").convert
