"""The metrics of transcripts, against the paper's published cases."""

import json

import pytest

import tse_bench
from helpers import make_noise, write_manifest, write_text
from tse_bench_plugins.metrics.text.wer import CappedWer, ContentSwitch, EnglishWer, Loop, PooledWer, TextWer, Wer


def test_wer_and_content_switch_match_the_published_cases(reference, make_judged_trial):
    cases = json.loads((reference / "paper" / "transcript_cases.json").read_bytes())["cases"]
    assert len(cases) == 89
    for case in cases:
        trial = make_judged_trial(case["hypothesis"], case["target"], case["interferer"])
        wer, switch = Wer().measure(trial), ContentSwitch().measure(trial)
        actual = {**wer.counts, "wer_percent": wer.value, "reference_words": wer.counts["words"]}
        if switch:
            actual |= {"content_switch": switch.value == 100, "interferer_wer_percent": switch.counts["interferer_wer"]}
        for expected in case["published"], case["recomputed"]:
            assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=0.005), case["id"]


def test_empty_reference_makes_rate_undefined(make_judged_trial):
    assert Wer().measure(make_judged_trial("anything", "...")) is None
    assert TextWer().measure(make_judged_trial("anything", text="[noise]")) is None
    assert ContentSwitch().measure(make_judged_trial("a", "b", "")) is None


def test_only_english_wer_normalises_spelling(make_judged_trial):
    texts = "Mr. Gray has 21 colours", "mister Gray has twenty-one colors"
    assert Wer().measure(make_judged_trial(*texts)).value == 60
    assert EnglishWer().measure(make_judged_trial(*texts)).value == 0
    assert EnglishWer().measure(make_judged_trial(*texts, language="de")) is None


def test_loop_is_flagged_and_only_capped_wer_is_capped(make_judged_trial):
    trial = make_judged_trial("so " + "thank you " * 40, "so thank you")
    assert (Wer().measure(trial).value, CappedWer().measure(trial).value) == (2600, 100)
    assert Wer().measure(make_judged_trial("la " * 30, "la " * 30)).warning is None
    assert "loops" in Wer().measure(trial).warning
    assert Loop().measure(trial) == Loop().measure(make_judged_trial("ha-" * 60)) == 100
    assert Loop().measure(make_judged_trial("no no no no he said and left the room for good")) == 0
    assert PooledWer().measure(trial).weight == 3


@pytest.mark.parametrize("metric", [Wer, CappedWer, PooledWer, EnglishWer, TextWer, ContentSwitch])
def test_output_without_recognised_words_has_warning(metric, make_judged_trial):
    def get_warning(output, reference="she left the garden gate open all night long", **attributes):
        return metric().measure(make_judged_trial(output, reference, "bad night", text=reference, **attributes)).warning

    assert "no word was recognised" in get_warning("")
    assert get_warning(" ... ") == get_warning("♪♪") == get_warning("[Music]") == get_warning("")
    assert get_warning("you") == get_warning("Thank you.") == get_warning("")  # Whisper's usual output for noise
    assert get_warning("she left the gate") is get_warning("No.", reference="yes please") is None
    assert get_warning("", silent=True) is None  # silent outputs have their own note


def test_transcript_of_any_interferer_is_a_switch(make_judged_trial):
    talkers = "good day", "bad night", "", "fine morning"
    assert ContentSwitch().measure(make_judged_trial("fine morning", *talkers)).value == 100
    assert ContentSwitch().measure(make_judged_trial("good day", *talkers)).value == 0


def test_mandarin_counts_characters_in_either_script(make_judged_trial):
    for measurement in (
        Wer().measure(make_judged_trial("換一首書。", "换 一首 歌", language="zh")),
        TextWer().measure(make_judged_trial("換一首書。", text="换 一首 歌", language="zh")),
    ):
        assert (measurement.value, measurement.counts["words"]) == (25, 4)
        assert "characters" in measurement.warning


def test_non_english_punctuation_is_removed(make_judged_trial):
    assert Wer().measure(make_judged_trial("„Schön“ – sagte er…", "schön sagte er", language="de")).value == 0


class RecogniserOptions(tse_bench.Options):
    language: str = "en"


class ConstantRecogniser:
    def __init__(self, options):
        self.transcript = options.language

    def judge(self, clips):
        return [self.transcript] * len(clips)


class RecogniserPlugin:
    @tse_bench.hookimpl
    def register_judges(self, register):
        register("constant", ConstantRecogniser, options=RecogniserOptions, version="1")


def test_language_versions_change_the_definition_only_in_their_languages(monkeypatch):
    bench = tse_bench.Bench("workspace", plugins=[RecogniserPlugin()])
    panel = write_text("panel.toml", 'recogniser = { use = "constant" }')

    def get_definition(language):
        suite = write_manifest(f"{language}.csv", {"mixture": make_noise(0.2), "text": "word", "language": language})
        [run] = bench.run("mixture", suite=suite, judges=panel, metrics=["wer-text"]).runs
        return run.metrics["wer-text"].definition

    german, turkish = get_definition("de"), get_definition("tr")
    monkeypatch.setattr(TextWer, "language_versions", {})
    assert german == get_definition("de") == get_definition("tr") != turkish
