"""Collecting the notes on stored runs: silence, lengths, sample rates, undefined values and metrics' warnings."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._database.connection import build_rows_query, encode_json_parameter
from .._database.runs import StoredRun
from ..audio.samples import CLIPPED, NARROW_RATE, RATE
from ..contracts.costs import DECLARED_MARK, Cost
from ..contracts.notes import LENGTH_NOTE, SILENCE_NOTE, Note
from ..errors import format_count
from ..results.queries import Results
from ..results.run_views import RunView
from ..results.trials import TrialIndex
from ..results.values import Values
from ..statistics import Floats, Mask

# The selected trials of a suite. `_get_trial_parameters` gives the parameters.
_SELECTED_TRIALS = """FROM trials WHERE suite = ? AND position IN (SELECT unnest(from_json(?, '["INTEGER"]')))"""
_TRIALS = f"""(
    SELECT trial, position, seconds AS mixture_seconds, rate AS suite_rate, cardinality(narrow) > 0 AS is_narrow
    {_SELECTED_TRIALS}
)"""
_OUTPUTS = (
    f"outputs JOIN ({build_rows_query(run='VARCHAR', run_index='INTEGER')}) USING (run) JOIN {_TRIALS} USING (trial)"
)
_STATE_QUERY = f"""
    SELECT run_index, position, true AS done, failure IS NOT NULL AS failed, coalesce(silent, false) AS silent,
        coalesce(abs(seconds - mixture_seconds) > 0.1 + 1e-9, false) AS length_mismatch
    FROM {_OUTPUTS}
"""
_RATE_QUERY = f"""
    SELECT run_index, rate, rate < least(coalesce(suite_rate, {RATE}), {RATE}), count(*) FROM {_OUTPUTS}
    WHERE (rate != {RATE} AND (rate != {NARROW_RATE} OR suite_rate IS DISTINCT FROM {NARROW_RATE}))
        OR (rate = {RATE} AND suite_rate = {NARROW_RATE} AND is_narrow)
    GROUP BY ALL ORDER BY ALL
"""
_FILE_NOTE_QUERY = f"""
    SELECT run_index, note, count(*) FROM (SELECT run_index, unnest(notes) AS note FROM {_OUTPUTS})
    GROUP BY ALL ORDER BY 3 DESC, 1, 2
"""
_SERIES = build_rows_query(run="VARCHAR", metric="VARCHAR", run_index="INTEGER", name="VARCHAR", column_index="INTEGER")
_WARNING_QUERY = f"""
    SELECT run_index, name, warning_kind, warning, list(position)
    FROM scores JOIN ({_SERIES}) USING (run, metric) JOIN {_TRIALS} USING (trial) WHERE warning IS NOT NULL
    GROUP BY run_index, column_index, name, warning_kind, warning
    ORDER BY run_index, count(*) DESC, column_index, warning
"""
_SUITE_NOTE_QUERY = f"""
    SELECT note, count(*) FROM (SELECT unnest(notes) AS note {_SELECTED_TRIALS}) GROUP BY ALL ORDER BY 2 DESC, 1
"""


class OutputStates(NamedTuple):
    """The state of a run's outputs. Each mask has an entry for each trial."""

    done: Mask
    failed: Mask
    silent: Mask
    """The output is silent although the target speaks."""
    length_mismatch: Mask


def read_output_states(
    connection: Any, runs: Sequence[StoredRun], trials: TrialIndex, mask: Mask
) -> list[OutputStates]:
    """Return the state of the outputs of each of `runs`. Trials outside `mask` count as not done."""
    columns = connection.execute(_STATE_QUERY, _get_output_parameters(runs, trials, mask)).fetchnumpy()
    done, failed, silent, length_mismatch = states = np.zeros((4, len(runs), len(trials.ids)), bool)
    for state, name in zip(states, OutputStates._fields, strict=True):
        state[columns["run_index"], trials.positions.searchsorted(columns["position"])] = columns[name]
    return list(map(OutputStates, done, failed, silent & ~trials.target_absent, length_mismatch, strict=True))


def collect_notes(
    results: Results, runs: Sequence[StoredRun], trials: TrialIndex, mask: Mask, metrics: Collection[str]
) -> list[Note]:
    """Return the notes on the estimates of `runs` in `results`, for `metrics` and the `trials` in `mask`."""
    runs = [replace(run, metrics={name: run.metrics[name] for name in metrics if name in run.metrics}) for run in runs]
    with results.open_connection() as connection:
        states = read_output_states(connection, runs, trials, mask)
        return build_notes(connection, runs, states, results.read_values_by_run(runs, trials), trials, [mask])


