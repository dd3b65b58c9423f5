"""The charts of a board on the front page. Predicted quality is drawn only together with the word error rate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tse_bench import Board, Figure

from .boards import SiteBoard
from .media import Media

CHART_WIDTH_INCHES = 4.0
# Of each tuple, the first metric that the board has is drawn.
_WER_METRICS = ("wer-capped", "wer", "wer-text")
_QUALITY_METRICS = ("utmos", "dnsmos-p808", "distill-mos")
_CONFUSION_METRICS = ("a-sw", "wrong-speaker")
_SIGNAL_METRICS = ("si-sdri", "si-sdr")


class PlotImage(NamedTuple):
    url: str
    caption: str


def add_charts(board: SiteBoard, media: Media) -> list[PlotImage]:
    """Store the charts of `board` in `media`, and return them with their captions."""
    from ..plotting import draw_charts  # imports matplotlib, which a listening page does not need
    from ..plotting.boards import MAX_SERIES, build_scatter_chart, build_tag_chart

    all_names = [row.label for row in board.rows if row.complete]
    names = all_names[:MAX_SERIES]
    suffix = f" Only the best {MAX_SERIES} systems are drawn." if len(names) < len(all_names) else ""
    figures = []

    wer, quality = (_find_metric(metrics, board.metrics) for metrics in (_WER_METRICS, _QUALITY_METRICS))
    if wer and quality:
        rows = [row for row in board.rows if row.label in names]
        caption = "Word errors against predicted quality, with 95% intervals. The top left is best."
        figures.append(([build_scatter_chart(replace(board.board, rows=rows), wer, quality)], caption))

    snr_board = replace(board.board, rows=[row for row in board.slices.get("snr", []) if row.label in names])
    for metrics, figure_board in _select_snr_figures(snr_board, board.main_metrics):
        charts = [build_tag_chart(figure_board, "snr", metric) for metric in metrics]
        charts = [replace(chart, y=replace(chart.y, is_log=chart.y.is_rate)) for chart in charts]
        labels = " and ".join(board.board.metrics[metric].label for metric in metrics)
        axis_text = ", on a log axis" if charts[0].y.is_log else ""
        caption = f"{labels} as the noise falls, with 95% intervals{axis_text}. Marks of one SNR are side by side."
        figures.append((charts, caption))

    images = []
    for charts, caption in figures:
        if all(any(chart.series.values()) for chart in charts):
            figure = draw_charts(charts, width=CHART_WIDTH_INCHES, names=names)
            images.append(PlotImage(media.add_plot(figure), caption + suffix))
    return images


def _select_snr_figures(board: Board, available: Sequence[str]) -> Iterator[tuple[list[str], Board]]:
    """Yield the metrics of each figure against SNR, with the rows of `board` that it may show."""
    if confusion := _find_metric(_CONFUSION_METRICS, available):
        yield [confusion], board
    wer, quality = _find_metric(_WER_METRICS, available), _find_metric(_QUALITY_METRICS, available)
    if wer and quality:
        rows = [row for row in board.rows if row.metrics.get(wer, Figure()).mean is not None]
        yield [quality, wer], replace(board, rows=rows)
    elif signal := _find_metric(_SIGNAL_METRICS, available):
        yield [signal], board


def _find_metric(candidates: Sequence[str], available: Sequence[str]) -> str | None:
    return next((name for name in candidates if name in available), None)
