"""Language validation for recognisers. One that lacks a language transcribes it as English, which invalidates WER."""

from collections.abc import Collection

from tse_bench import InputError, Weights
from tse_bench.utils.text import normalise_language_code

# ISO 639 codes of Javanese, Norwegian Bokmål and Filipino, for which Whisper uses other codes.
_WHISPER_CODES = {"jv": "jw", "nb": "no", "fil": "tl"}


def check_language(language: str | None, supported_languages: Collection[str], weights: Weights) -> str:
    """Return Whisper's code for `language`, where None means English.

    Raises:
        InputError: If `supported_languages` lacks it. The message names `weights` and suggests another recogniser.
    """
    code = _normalise_code(language or "en")
    if code in map(_normalise_code, supported_languages):
        return code
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    if code == "en":
        advice = "Set the language of the trials with --language or the column `language`."
    elif code == "yue":  # the only language that large-v3 added
        advice = "Use --judges paper, whose recogniser is openai/whisper-large-v3."
    elif code in LANGUAGES:
        advice = "Use --judges multilingual, whose recogniser is openai/whisper-small, or --judges paper."
    else:
        advice = (
            "Nor does Whisper, which takes codes such as en, de or zh. If the code is correct, give --judges a file "
            f'with base = "compact" and recogniser = {{ use = "ctc", weights = "OWNER/MODEL", languages = ["{code}"] }}'
        )
    language_name = f"{LANGUAGES[code].title()} ('{code}')" if code in LANGUAGES else f"the language '{code}'"
    raise InputError(f"{weights.source.partition('@')[0]} does not know {language_name}. {advice}")


def _normalise_code(language: str) -> str:
    code = normalise_language_code(language)
    return _WHISPER_CODES.get(code, code)
