"""Which run counts. Every command uses these rules, which docs/results.md states for users.

1. A row is a system's name with its model set and options (`StoredRun.variant`). On each board, the row's latest run
   counts, complete or not. A name without options stands for the row that was run last.
2. A run is outdated once its row has been run in a changed form on any suite, or on an edited list of its suite.
3. A run has the values that it or a rescore of it measured, plus those that depend on the audio alone and were
   measured on identical outputs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._database.connection import build_rows_query, encode_json_parameter
from .._database.runs import StoredMetric, StoredRun
from ..errors import InputError, format_list
from .run_views import RunView
from .trials import find_covering_suites

# For each run and suite: the number of the suite's trials that have an output, and a hash of those outputs.
_OUTPUT_SUMMARY_QUERY = f"""
    SELECT run, suite, count(*), bit_xor(hash(concat(trial, audio)))
    FROM ({build_rows_query(run="VARCHAR", suite="VARCHAR")}) JOIN outputs USING (run) JOIN trials USING (suite, trial)
    WHERE failure IS NULL GROUP BY ALL
"""
# An `_Overlap` for each pair of runs that have trial ids in common.
_OVERLAP_QUERY = f"""
    WITH pairs AS ({build_rows_query(earlier="VARCHAR", later="VARCHAR")}),
    done AS (
        SELECT run, trial, hash(row(mixture, enrollment, cues)) AS input, hash(audio) AS output
        FROM outputs JOIN runs USING (run) JOIN trials USING (suite, trial)
        WHERE run IN (SELECT unnest([earlier, later]) FROM pairs)
    )
    SELECT earlier, later,
        count_if(a.input = b.input AND a.output = b.output), count_if(a.input = b.input AND a.output != b.output)
    FROM pairs JOIN done AS a ON a.run = earlier JOIN done AS b ON b.run = later AND b.trial = a.trial
    GROUP BY ALL
"""


class _OutputSummary(NamedTuple):
    trial_count: int = 0
    digest: int | None = None


class _Overlap(NamedTuple):
    """Counts of the trials with equal id and input in two runs, by whether the outputs are equal too."""

    equal_count: int
    different_count: int


def select_run_views(
    connection: Any,
    stored_runs: Sequence[StoredRun],
    runs: Sequence[StoredRun],
    subset_views: Sequence[RunView] = (),
    *,
    prefer_complete: bool = False,
    run_id: str | None = None,
) -> list[RunView]:
    """Return one view for each row of each board among `runs` and `subset_views`.

    `stored_runs` are all runs of the workspace, since a run that a filter excludes can still outdate another. With
    `prefer_complete`, a row whose latest run is incomplete gets its last complete run, marked as outdated. With
    `run_id`, only the views of the runs whose id starts with it are returned, whether they count or not.
    """
    rows = defaultdict(list)
    for view in sorted([*map(RunView.from_run, runs), *subset_views], key=lambda view: view.sort_key):
        rows[view.board, view.variant].append(view)
    summaries = _summarize_outputs(
        connection, [view for row in rows.values() for view in row if len(row) > 1 or view.source_suite_title]
    )
    for row in rows.values():  # a larger run stands on a smaller board only if it has an output for every trial
        row[:] = [
            view
            for view in row
            if not view.source_suite_title or summaries[view.run, view.suite].trial_count == view.expected
        ]

    history = _RunHistory(stored_runs)
    reasons = history.find_changes(connection, {view.run for row in rows.values() for view in row})
    selected_views = []
    for key in dict.fromkeys((run.board, run.variant) for run in (*runs, *subset_views)):
        row = rows[key]
        if not (candidates := [view for view in row if run_id is None or view.has_id(run_id)]):
            continue
        view = _select_latest_view(candidates, reasons)
        reason = reasons.get(view.run)
        if prefer_complete and not view.complete and (complete_views := [other for other in row if other.complete]):
            reason = f"its newer run {view.run} is incomplete ({view.status})"
            view = _select_latest_view(complete_views, reasons)
        metrics = _collect_metrics(view, row, summaries)
        selected_views.append(
            replace(view, metrics=metrics, outdated_reason=reason, successors=history.find_successors(view))
        )
    return selected_views


def create_subset_views(connection: Any, boards: Sequence[StoredRun], runs: Sequence[StoredRun]) -> list[RunView]:
    """Return a view of each of `runs` on each smaller board that it covers. `boards` has one run for each board."""
    if len({run.suite for run in (*boards, *runs)}) < 2:
        return []
    covering_suites = find_covering_suites(connection)
    return [
        RunView.from_subset(run, board)
        for board in boards
        for run in runs
        if run.finished and not run.shard and run.panel == board.panel and (board.suite, run.suite) in covering_suites
    ]


def _select_latest_view(row: Sequence[RunView], reasons: dict[str, str]) -> RunView:
    """Rule 1. A later run on more trials does not displace the board's own complete run, unless it outdates it."""
    direct_views = [view for view in row if not view.source_suite_title]
    if direct_views and direct_views[-1].complete and direct_views[-1].run not in reasons:
        return direct_views[-1]
    return row[-1]


def _summarize_outputs(connection: Any, views: Sequence[RunView]) -> dict[tuple[str, str], _OutputSummary]:
    summaries: dict[tuple[str, str], _OutputSummary] = defaultdict(_OutputSummary)
    if keys := [(view.run, view.suite) for view in views]:
        for run, suite, *summary in connection.execute(_OUTPUT_SUMMARY_QUERY, [encode_json_parameter(keys)]).fetchall():
            summaries[run, suite] = _OutputSummary(*summary)
    return summaries


