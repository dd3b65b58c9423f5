"""The normaliser behind `wer-text`."""

# ruff: noqa: RUF001

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tse_bench_plugins.metrics.text.transcripts import count_errors, tokenise_paper, tokenise_whisper


def test_english_uses_paper_normalisation():
    assert tokenise_paper("  I'm well-off,\tMr. 42! ", "en") == ["im", "welloff", "mr", "42"]


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis"),
    [
        ("en", "A SELF APPROVING SMILE", "A self-approving smile."),
        ("en", "yes—no – maybe", "Yes, no, maybe."),
        ("en", "[noise] WELL <COMMA> WHY NOT <QUESTIONMARK>", "Well, why not?"),
        ("en", "IN NINETEEN NINETY FIVE IT COST TWENTY ONE DOLLARS", "In 1995 it cost $21."),
        ("en", "“I’m here”", "I'm here."),
        ("en", "\ufeffunder\u00adstood", "Understood..."),
        ("de", "Die E-Mail [Geräusch] kam spa\u0308t", "die E Mail kam spät."),
        ("ar", "ذَهَبَ الوَلَدُ إلى المَدْرَسَةِ", "ذهب الولد إلى المدرسة"),
        ("ar", "أحمد جمـــيل هٰذا", "احمد جميل هذا"),
        ("fa", "کِتابِ مَن", "کتاب من"),
        ("ur", "اُردُو", "اردو"),
        ("he", "שָׁלוֹם", "שלום"),
        ("tr", "İki ışık yandı Işık söndü", "iki ışık yandı, ışık söndü."),
        ("tr", "I\u0307STANBUL", "istanbul"),
        ("az", "İŞIQ", "işıq"),
        ("zh", "你好 世界", "你好\uff0c世界。"),
    ],
)
def test_correct_transcript_has_no_errors(language, reference, hypothesis):
    assert count_errors(reference, hypothesis, language, tokenise_whisper).percent == 0


def test_distinctive_marks_are_preserved():
    assert tokenise_whisper("schön, schon", "de") == ["schön", "schon"]
    assert tokenise_whisper("किताब पढ़ो।", "hi") == ["किताब", "पढ़ो"]
    assert tokenise_whisper("SIR SİR", "tr") == ["sır", "sir"]
    assert tokenise_whisper("Ich", "de") == ["ich"]
    assert tokenise_whisper("سُو\u0654ال", "ar") == ["سؤال"]
    assert tokenise_whisper("ดี มาก", "th") == list("ดีมาก")


@given(st.text(max_size=40), st.sampled_from(["en", "de", "zh"]))
def test_identical_texts_have_no_errors(text, language):
    errors = count_errors(text, text, language, tokenise_whisper)
    assert errors is None or errors.percent == 0


def test_counting_errors_and_si_sdr_import_neither_torch_nor_scipy():
    script = """
import sys, numpy
from tse_bench_plugins.metrics import alignment, si_sdr
from tse_bench_plugins.metrics.text import transcripts
transcripts.count_errors("twenty one", "21", "en", transcripts.tokenise_whisper)
alignment.check_alignment(*numpy.random.rand(2, 8000).astype("float32"), 16000, -30)
print({"torch", "scipy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
