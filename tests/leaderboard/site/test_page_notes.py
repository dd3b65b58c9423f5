"""Each page shows the notes that concern its figures, and no others."""

from pathlib import Path

import pytest

from helpers import NOISY_EXPORT
from tse_bench_leaderboard.site import write_site

pytestmark = pytest.mark.slow

LOOP_NOTE = "the transcript loops, which inflates WER"
NOT_APPLICABLE_NOTE = "n/a: waveform metrics"


def read_page(site, name):
    return (site / f"{name}.html").read_text("utf-8")


def test_not_applicable_note_is_only_on_pages_with_such_cells(noisy_site):
    names = "index", "trials", "listen", "system-cdcs-5", "system-qwen-ud"
    assert [name for name in names if NOT_APPLICABLE_NOTE in read_page(noisy_site, name)] == ["index", "trials"]


def test_loop_note_is_only_on_pages_with_uncapped_wer(bench):
    bench.import_runs(NOISY_EXPORT)
    site = write_site(bench, Path("site"), systems=["bsrnn-tse"], where={"snr": "-5"}).parent
    names = "index", "audit", "listen", "system-bsrnn-tse"
    assert [name for name in names if LOOP_NOTE in read_page(site, name)] == ["index", "audit"]
