"""The fingerprint that identifies a suite in the database."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..utils.digests import compute_digest

IDENTIFYING_COLUMNS = (
    "trial, group_id, text, mixture, enrollment, target, interferer, other_interferers, target_absent, language, cues"
)


def compute_suite_fingerprint(trials: Iterable[Sequence[Any]]) -> str:
    """Return a hash of each trial's `IDENTIFYING_COLUMNS`, independent of the order of `trials`."""
    return compute_digest(sorted(map(_drop_unset_columns, trials), key=lambda trial: trial[0] or ""))


def _drop_unset_columns(trial: Sequence[Any]) -> Sequence[Any]:
    """Columns of later schemas count only where they are set, so that older suites keep their fingerprints."""
    if trial[10]:
        return trial
    return trial[:10] if any(trial[7:]) else trial[:7]
