"""Progress on standard error: a bar on a terminal, periodic lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_LOG_INTERVAL_SECONDS = 15


class Progress:
    """Reports the progress of one task at a time. It can be disabled, and then prints nothing."""

    def __init__(self, *, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self._bar: rich.progress.Progress | None = None
        self._label = self._unit = ""
        self._completed = self._total = 0
        self._last_log_time = 0.0

    @contextmanager
    def track_task(self, label: str, total: int, unit: str) -> Iterator[None]:
        """Show the task `label` while the `with` block runs. It has `total` steps, in a `unit` such as "trials"."""
        self._label, self._unit, self._completed, self._total = label, unit, 0, total
        self._last_log_time = time.monotonic()
        if not (self.is_enabled and sys.stderr.isatty()):
            yield
            return
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[stage]}", style="dim", markup=False),
        )
        display = console.Console(stderr=True)
        with progress.Progress(*columns, console=display, transient=True, speed_estimate_period=600) as self._bar:
            self._bar.add_task(label, total=total, stage="")
            try:
                yield
            finally:
                self._bar = None

    def advance(self, count: int) -> None:
        """Record that `count` more steps of the task are completed."""
        self._completed += count
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], count)
        elif time.monotonic() - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            self.print_message(f"{self._label}: {self._completed:,} of {self._total:,} {self._unit}")

    def set_stage(self, text: str) -> None:
        """Show `text`, the name of the current stage, beside the bar."""
        if self._bar:
            self._bar.update(self._bar.task_ids[0], stage=text)

    def print_message(self, text: str) -> None:
        """Print `text` as a separate line."""
        if self.is_enabled:
            print(text, file=sys.stderr, flush=True)
