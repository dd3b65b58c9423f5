"""The front page's charts never show a system's predicted quality without its word error rate."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from tse_bench_leaderboard.site.boards import SiteBoard
from tse_bench_leaderboard.site.charts import add_charts
from tse_bench_leaderboard.site.media import Media


@pytest.mark.slow
def test_quality_is_drawn_only_with_wer(bench, scripted):
    scripted("without-wer", "qwen-ud", metrics=["dnsmos-p808"])
    [board] = bench.leaderboard(judges="scripted")
    images = add_charts(SiteBoard(bench.results, board, {}), Media(Path("site")))
    texts_by_image = [set(ElementTree.parse(Path("site", image.url)).getroot().itertext()) for image in images]
    quality_images = [texts for texts in texts_by_image if "P.808 ↑" in texts]
    assert len(quality_images) == 2  # against WER, and against SNR
    for texts in quality_images:
        assert {"Capped WER (%) ↓", "qwen-ud"} <= texts and "without-wer" not in texts
