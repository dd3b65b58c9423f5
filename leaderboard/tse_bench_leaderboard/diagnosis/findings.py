"""The diagnosis of one system, and its findings as sentences."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from tse_bench import InputError
from tse_bench.contracts.notes import Note
from tse_bench.errors import format_count
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results

from .axes import AXES, STRETCH_METRIC, Axis, MetricNames
from .grid import UNCHANGED, ConditionGrid
from .look_ahead import LookAhead
from .points import Point, measure_points

SUITE = "diagnose"
MAX_COSTLIEST_FINDINGS = 3

SIGNAL_METRICS = ("wrong-speaker", "si-sdr")
JUDGED_METRICS = ("a-sw", "c-sw")  # resynthesised audio cannot be compared sample by sample

_ERROR_PHRASES = {
    "wrong-speaker": "follows the wrong speaker",
    STRETCH_METRIC: "follows the wrong speaker",
    "a-sw": "speaks with the wrong speaker's voice",
    "c-sw": "says the wrong speaker's words",
}
_MIN_MIXTURES_FOR_POWER = 20  # below this, the report warns of low power
_MIN_IDENTICAL_OUTPUTS = 10  # required to report that the enrollment is ignored


@dataclass(frozen=True)
class Finding:
    """A weakness that the tests support, at its costliest level. `evidence` names the other levels that show it."""

    point: Point
    weakness: str
    evidence: str
    trials: tuple[str, ...]
    """The trial in which the cost is greatest, and then the same mixture unchanged if that is another trial."""

    def __str__(self) -> str:
        return f"{self.weakness} {self.evidence}"


@dataclass(frozen=True)
class Diagnosis:
    """The results and findings for one run."""

    run: StoredRun
    metric_names: MetricNames
    unchanged: Point
    points: list[Point]
    costliest: list[Finding]
    """The three conditions that cost the system most, from different axes. Fewer if the tests support fewer."""
    further: list[Finding]
    """All other findings, the costliest first."""
    remarks: list[str]
    """Failed trials, and what the system does not use of its enrollment."""
    gaps: list[str]
    """What was not measured, and how to get it."""
    look_ahead: LookAhead | None
    notes: list[Note]
    """The notes on the run's values of `metric_names`."""

    def get_axis_points(self, axis: Axis) -> list[Point]:
        """The points of `axis`."""
        return [point for point in self.points if point.axis is axis]

    @property
    def summary(self) -> str:
        """A sentence with the means on the unchanged trials."""
        means = {
            name: estimate.mean for name, estimate in self.unchanged.estimates.items() if estimate.mean is not None
        }
        clauses = [
            f"its SI-SDR is {_format_decibels(mean)} dB"
            if name == "si-sdr"
            else f"it {_ERROR_PHRASES[name]} in {_format_percent(mean)}"
            for name, mean in means.items()
        ]
        if not clauses:
            return "It has no result for any unchanged trial."
        trials = max(estimate.trials for estimate in self.unchanged.estimates.values())
        return f"On {format_count(trials, 'unchanged trial')} {', and '.join(clauses)}."

    @property
    def no_findings_message(self) -> str:
        """The sentence to show if `costliest` is empty, or else an empty string."""
        if self.costliest:
            return ""
        message = "No condition costs it anything that the paired tests support."
        if (mixture_count := len(self.unchanged.level.trials)) < _MIN_MIXTURES_FOR_POWER:
            message += f" With only {format_count(mixture_count, 'mixture')} they can support little."
        return message

    @property
    def sentences(self) -> list[str]:
        """All findings and remarks, the costliest first."""
        items = [self.no_findings_message, *self.costliest, *self.further, *self.remarks, self.look_ahead]
        return [str(item) for item in items if item]


def diagnose_run(results: Results, run: StoredRun) -> Diagnosis:
    """Compute the diagnosis of a stored `run` of the suite `diagnose`, from the values in `results`."""
    grid = ConditionGrid(results, run)
    expected_metrics = JUDGED_METRICS if run.resynthesised else SIGNAL_METRICS
    if not grid.has_metric(expected_metrics[0]):
        raise InputError(
            f"{run.label} cannot be diagnosed without the metric {expected_metrics[0]}. "
            "Run or score it on the suite 'diagnose' again, without --metric."
        )
    metric_names = [metric for metric in expected_metrics if grid.has_metric(metric)]
    unchanged, *points = measure_points(grid, metric_names)

    points_by_weakness: dict[tuple[Axis | None, str], list[Point]] = {}
    for point in sorted(points, key=attrgetter("severity"), reverse=True):
        if point.supported_changes:
            points_by_weakness.setdefault((point.axis, _get_weakness(point)), []).append(point)
    findings = [
        Finding(
            point, weakness, _describe_evidence(point, others, metric_names[0]), _select_example_trials(grid, point)
        )
        for (_, weakness), (point, *others) in points_by_weakness.items()
    ]
    costliest_by_axis: dict[Axis | None, Finding] = {}
    for finding in findings:
        if finding.point.level.is_paired:
            costliest_by_axis.setdefault(finding.point.axis, finding)
    costliest = list(costliest_by_axis.values())[:MAX_COSTLIEST_FINDINGS]
    further = [finding for finding in findings if all(finding is not other for other in costliest)]
    remarks = [*_describe_failures(grid), *_describe_unused_enrollment(grid, metric_names[0])]
    look_ahead = LookAhead.from_run(run)
    trials = results.read_trials(run.suite, [run])
    notes = collect_notes(results, [run], trials, trials.build_mask({}), [*metric_names, STRETCH_METRIC])
    # The others concern a mean over the whole suite, or columns that a diagnosis lacks.
    notes = [note for note in notes if note.system or note.kind == "judges"]
    return Diagnosis(
        run=run,
        metric_names=metric_names,
        unchanged=unchanged,
        points=points,
        costliest=costliest,
        further=further,
        remarks=remarks,
        gaps=_describe_gaps(run),
        look_ahead=look_ahead,
        notes=notes,
    )


