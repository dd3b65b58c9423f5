"""Selecting trials by id and by filters, and sorting them from the worst value to the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tse_bench import InputError
from tse_bench.errors import ResultNotFoundError, build_unknown_name_error, format_count, format_list
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.results.trials import TrialIndex
from tse_bench.statistics import Floats, Mask, Series

from ..analysis.paired_test import is_comparable
from ..analysis.run_matching import MatchedRuns, RunMatcher
from .filters import TrialFilter


@dataclass(frozen=True)
class TrialQuery:
    """The options of `trials` and `listen`. Values and order are those of the first of `systems`."""

    ids: Sequence[str] = ()
    systems: Sequence[str] = ()
    worst: str | None = None
    worse_than: str | None = None
    where: Sequence[TrialFilter] = ()
    limit: int | None = None
    metrics: Sequence[str] = ()


@dataclass(frozen=True)
class TrialSelection:
    """The trials that were selected from one set of matched runs."""

    matched_runs: MatchedRuns
    indices: list[int]
    """Indices into `matched_runs.trials`, in display order."""
    values: list[dict[str, Series]]
    """For each run, the values of all trials."""
    key_metrics: list[str]
    """The metrics that filter or sort them."""
    description: str

    @property
    def ids(self) -> list[str]:
        return [self.matched_runs.trials.ids[index] for index in self.indices]


class _AmbiguousSystemError(InputError):
    """The query needs one system's values but names no system, and the board has several."""


def select_trials(results: Results, query: TrialQuery, **filters: Any) -> list[TrialSelection]:
    """Return the trials that match `query`, from each board in `results` that `filters` leave.

    A board that lacks a metric, tag or trial is left out, unless all do.
    """
    metric_names = [
        *filter(None, [query.worst]),
        *query.metrics,
        *(trial_filter.metric for trial_filter in query.where),
    ]
    selections, errors = [], []
    with results.open_connection():
        matches = _match_runs(RunMatcher(results, metric_names, **filters), query)
        known_ids = {trial for matched_runs in matches for trial in matched_runs.trials.ids} if query.ids else set()
        if unknown_ids := [trial for trial in query.ids if trial not in known_ids]:
            advice = "For a system write --system NAME, and for a part of an id --where 'id=*PART*'."
            raise InputError(f"{format_list('No run here has these trials:', unknown_ids, 10)}\n{advice}")
        for matched_runs in matches:
            try:
                selections.append(_select_board_trials(results, matched_runs, query))
            except _AmbiguousSystemError:
                raise
            except InputError as error:
                errors.append(error)
    if not selections:
        raise errors[0] if errors else InputError("No run is stored here yet.")
    return [selection for selection in selections if selection.indices] or selections


def _match_runs(matcher: RunMatcher, query: TrialQuery) -> list[MatchedRuns]:
    if query.worse_than and not query.systems:
        raise InputError("--worse-than needs --system, to say which system is the worse one.")
    if query.systems:
        return matcher.match_runs([*dict.fromkeys(query.systems), *filter(None, [query.worse_than])])
    boards: dict[tuple[str, str], list[RunView]] = {}
    resolution = matcher.resolve_names()
    resolution.require_runs()
    for run in resolution.runs:
        boards.setdefault(run.board, []).append(run)
    return [MatchedRuns(runs, matcher.results.read_trials(suite, runs)) for (suite, _), runs in boards.items()]


