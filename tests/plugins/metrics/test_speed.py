import re
from types import SimpleNamespace

from helpers import make_noise
from tse_bench.contracts.notes import format_notes
from tse_bench_plugins.metrics.speed import RealTimeFactor


def test_rtf_is_weighted_by_duration_and_names_the_device():
    measurement = RealTimeFactor().measure(
        SimpleNamespace(mixture=make_noise(2), processing_seconds=0.5, hardware="An H100")
    )
    assert (measurement.value, measurement.weight) == (0.25, 2)
    assert "An H100" in measurement.warning


def test_rtf_is_undefined_for_external_outputs():
    assert RealTimeFactor().measure(SimpleNamespace(processing_seconds=None)) is None


def test_rtf_does_not_rank(bench):
    board = bench.run("mixture", limit=2, metrics=["rtf"])
    [row] = board.rows
    assert re.search(r"timed on \w", " ".join(format_notes(map(str, board.notes))))
    assert row.rank is None
    assert 0 <= row.metrics["rtf"].mean < 1


def test_rescored_rtf_keeps_the_device_note(bench):
    bench.run("mixture", limit=1, metrics=["si-sdr"])
    [board] = bench.rescore(metrics=["rtf"])
    assert re.search(r"timed on \w", " ".join(format_notes(map(str, board.notes))))