def _format_percent(value: float) -> str:
    return f"{value:.1f}%" if 0 < value < 1 or 99 < value < 100 else f"{value:.0f}%"


def _format_decibels(value: float) -> str:
    return f"{value:z.1f}".replace("-", "−")


def _get_weakness(point: Point) -> str:
    only_si_sdr = all(change.metric == "si-sdr" for change in point.supported_changes)
    return (point.level.si_sdr_weakness if only_si_sdr else "") or point.level.weakness


def _describe_evidence(point: Point, other_points: list[Point], confusion_metric: str) -> str:
    level, sentences = point.level, list[str]()
    for change in point.supported_changes:
        if change.metric == "si-sdr":
            clause = f"its SI-SDR is {_format_decibels(change.after)} dB, against {_format_decibels(change.before)} dB"
        else:
            error = (level.error_phrase if change.metric == confusion_metric else "") or _ERROR_PHRASES[change.metric]
            unit = "stretches" if change.metric == STRETCH_METRIC else "mixtures"
            baseline_prefix = "errors in " if point.axis and point.axis.name == "presence" else ""
            clause = f"it {error} in {_format_percent(change.after)} of {unit}, against {baseline_prefix}"
            clause += _format_percent(change.before)
        sentences.append(
            f"{clause[0].upper()}{clause[1:]}."
            if sentences
            else f"{level.condition_phrase}, {clause} {level.baseline_phrase}."
        )
    if other_points:
        sentences.append(f"Also supported: {', '.join(other.level.label for other in other_points)}.")
    return " ".join(sentences)


def _select_example_trials(grid: ConditionGrid, point: Point) -> tuple[str, ...]:
    """Return the trials of the costliest mixture in the first supported change. Other metrics break ties."""
    level, costs = point.level, []
    for metric in dict.fromkeys([point.supported_changes[0].metric, *level.values]):
        cost = level.values[metric] - (level.baseline.get(metric, 0) if level.is_paired else 0)
        costs.append(np.nan_to_num(-cost if metric == "si-sdr" else cost, nan=-np.inf))
    mixture_index = np.lexsort(costs[::-1])[-1]
    return tuple(
        dict.fromkeys(filter(None, [level.trials[mixture_index], grid.get_column("trial", UNCHANGED)[mixture_index]]))
    )


def _describe_failures(grid: ConditionGrid) -> Iterator[str]:
    conditions = [UNCHANGED, *((axis.name, level) for axis in AXES for level in grid.get_levels(axis.name))]
    reasons = {condition: list(filter(None, grid.get_column("failure", condition))) for condition in conditions}
    if failure_count := sum(map(len, reasons.values())):
        condition = max(reasons, key=lambda condition: len(reasons[condition]))
        [(reason, _)] = Counter(reasons[condition]).most_common(1)
        location = "among the unchanged ones" if condition == UNCHANGED else f"at {condition[0]} {condition[1]}"
        yield (
            f"It failed on {format_count(failure_count, 'trial')}, which the figures leave out. "
            f"{len(reasons[condition]):,} of them are {location}: {reason}"
        )


def _describe_unused_enrollment(grid: ConditionGrid, confusion_metric: str) -> Iterator[str]:
    """Yield a remark if the outputs are identical when the enrollment changes."""
    baseline = grid.get_column("enrollment", UNCHANGED), grid.get_column("audio", UNCHANGED)

    def is_ignored(axis: str, level: str) -> bool:
        changed = grid.get_column("enrollment", (axis, level)), grid.get_column("audio", (axis, level))
        equalities = [
            output == baseline_output
            for baseline_enrollment, baseline_output, enrollment, output in zip(*baseline, *changed, strict=True)
            if output and baseline_output and enrollment != baseline_enrollment
        ]
        return len(equalities) >= _MIN_IDENTICAL_OUTPUTS and all(equalities)

    axes = [axis.name for axis in AXES if axis.name.startswith("enrollment")]
    lengths = sorted(grid.get_levels("enrollment-length"), key=int)
    if lengths and all(is_ignored(axis, level) for axis in axes for level in grid.get_levels(axis)):
        if (grid.get_values(confusion_metric, UNCHANGED) > 0).any():  # a perfect system's output does not change either
            yield "It ignores the enrollment: no change to it changes any output."
        return
    for index, seconds in enumerate(lengths):
        if all(is_ignored("enrollment-length", level) for level in lengths[index:]):
            yield f"It ignores the enrollment after its first {seconds} s: cutting it there changes no output."
            return


def _describe_gaps(run: StoredRun) -> list[str]:
    expected_metrics = [*(JUDGED_METRICS if run.resynthesised else (*SIGNAL_METRICS, STRETCH_METRIC))]
    expected_metrics += ["false-alarm", "false-rejection", "talker-similarity"]
    gaps = []
    if missing := [metric for metric in expected_metrics if metric not in run.metrics]:
        flags = " ".join(f"--metric {metric}" for metric in missing)
        gaps.append(f"Some metrics were not measured. To add them: tse-bench rescore --suite {SUITE} {flags}")
    if run.done < run.expected:
        gaps.append(f"Only {run.done:,} of its {run.expected:,} trials have been run.")
    if run.resynthesised:
        gaps.append("Its audio is resynthesised, so the judges' switch rates stand in for the waveform metrics.")
    return gaps