def _select_board_trials(results: Results, matched_runs: MatchedRuns, query: TrialQuery) -> TrialSelection:
    first_run, trials = matched_runs.runs[0], matched_runs.trials
    stored_metrics = {name: metric for run in matched_runs.runs for name, metric in run.metrics.items()}
    if unknown_names := [name for name in query.metrics if name not in stored_metrics]:
        raise ResultNotFoundError.from_name("metric", unknown_names[0], stored_metrics)
    sort_metric = query.worst
    if query.worse_than and not sort_metric:
        directed_names = (name for name, metric in first_run.metrics.items() if metric.direction)
        if not (
            sort_metric := next(
                (name for name in directed_names if is_comparable(name, first_run, matched_runs.runs[-1])), None
            )
        ):
            raise InputError(f"{first_run.label} and {matched_runs.runs[-1].label} have no metric in common.")
    filtered_metrics = [
        trial_filter.metric for trial_filter in query.where if trial_filter.is_metric_filter(trials, stored_metrics)
    ]
    key_metrics = list(dict.fromkeys([*filter(None, [sort_metric]), *filtered_metrics]))
    if key_metrics and not query.systems and len(matched_runs.runs) > 1:
        labels = ", ".join(run.label for run in matched_runs.runs)
        raise _AmbiguousSystemError(f"Choose the system whose values to look at, with --system: {labels}.")

    values = results.read_values_by_run(matched_runs.runs, trials)
    mask = np.ones(len(trials.ids), bool)
    for trial_filter in query.where:
        mask &= trial_filter.build_mask(trials, values[0])
    if query.ids:
        index_by_id = {trial: index for index, trial in enumerate(trials.ids)}
        indices = np.array([index_by_id[trial] for trial in dict.fromkeys(query.ids) if trial in index_by_id], int)
        indices = indices[mask[indices]]
    else:
        indices = np.flatnonzero(mask)
    if sort_metric:
        sort_keys = _compute_sort_keys(results, matched_runs, values, sort_metric, against_last=bool(query.worse_than))
        indices = indices[sort_keys[indices] > (0 if query.worse_than else -np.inf)]
        indices = indices[np.argsort(-sort_keys[indices], kind="stable")]
    selected_indices = indices[: query.limit].tolist()
    description = _describe_selection(matched_runs, query, sort_metric, len(selected_indices), len(indices))
    return TrialSelection(matched_runs, selected_indices, values, key_metrics, description)


def _compute_sort_keys(
    results: Results, matched_runs: MatchedRuns, values: list[dict[str, Series]], name: str, *, against_last: bool
) -> Floats:
    """Return a key for each trial that is greater the worse the first run's value of the metric `name` is.

    With `against_last`, it is the gap to the last run's value. A failed trial has the key infinity.
    """
    runs = [matched_runs.runs[0], matched_runs.runs[-1]] if against_last else matched_runs.runs[:1]
    for run in runs:
        if name not in run.metrics:
            raise build_unknown_name_error(f"result of {run.label} for the metric", name, run.metrics)
        if not run.metrics[name].meaningful:
            raise InputError(f"{name} compares waveforms, which means nothing for {run.label}'s resynthesised audio.")
    if not (direction := runs[0].metrics[name].direction):
        raise InputError(f"{name} has no better or worse direction. Use a condition, such as --where '{name}>1'.")
    if not is_comparable(name, *runs):
        raise InputError(f"{runs[0].label} and {runs[-1].label} have {name} from different versions of the metric.")
    run_values = values[0][name][0]
    baseline = values[-1][name][0] if against_last else 0.0
    sort_keys = baseline - run_values if direction == "higher" else run_values - baseline
    return np.where(_read_failure_mask(results, runs[0], matched_runs.trials) & ~np.isnan(baseline), np.inf, sort_keys)


def _read_failure_mask(results: Results, run: StoredRun, trials: TrialIndex) -> Mask:
    rows = results.query("SELECT trial FROM failures WHERE run = ?", [run.run]) if run.failed else []
    failed_ids = {row["trial"] for row in rows}
    return np.array([trial in failed_ids for trial in trials.ids], bool)


def _describe_selection(
    matched_runs: MatchedRuns, query: TrialQuery, sort_metric: str | None, selected_count: int, matching_count: int
) -> str:
    """Return a phrase that says how the trials were filtered and sorted."""
    first_run, text = matched_runs.runs[0], format_count(matching_count, "trial")
    text = f"{selected_count:,} of the {text}" if selected_count < matching_count else text
    if query.where:
        text += f" with {' and '.join(''.join(trial_filter) for trial_filter in query.where)}"
    if sort_metric and query.worse_than:
        comparison = (
            f"{first_run.label} has a worse {first_run.metrics[sort_metric].label} than {matched_runs.runs[-1].label}"
        )
        return f"{text} on which {comparison}, the largest gap first"
    return (
        f"{text}, the worst {first_run.metrics[sort_metric].label} of {first_run.label} first" if sort_metric else text
    )
