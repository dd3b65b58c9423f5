"""Normalisation of transcripts and of language codes, and of lists of names."""

import re
import string
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

# The aliases that corpora use for each code: the English name, and ISO 639's three-letter codes.
_LANGUAGE_NAMES = {
    "ar": "arabic ara",
    "de": "german deu ger",
    "en": "english eng",
    "es": "spanish spa",
    "fr": "french fra fre",
    "hi": "hindi hin",
    "it": "italian ita",
    "ja": "japanese jpn",
    "ko": "korean kor",
    "nl": "dutch nld dut",
    "pl": "polish pol",
    "pt": "portuguese por",
    "ru": "russian rus",
    "th": "thai tha",
    "tr": "turkish tur",
    "vi": "vietnamese vie",
    "yue": "cantonese",
    "zh": "chinese mandarin zho chi cmn",
}
_LANGUAGE_CODES = {name: code for code, names in _LANGUAGE_NAMES.items() for name in names.split()}


def normalise_text(text: str) -> str:
    """Return `text` by the paper's rule: in lower case, without ASCII punctuation, and with single spaces."""
    return " ".join(text.lower().translate(_NO_PUNCTUATION).split())


def normalise_language_code(language: str) -> str:
    """Return the short code of `language`: `de` for `DE`, `de-AT`, `deu` or `German`.

    An unknown language is returned in lower case and without its region, for the recogniser to accept or reject.
    """
    primary_tag = re.split(r"[-_\s]", language.strip().lower(), maxsplit=1)[0]
    return _LANGUAGE_CODES.get(primary_tag, primary_tag)


def as_list(names: Sequence[str]) -> list[str]:
    """Return `names` as a list. One name may be given without a list around it."""
    return [names] if isinstance(names, str) else list(names)


def get_short_key(key: str) -> str:
    """Return the last component of a dotted recipe `key`, ignoring a final `.use`."""
    return key.removesuffix(".use").rpartition(".")[2]
