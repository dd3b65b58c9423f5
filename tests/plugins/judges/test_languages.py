import pytest
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from tse_bench import InputError, Weights
from tse_bench._config.panels import Panel
from tse_bench._config.parts import PartFactory
from tse_bench._plugins.registry import Registry
from tse_bench_plugins.judges.languages import check_language

MODEL = Weights("owner/model@0123")


@pytest.mark.parametrize(
    ("language", "expected_code"),
    [(None, "en"), ("English", "en"), ("en_US", "en"), (" DE ", "de"), ("zh-Hant-TW", "zh"), ("Mandarin", "zh")],
)
def test_language_names_and_locales_map_to_codes(language, expected_code):
    assert check_language(language, ["en", "de", "zh"], MODEL) == expected_code


@pytest.mark.parametrize(
    ("language", "expected_message"),
    [
        ("zh", "owner/model does not know Chinese.*--judges multilingual"),
        ("yue", "Cantonese.*Use --judges paper"),
        ("zu", r'use = "ctc".*\["zu"\]'),
        (None, "English.*--language"),
    ],
)
def test_unsupported_language_error_suggests_alternative(language, expected_message):
    with pytest.raises(InputError, match=expected_message):
        check_language(language, ["de"], MODEL)


def test_builtin_panels_have_the_documented_recognisers():
    parts = PartFactory(Registry())
    assert "whisper-small" in Panel.load(parts, "multilingual").judges["recogniser"].settings["weights"]
    assert Panel.load(parts, "wav2vec2").judges["recogniser"].name == "ctc"


@pytest.mark.parametrize(("language", "whisper_code"), [("jv", "jw"), ("nb-NO", "no"), ("fil", "tl")])
def test_iso_code_maps_to_whisper_code(language, whisper_code):
    assert check_language(language, LANGUAGES, MODEL) == whisper_code
    assert check_language(language, [language], MODEL) == whisper_code
    with pytest.raises(InputError, match="--judges multilingual"):
        check_language(language, ["en"], MODEL)