def build_notes(
    connection: Any,
    runs: Sequence[StoredRun],
    states: Sequence[OutputStates],
    values: Sequence[Values],
    trials: TrialIndex,
    masks: Sequence[Mask],
) -> list[Note]:
    """`collect_notes` for data that is already read. `masks` has the selected trials, and then each slice of them."""
    notes: list[Note] = []
    for run, run_states, run_values in zip(runs, states, values, strict=True):
        notes += _describe_outputs(run, run_states, run_values, trials)
    parameters = _get_output_parameters(runs, trials, masks[0])
    for index, rate, lacks_band, count in connection.execute(_RATE_QUERY, parameters).fetchall():
        message = f"resampled from {rate / 1000:g} kHz"
        if lacks_band:
            message += ", but the reference keeps its upper band, which counts against the output"
        if lacks_band and rate == NARROW_RATE:
            message += ": score it on the 8 kHz suite (`--rate 8000`, or a list of 8 kHz files)"
        notes.append(Note("resampling", message, runs[index].label, trial_count=count))
    for index, message, count in connection.execute(_FILE_NOTE_QUERY, parameters).fetchall():
        kind = "clipping" if message == CLIPPED else "audio-file"
        notes.append(Note(kind, message, runs[index].label, trial_count=count))
    notes += _read_warnings(connection, runs, values, trials, masks)
    return [*notes, *_describe_suite(connection, runs, trials, masks[0])]


def _describe_outputs(run: StoredRun, states: OutputStates, values: Values, trials: TrialIndex) -> Iterator[Note]:
    if count := int(states.silent.sum()):
        yield replace(SILENCE_NOTE, system=run.label, trial_count=count)
    if count := int(states.length_mismatch.sum()):
        yield replace(LENGTH_NOTE, system=run.label, trial_count=count)
    if not run.oracle and (count := _count_swapped_mixtures(run, states, values, trials)):
        advice = "if these are a blind separator's outputs, score them with `score --separated`"
        message = f"every trial of {format_count(count, 'mixture')} has the wrong talker ({advice})"
        yield Note("permutation", message, run.label)

    names_by_count = defaultdict(list)
    for name, metric in run.metrics.items():
        applicable = states.done & ~states.failed & (trials.target_absent == metric.target_absent)
        if metric.meaningful and not metric.cost and (count := int((np.isnan(values[name][0]) & applicable).sum())):
            names_by_count[count].append(name)
    for count, names in names_by_count.items():
        yield Note("undefined", "the value is undefined", run.label, tuple(names), count)
    yield from describe_costs((metric.cost for metric in run.metrics.values() if metric.cost), run.label)


def describe_costs(costs: Iterable[Cost], label: str) -> list[Note]:
    """Return the notes on the `costs` of the system called `label`. Costs with equal messages share a note."""
    names_by_note = defaultdict(list)
    for cost in costs:
        if cost.is_declared:
            names_by_note["declared", f"{DECLARED_MARK} marks a value that the recipe declares"].append(cost.name)
        elif cost.note:
            names_by_note["cost", cost.note if cost.is_known else f"not measured, since {cost.note}"].append(cost.name)
    return [Note(kind, message, label, tuple(names)) for (kind, message), names in names_by_note.items()]


def _read_warnings(
    connection: Any, runs: Sequence[StoredRun], values: Sequence[Values], trials: TrialIndex, masks: Sequence[Mask]
) -> list[Note]:
    """Return one note for each warning, with all the metrics that gave it for equally many trials."""
    series = [
        (*metric.storage_key, run_index, name, column_index)
        for run_index, run in enumerate(runs)
        for column_index, (name, metric) in enumerate(run.metrics.items())
    ]
    parameters = [encode_json_parameter(series), *_get_trial_parameters(trials, masks[0])]
    names_by_note = defaultdict(list)
    for index, name, kind, message, positions in connection.execute(_WARNING_QUERY, parameters).fetchall():
        tolerance = runs[index].metrics[name].display.warning_tolerances.get(kind)
        if tolerance is not None:
            unaffected = ~np.isin(trials.positions, positions)
            metric_values, weights = values[index][name]
            if not any(_is_mean_shifted(metric_values, weights, mask, unaffected, tolerance) for mask in masks):
                continue
        names_by_note[Note(kind, message, runs[index].label, trial_count=len(positions))].append(name)
    return [replace(note, metrics=tuple(names)) for note, names in names_by_note.items()]


def _is_mean_shifted(values: Floats, weights: Floats, mask: Mask, unaffected: Mask, tolerance: float) -> bool:
    """Whether the mean over `mask` differs from that over its `unaffected` trials by more than `tolerance` of it."""
    defined = mask & ~np.isnan(values) & (weights > 0)
    if not (defined & unaffected).any():
        return bool(defined.any())
    mean, baseline = (np.average(values[subset], weights=weights[subset]) for subset in (defined, defined & unaffected))
    return bool(abs(mean - baseline) > tolerance * abs(baseline))


