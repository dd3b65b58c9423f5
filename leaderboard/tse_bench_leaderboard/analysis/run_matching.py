"""Matching the runs of several systems by equal judges and common trials."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tse_bench import InputError
from tse_bench.errors import ResultNotFoundError, format_count
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.run_selection import Resolution
from tse_bench.results.run_views import RunView
from tse_bench.results.trials import TrialIndex

from .trial_mismatch import describe_mismatch

log = logging.getLogger("tse_bench")


@dataclass(frozen=True)
class MatchedRuns:
    """One run for each of some systems, and the trials that all of those runs have."""

    runs: list[RunView]
    trials: TrialIndex

    @property
    def smallest_run(self) -> RunView:
        """The run with the fewest trials, whose suite gives the title."""
        return min(self.runs, key=lambda run: run.expected)

    @property
    def larger_runs(self) -> list[RunView]:
        """The runs that have more trials than are used."""
        return [run for run in self.runs if run.source_suite_title or run.expected > len(self.trials.ids)]

    @property
    def notes(self) -> list[str]:
        """A note that lists `larger_runs`, if there are any."""
        trial_count, labels = (
            format_count(len(self.trials.ids), "trial"),
            ", ".join(run.label for run in self.larger_runs),
        )
        return (
            [f"Only the {trial_count} that all systems have in common are used; {labels} ran on more."]
            if labels
            else []
        )


class RunMatcher:
    """Matches the runs in `results` that names stand for. `metrics` and `filters` are as for `select_board_runs`."""

    def __init__(self, results: Results, metrics: Sequence[str] = (), **filters: Any) -> None:
        self.results, self.metrics, self._filters = results, metrics, filters
        self.board_runs = results.select_board_runs(metrics=metrics, **filters)
        self._common_trials: dict[frozenset[str], TrialIndex | None] = {}

    def resolve_names(self, names: Sequence[str] = ()) -> Resolution:
        """Return the runs that `names` stand for; see `Results.resolve_names`."""
        return self.results.resolve_names(names, self.board_runs, metrics=self.metrics, **self._filters)

    def has_runs(self, name: str) -> bool:
        """Whether `name` stands for any run, even an outdated one."""
        try:
            self.resolve_names([name])
        except ResultNotFoundError:
            return False
        return True

    def match_runs(self, names: Sequence[str]) -> list[MatchedRuns]:
        """Return the runs of `names` for each board on which one was run and the others have some of its trials.

        If an outdated run would have added trials, a warning gives its id.
        """
        resolutions = {name: self.resolve_names([name]) for name in names}
        candidates = {name: resolution.runs for name, resolution in resolutions.items()}
        omitted_runs = [
            outdated
            for name, resolution in resolutions.items()
            for outdated in resolution.outdated_runs
            if self._would_add_trials(outdated.run, name, resolutions)
        ]
        anchors = {run.board: run for runs in candidates.values() for run in runs if not run.source_suite_title}
        matches: dict[object, MatchedRuns] = {}
        for anchor in anchors.values():
            runs = self._find_nearest_runs(anchor, candidates)
            if runs and (trials := self.find_common_trials(list(runs.values()))):
                match = MatchedRuns([runs[name] for name in names], trials)
                key = anchor.panel, trials.suite, trials.positions.tobytes()
                matches[key] = max(matches.get(key, match), match, key=self._score_match)
        if not matches:
            Resolution([], omitted_runs).require_runs()
            lines = ["These systems have no trials in common under the same judges. They were run on:"]
            for name, resolution in resolutions.items():
                boards = (f"{run.suite_title} with {run.panel_name} judges" for run in resolution.all_runs)
                lines.append(f"{name}: {', '.join(dict.fromkeys(boards))}")
            latest_runs = [
                max(resolution.all_runs, key=lambda run: run.sort_key) for resolution in resolutions.values()
            ]
            raise InputError("\n  ".join([*lines, describe_mismatch(self.results, latest_runs)]))
        for outdated in omitted_runs:
            log.warning(f"Left out an outdated run of {outdated}")
        return list(matches.values())

    def find_common_trials(self, runs: Sequence[StoredRun]) -> TrialIndex | None:
        """Return the trials that all `runs` have, or None if there are none."""
        if (key := frozenset(f"{run.run} {run.suite}" for run in runs)) not in self._common_trials:
            try:
                self._common_trials[key] = self.results.read_common_trials(runs)
            except InputError:
                self._common_trials[key] = None
        return self._common_trials[key]

    def _count_common_trials(self, first: StoredRun, second: StoredRun) -> int:
        if first.panel != second.panel:
            return 0
        if first.suite == second.suite:
            return first.expected
        trials = self.find_common_trials([first, second])
        return len(trials.ids) if trials else 0

    def _would_add_trials(self, outdated: RunView, name: str, resolutions: Mapping[str, Resolution]) -> bool:
        """Whether every system has trials of the `outdated` run, and no current run of `name` has them all."""
        is_covered = any(
            run.complete and self._count_common_trials(outdated, run) == outdated.expected
            for run in resolutions[name].runs
        )
        return not is_covered and all(
            any(self._count_common_trials(outdated, run) for run in resolution.all_runs)
            for resolution in resolutions.values()
        )

    def _count_metrics(self, run: StoredRun) -> int:
        return sum(name in run.metrics for name in self.metrics)

    def _score_match(self, match: MatchedRuns) -> tuple[int, int]:
        """Among matches on the same trials, prefer more requested metrics, then fewer boards."""
        return sum(map(self._count_metrics, match.runs)), -len({run.board for run in match.runs})

    def _find_nearest_runs(self, anchor: RunView, candidates: Mapping[str, list[RunView]]) -> dict[str, RunView] | None:
        """Return each name's run on the board of `anchor`, or else the one that shares most trials with that board."""
        nearest_runs = {}
        for name, runs in candidates.items():
            eligible_runs = [run for run in runs if run.board == anchor.board] or [
                run for run in runs if not run.source_suite_title and self._count_common_trials(anchor, run)
            ]
            if not eligible_runs:
                return None
            nearest_runs[name] = max(
                eligible_runs, key=lambda run: (self._count_metrics(run), self._count_common_trials(anchor, run))
            )
        for name, nearest in nearest_runs.items():
            if len(rows := [run for run in candidates[name] if run.board == nearest.board]) > 1:
                choices = ", ".join(f"'{run.label}' ({run.run})" for run in rows)
                raise InputError(f"'{name}' fits more than one row. Give its whole label or its run id: {choices}.")
        return nearest_runs


def describe_incomplete(run: StoredRun) -> str | None:
    """Return a note with the status of `run`, or None if it is complete."""
    return None if run.complete else f"The run {run.run} of {run.label} is incomplete ({run.status})."
