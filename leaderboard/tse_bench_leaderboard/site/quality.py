"""The rule for predicted quality: a generative system's value has its WER in the same cell, or is not shown.

Such a system can sound clean while most of its words are wrong. A WER column would not do, since a column can be
filtered out or scrolled away.
"""

import math

from tse_bench.contracts.tables import Cell, Number
from tse_bench.results import StoredMetric, StoredRun

from .tables import CaptionedNumber, format_with_unit

WER_METRICS = ("wer-capped", "wer", "wer-text", "wer-english", "wer-pooled")  # in order of preference
WITHHELD = "needs WER"


def needs_wer(run: StoredRun, metric: StoredMetric) -> bool:
    """Whether the rule applies to the values of `metric` in `run`."""
    return run.resynthesised and metric.display.predicted_quality


def get_wer_metric(run: StoredRun) -> StoredMetric | None:
    """Return the metric whose values accompany the predicted quality of `run`, if it has one."""
    return next((run.metrics[name] for name in WER_METRICS if name in run.metrics), None)


def describe_wer(metric: StoredMetric | None, value: float | None) -> str | None:
    """Return a caption such as "WER 74.1%", or None if `value` is None or NaN."""
    if metric is None or value is None or math.isnan(value):
        return None
    return f"{metric.label} {format_with_unit(value, metric)}"


def attach_wer(cell: Cell, caption: str | None) -> Cell:
    """Return the predicted quality `cell` with its WER `caption`, or `WITHHELD` without one."""
    if not isinstance(cell, Number):
        return cell
    return CaptionedNumber(**vars(cell), caption=caption) if caption else WITHHELD
