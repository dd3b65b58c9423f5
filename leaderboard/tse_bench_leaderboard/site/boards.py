"""A board with the trials, values and slices that the site's pages share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlencode

import numpy as np
from numpy.typing import NDArray

from tse_bench import RATE, Board, Figure
from tse_bench.contracts.notes import Note, select_notes
from tse_bench.contracts.tables import Cell
from tse_bench.reports.aggregation import estimate_mean
from tse_bench.reports.boards import Row
from tse_bench.reports.note_collection import describe_board_runs
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.results.trials import TrialIndex, get_tag_sort_key, parse_tag_number
from tse_bench.statistics import Floats, Mask

from .. import diagnosis
from ..analysis.protocols import Protocol, find_protocol
from ..analysis.rank_groups import compute_rank_groups
from ..formats.main_metrics import select_main_metrics
from .media import slugify
from .quality import attach_wer, describe_wer, get_wer_metric, needs_wer
from .tables import format_cell, format_signed
from .tags import is_descriptive_tag

MAX_TAG_VALUES = 12  # tags with more distinct values are not used for slicing
# Descriptions by value of the tag `condition`. Other values, such as `babble`, are shown unchanged.
_NOISES = {"clean": "no noise", "noisy": "noise"}
_LIBRIMIX_NOISES = {"noisy": "WHAM! noise", "controlled": "WHAM! noise"}


@dataclass
class SiteBoard:
    """A board of the site. `where` holds the tags that the site's trials were filtered by."""

    results: Results
    board: Board
    where: Mapping[str, str]
    has_title_conflict: bool = False
    """Another board has the same suite and another panel, so the title includes the panel's name."""
    larger_boards: list[SiteBoard] = field(default_factory=list)
    """The boards of the same protocol and panel that have more trials but fewer systems, the largest first."""

    @property
    def all_sizes(self) -> list[SiteBoard]:
        """`larger_boards`, then this board."""
        return [*self.larger_boards, self]

    @cached_property
    def protocol(self) -> Protocol | None:
        return find_protocol(self.results, self.board)

    @cached_property
    def run(self) -> RunView:
        """The run that describes the suite and the panel."""
        return self.board.first_run

    @property
    def id(self) -> str:
        return f"{slugify(self.run.suite_name)}-{self.run.suite[:6]}-{self.run.panel[:6]}".lstrip("-")

    @property
    def title(self) -> str:
        """The name of the exact trials, with their options."""
        return self._qualify_name(self.run.suite_title)

    @property
    def heading(self) -> str:
        """The protocol in words, or `title` for a suite that has none."""
        return self._qualify_name(self.protocol.title) if self.protocol else self.title

    @cached_property
    def rates(self) -> str:
        """The sample rates of the suite's audio, such as "16 kHz"."""
        rows = self.results.query(
            "SELECT DISTINCT coalesce(rate, ?) AS rate FROM trials WHERE suite = ? ORDER BY 1", [RATE, self.run.suite]
        )
        return " and ".join(f"{row['rate'] / 1000:g}" for row in rows) + " kHz"

    @property
    def is_diagnosis(self) -> bool:
        """Whether the suite is `diagnose`, which is not ranked: its mean over all conditions is meaningless."""
        return self.run.suite_name == diagnosis.SUITE

    @cached_property
    def rows(self) -> list[Row]:
        """Each system's row for all the trials that are shown, best first."""
        return [row for row in self.board.rows if row.slice == self.board.rows[0].slice]

    @cached_property
    def runs(self) -> list[RunView]:
        """The runs of `rows`, in the same order."""
        by_id = {run.run: run for run in self.board.runs}
        return [by_id[row.run] for row in self.rows]

    @cached_property
    def groups(self) -> dict[str, int]:
        """The rank group of each ranked run, by its id. Group 1 is the best."""
        return compute_rank_groups(self.results, self.board)

    @property
    def leaders(self) -> list[Row]:
        """The rows that the paired test cannot tell from the first, which they include."""
        return [row for row in self.rows if self.groups.get(row.run) == 1]

    @cached_property
    def trials(self) -> TrialIndex:
        """All trials of the suite, of which `mask` selects those that are shown."""
        return self.results.read_trials(self.run.suite, self.board.runs)

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self.trials.build_mask(self.where)

    @cached_property
    def ids(self) -> list[str]:
        """The ids of the trials that are shown."""
        return [self.trials.ids[index] for index in np.flatnonzero(self.mask)]

    @cached_property
    def values(self) -> dict[str, dict[str, tuple[Floats, Floats]]]:
        """By run and metric, the value and the weight of every trial. It has all stored metrics, shown or not."""
        return dict(zip((run.run for run in self.runs), self.results.read_values_by_run(self.runs), strict=True))

    @cached_property
    def main_metrics(self) -> list[str]:
        """The ranking metric, then the others that are visible by default: all, if the user named them."""
        metrics = {name: metric for name, metric in self.board.metrics.items() if not metric.cost}
        names = (
            metrics if self.board.named_metrics else select_main_metrics(metric.column for metric in metrics.values())
        )
        return list(dict.fromkeys(filter(None, [self.board.ranked_by, *names])))

    @property
    def metrics(self) -> list[str]:
        """All metrics of the board, the main ones first, without `costs`."""
        return [name for name in dict.fromkeys([*self.main_metrics, *self.board.metrics]) if name not in self.costs]

    @property
    def costs(self) -> list[str]:
        """The board's columns that describe a system, such as its size, and have no value for each trial."""
        return [name for name, metric in self.board.metrics.items() if metric.cost]

    @cached_property
    def slices(self) -> dict[str, list[Row]]:
        """By tag, a row of main metrics for each of its values and each complete system."""
        slices = {}
        for tag, column in self.trials.tags.items():
            tag_values = sorted(set(column[self.mask]) - {""}, key=get_tag_sort_key)
            if is_descriptive_tag(tag) and 1 < len(tag_values) <= min(MAX_TAG_VALUES, len(self.ids) // 2):
                slices[tag] = [row for tag_value in tag_values for row in self._build_slice_rows(tag, tag_value)]
        return slices

    @cached_property
    def noise(self) -> str | None:
        """A description of the trials' noise from the tags `condition` and `snr`, or None without them."""
        conditions, levels = (
            set(self.trials.tags[tag][self.mask]) - {""} if tag in self.trials.tags else set()
            for tag in ("condition", "snr")
        )
        names = _NOISES | (_LIBRIMIX_NOISES if self.run.suite_name.startswith("libri") else {})
        if "own noise" in self.run.suite_title:
            names = names | {"controlled": "noise other than WHAM!"}
        sorted_conditions = sorted(conditions, key=lambda name: (name != "clean", name))
        kinds = ", or ".join(dict.fromkeys(names.get(name, name) for name in sorted_conditions))
        if numbers := sorted({number for level in levels if (number := parse_tag_number(level)) is not None}):
            snr_range = " to ".join(dict.fromkeys(format_signed(f"{number:g}") for number in (numbers[0], numbers[-1])))
            return f"{kinds or 'noise'} at {snr_range} dB SNR"
        return kinds or None

    def get_run(self, run_id: str) -> RunView:
        return next(run for run in self.runs if run.run == run_id)

    def find_largest_result(self, run: RunView) -> tuple[SiteBoard, Row]:
        """Return the largest board on which the system of `run` is current and complete, or else this one."""
        for board in self.larger_boards:
            for row, other in zip(board.rows, board.runs, strict=True):
                if other.variant == run.variant and row.complete and not row.outdated:
                    return board, row
        return self, next(row for row in self.rows if row.run == run.run)

    def build_cell(self, row: Row, name: str, *, best: bool = False) -> Cell:
        """Return the estimate of the metric `name` in `row`. Pages get every mean of a board from here."""
        if name not in row.metrics:
            return None
        cell = row.metrics[name].to_cell(self.board.metrics[name].digits, best=best)
        return self.caption_cell(cell, row.run, name, self.trials.build_mask(row.slice) & self.mask)

    def format_mean(self, row: Row, name: str) -> str:
        """Return `build_cell(row, name)` for use in a sentence."""
        return format_cell(self.build_cell(row, name), self.board.metrics[name])

    def caption_cell(self, cell: Cell, run_id: str, name: str, mask: Mask) -> Cell:
        """Apply the rule for predicted quality to a `cell` of the metric `name` on the trials in `mask`."""
        run = self.get_run(run_id)
        if name not in run.metrics or not needs_wer(run, run.metrics[name]):
            return cell
        wer = Figure()
        if wer_metric := get_wer_metric(run):
            wer = estimate_mean(self.values[run_id][wer_metric.metric], self.trials.groups, mask, wer_metric.scale)
        return attach_wer(cell, describe_wer(wer_metric, wer.mean))

    def select_run_notes(self, runs: Sequence[RunView], metrics: Sequence[str]) -> list[Note | str]:
        """Return the notes for a page that shows only `runs` and `metrics`, and omits values that are n/a."""
        labels = {run.label for run in runs}
        notes = [note for note in self.board.notes if note.system is None or note.system in labels]
        notes = [note for note in notes if note.kind not in ("not-applicable", "subset", "variants")]
        return select_notes([*notes, *describe_board_runs(runs, self.trials)], metrics)

    def build_trials_url(self, **state: str) -> str:
        """Return the URL of this board's trial table. `state` selects a `trial`, `system` or `metric`."""
        return f"trials.html#{urlencode({'board': self.id, **state})}"

    def _qualify_name(self, name: str) -> str:
        parts = [name, *(f"only {tag} = {value}" for tag, value in self.where.items())]
        if self.has_title_conflict:
            parts.append(f"{self.run.panel_name} judges")
        return ", ".join(parts)

    def _build_slice_rows(self, tag: str, tag_value: str) -> list[Row]:
        slice_mask = self.mask & (self.trials.tags[tag] == tag_value)
        rows = []
        for row in self.rows:
            if not row.complete:
                continue
            estimates = {
                name: estimate_mean(
                    self.values[row.run][name], self.trials.groups, slice_mask, self.board.metrics[name].scale
                )
                for name in self.main_metrics
                if name in row.metrics
            }
            rows.append(replace(row, slice={tag: tag_value}, trials=int(slice_mask.sum()), metrics=estimates))
        return rows