def _collect_metrics(
    view: RunView, row: Sequence[RunView], summaries: dict[tuple[str, str], _OutputSummary]
) -> dict[str, StoredMetric]:
    """Rule 3. The latest measurement wins and the longest list gives the order; the board's own runs come first."""
    if not view.complete:
        return view.metrics
    sources = [
        other
        for other in row
        if other.complete
        and summaries[other.run, other.suite] == summaries[view.run, view.suite]
        and (other.resynthesised, other.oracle) == (view.resynthesised, view.oracle)
    ]
    metrics = {
        name: metric
        for source in sorted(sources, key=lambda source: (not source.source_suite_title, source.started))
        for name, metric in source.metrics.items()
        if source.made == view.made or not metric.is_run_specific  # a rescore keeps its source's `made`
    }
    sources.sort(key=lambda source: (bool(source.source_suite_title), -len(source.metrics)))
    return {name: metrics[name] for source in sources for name in source.metrics if name in metrics}


class _RunHistory:
    """The latest run of each row on each board, by system name."""

    def __init__(self, stored_runs: Sequence[StoredRun]) -> None:
        self._runs = sorted(stored_runs, key=lambda run: run.sort_key)
        self._latest_runs: dict[str, list[StoredRun]] = defaultdict(list)
        for run in {(run.board, run.variant): run for run in self._runs}.values():
            self._latest_runs[run.system].append(run)

    def find_successors(self, run: StoredRun) -> tuple[StoredRun, ...]:
        """Rule 1: the runs of this name with other options that were made after every run of the row, oldest first."""
        latest_runs = sorted(self._latest_runs[run.system], key=lambda other: other.sort_key)
        latest_created_at = max(other.made for other in latest_runs if other.variant == run.variant)
        return tuple(
            other
            for other in latest_runs
            if other.made > latest_created_at and (other.models == run.models or None in (other.models, run.models))
        )

    def find_changes(self, connection: Any, run_ids: set[str]) -> dict[str, str]:
        """Rule 2: return, by id, why each outdated run among `run_ids` is outdated."""
        pairs = [
            (run, later)
            for run in self._runs
            if run.run in run_ids
            for later in self._latest_runs[run.system]
            if later.variant == run.variant and later.made > run.made
        ]
        id_pairs = [(run.run, later.run) for run, later in pairs if later.board != run.board]
        rows = connection.execute(_OVERLAP_QUERY, [encode_json_parameter(id_pairs)]).fetchall() if id_pairs else []
        overlaps = {(run_id, later_id): _Overlap(*counts) for run_id, later_id, *counts in rows}
        return {
            run.run: f"{change} (run {later.run})"
            for run, later in pairs
            if (change := _describe_change(run, later, overlaps.get((run.run, later.run))))
        }


def _describe_change(run: StoredRun, later: StoredRun, overlap: _Overlap | None) -> str | None:
    """`overlap` is None if the two runs have no trial id in common."""
    if later.board == run.board:
        return "it has been run again since"
    if overlap and (later.suite_title, later.panel_name) == (run.suite_title, run.panel_name):
        return "it has been run since with other content in the suite or the panel"
    if later.failed and later.failed == later.done:
        return f"it has failed every trial of {later.suite_title} since"
    if overlap == (run.expected, 0):  # every output was reproduced, so no edit matters
        return None
    if (overlap and overlap.different_count) or _has_different_code(run, later):
        return f"it has been run in a changed form since, on {later.suite_title}"
    return None


def _has_different_code(run: StoredRun, later: StoredRun) -> bool:
    """Whether a part's fingerprint differs, or the hash of a source file that both runs record."""
    fingerprints = [
        {name: part["fingerprint"] for name, part in compared_run.parts.items()} for compared_run in (run, later)
    ]
    sources, later_sources = (compared_run.provenance.get("sources", {}) for compared_run in (run, later))
    has_edited_source = any(later_sources.get(path, digest) != digest for path, digest in sources.items())
    return has_edited_source or (all(fingerprints) and fingerprints[0] != fingerprints[1])


class OutdatedRun(NamedTuple):
    """A run that its name no longer stands for. `str` gives the reason and how to select the run explicitly."""

    run: RunView
    reason: str

    def __str__(self) -> str:
        name, run = self.run.system, self.run
        return f"{name} on {run.suite_title}: {self.reason}. For the older run, write {run.run} in place of {name}."


@dataclass(frozen=True)
class Resolution:
    """The runs that some names stand for, and the runs of those names that do not count."""

    runs: list[RunView]
    outdated_runs: list[OutdatedRun]

    @property
    def all_runs(self) -> list[RunView]:
        return [*self.runs, *(outdated.run for outdated in self.outdated_runs)]

    def require_runs(self) -> None:
        """Raise `InputError` if there are only outdated runs."""
        if self.outdated_runs and not self.runs:
            heading = "These results are out of date. Run the system again, or name the run:"
            raise InputError(format_list(heading, [str(outdated) for outdated in self.outdated_runs]))


def resolve_name(name: str | None, views: Iterable[RunView]) -> Resolution:
    """Return which of `views` a system's `name` or a row's label stands for. None stands for every row."""
    resolution = Resolution([], [])
    for view in views:
        if name not in (None, view.system, view.label):
            continue
        is_row_named = name is None or name.startswith(f"{view.system} [")
        reason = view.outdated_reason if is_row_named else view.explain_replacement()
        if reason:
            resolution.outdated_runs.append(OutdatedRun(view, reason))
        else:
            resolution.runs.append(view)
    return resolution