def _describe_suite(connection: Any, runs: Sequence[StoredRun], trials: TrialIndex, mask: Mask) -> Iterator[Note]:
    metrics = [metric for run in runs for metric in run.metrics.values()]
    if names := tuple(dict.fromkeys(metric.metric for metric in metrics if not metric.meaningful)):
        yield Note("not-applicable", "n/a: waveform metrics mean nothing for resynthesised audio.", metrics=names)
    if count := int(trials.target_absent[mask].sum()):
        metric_names = ", ".join(dict.fromkeys(metric.metric for metric in metrics if metric.target_absent))
        usage = "These metrics leave them out."
        if metric_names:
            usage = f"Those count for {metric_names} and for no other metric."
        yield Note("target-absent", f"The target does not speak in {format_count(count, 'trial')}. {usage}")
    for message, count in connection.execute(_SUITE_NOTE_QUERY, _get_trial_parameters(trials, mask)).fetchall():
        yield Note("suite-audio", f"In the suite: {message}", trial_count=count)
    first_run = min(runs, key=lambda run: run.started)
    if first_run.suite_note:
        yield Note("suite", first_run.suite_note)
    if first_run.panel_note and (names := tuple(dict.fromkeys(metric.metric for metric in metrics if metric.judged))):
        yield Note("judges", first_run.panel_note, metrics=names)


def describe_board_runs(runs: Sequence[RunView], trials: TrialIndex) -> Iterator[Note]:
    """Yield notes on which run each row of a board shows, and on why a row has no rank."""
    labels_by_source, runs_by_name = defaultdict(list), defaultdict(list)
    for run in runs:
        if not run.complete:
            yield Note("incomplete", f"not ranked ({run.status})", run.label)
        elif run.oracle:
            yield Note("oracle", "not ranked, since the references chose its outputs", run.label)
        if run.outdated_reason:
            yield Note("outdated", f"not ranked, since {run.outdated_reason}", run.label)
        runs_by_name[run.system, run.models].append(run)
        if run.source_suite_title:
            labels_by_source[run.source_suite_title].append(run.label)
    for title, labels in labels_by_source.items():
        subset = f"scored here on just these {format_count(len(trials.ids), 'trial')}"
        yield Note("subset", f"{', '.join(labels)}: run on {title}, and {subset}.")
    for (system, _), variants in runs_by_name.items():
        if len({run.made for run in variants}) > 1:
            latest = max(variants, key=lambda run: run.sort_key)
            yield Note("variants", f"The latest of the {len(variants)} rows of {system} is {latest.label}.")
        elif successors := variants[0].successors:
            yield Note("variants", f"{system} has since been run with other options (run {successors[-1].run}).")


def _get_trial_parameters(trials: TrialIndex, mask: Mask) -> list[str]:
    return [trials.suite, encode_json_parameter(trials.positions[mask].tolist())]


def _get_output_parameters(runs: Sequence[StoredRun], trials: TrialIndex, mask: Mask) -> list[str]:
    return [
        encode_json_parameter([(run.run, index) for index, run in enumerate(runs)]),
        *_get_trial_parameters(trials, mask),
    ]


def _count_swapped_mixtures(run: StoredRun, states: OutputStates, values: Values, trials: TrialIndex) -> int:
    """Count the mixtures with the wrong talker in all their trials, if that is typical of a blind separator.

    An extractor that confuses two talkers mostly gets one trial of their mixture wrong. A separator gets both or none.
    """
    detectors = [metric for metric in run.metrics.values() if metric.display.wrong_talker_threshold is not None]
    if not (detectors := [metric for metric in detectors if metric.meaningful]):
        return 0
    metric = min(detectors, key=lambda metric: (not metric.is_rate, metric.display.column_priority or np.inf))
    margins = values[metric.metric][0] - (metric.display.wrong_talker_threshold or 0)
    defined = states.done & ~states.silent & ~np.isnan(margins)
    is_wrong = margins[defined] > 0 if metric.direction == "lower" else margins[defined] < 0
    _, mixtures, sizes = np.unique(trials.recordings[defined], return_inverse=True, return_counts=True)
    wrong_shares = (np.bincount(mixtures, is_wrong) / sizes)[sizes > 1]
    swapped_count, correct_count = int((wrong_shares == 1).sum()), int((wrong_shares == 0).sum())
    if not metric.is_rate and not correct_count:  # low scores alone do not show that the other talker was extracted
        return 0
    mixed_count = len(wrong_shares) - swapped_count - correct_count
    return swapped_count if swapped_count >= max(2, len(wrong_shares) / 5) and swapped_count > 2 * mixed_count else 0
