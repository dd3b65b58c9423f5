"""The axes of the diagnosis: their levels, baselines and wording."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tse_bench.statistics import Floats

from .grid import UNCHANGED, Condition, ConditionGrid

type Values = Mapping[str, Floats]
"""By metric, a value for each mixture."""

type MetricNames = Sequence[str]
"""The metrics that a system is diagnosed by. The first is its rate of following the wrong speaker."""

STRETCH_METRIC = "wrong-stretches"


@dataclass(frozen=True)
class Level:
    """One point of an axis. It is tested against its `baseline`, if any, and the text fields describe its cost."""

    label: str
    values: Values
    baseline: Values = field(default_factory=dict)
    is_paired: bool = True
    """False if the baseline is made of other mixtures."""
    weakness: str = ""
    """The conclusion to report if this level has a significant cost."""
    si_sdr_weakness: str = ""
    """Replaces `weakness` if only SI-SDR is significantly worse."""
    condition_phrase: str = ""
    """The start of a sentence: "With a 1 s enrollment"."""
    error_phrase: str = ""
    """Describes the error that the first metric counts here, if it is not following the wrong speaker."""
    error_name: str = ""
    """Names that error in a table: "false alarm"."""
    baseline_phrase: str = "unchanged"
    """Describes the baseline."""
    trials: Sequence[str | None] = ()
    """For each mixture, the trial to listen to."""


@dataclass(frozen=True)
class Axis:
    name: str
    title: str
    description: str
    x_label: str
    build_levels: Callable[[ConditionGrid, MetricNames], Iterator[Level]]
    is_ordered: bool = False
    """Its levels are ordinal, so a plot connects them."""


def build_unchanged_level(grid: ConditionGrid, metric_names: MetricNames, label: str = "unchanged") -> Level:
    """The unchanged trials of `grid`, as a level called `label`."""
    return Level(
        label, _get_condition_values(grid, metric_names, UNCHANGED), trials=grid.get_column("trial", UNCHANGED)
    )


def _get_condition_values(grid: ConditionGrid, metric_names: MetricNames, condition: Condition) -> dict[str, Floats]:
    return {metric: grid.get_values(metric, condition) for metric in metric_names}


def _build_changed_level(
    grid: ConditionGrid,
    metric_names: MetricNames,
    condition: Condition,
    label: str,
    condition_phrase: str,
    weakness: str,
) -> Level:
    values, baseline = (
        _get_condition_values(grid, metric_names, condition),
        _get_condition_values(grid, metric_names, UNCHANGED),
    )
    return Level(
        label,
        values,
        baseline,
        weakness=weakness,
        condition_phrase=condition_phrase,
        trials=grid.get_column("trial", condition),
    )


def _get_numeric_conditions(grid: ConditionGrid, axis: str) -> list[tuple[Condition, int]]:
    return [((axis, level), int(level)) for level in sorted(grid.get_levels(axis), key=int)]


def _format_decibels(number: int) -> str:
    return f"{number} dB".replace("-", "−")


def _build_enrollment_length_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    for condition, seconds in _get_numeric_conditions(grid, "enrollment-length"):
        condition_phrase = f"With a {seconds} s enrollment"
        yield _build_changed_level(
            grid, metric_names, condition, f"{seconds} s", condition_phrase, "It needs a longer enrollment."
        )
    yield build_unchanged_level(grid, metric_names, "whole")


def _build_enrollment_choice_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    if not (other_conditions := [condition for condition, _ in _get_numeric_conditions(grid, "enrollment-choice")]):
        return
    conditions, confusion_metric = [UNCHANGED, *other_conditions], metric_names[0]
    stacks = {
        metric: np.ma.masked_invalid([grid.get_values(metric, condition) for condition in conditions])
        for metric in metric_names
    }
    errors, trials = stacks[confusion_metric], [grid.get_column("trial", condition) for condition in conditions]
    yield Level("mean", {metric: stack.mean(0).filled(np.nan) for metric, stack in stacks.items()})
    yield Level(
        "worst",
        {
            metric: (stack.min(0) if metric == "si-sdr" else stack.max(0)).filled(np.nan)
            for metric, stack in stacks.items()
        },
        # Only confusion is tested. The lowest of several SI-SDRs is below the first for any system.
        {confusion_metric: grid.get_values(confusion_metric, UNCHANGED)},
        weakness="It depends on which recording is enrolled.",
        condition_phrase=f"With the worst of {len(conditions)} enrollments",
        baseline_phrase="with the usual one",
        trials=[trials[worst_index][mixture_index] for mixture_index, worst_index in enumerate(errors.argmax(0))],
    )
    flips = (errors.max(0) - errors.min(0)).filled(np.nan)
    yield Level("flips", {confusion_metric: flips}, error_name="enrollment decides")


def _build_enrollment_quality_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    yield build_unchanged_level(grid, metric_names, "clean")
    for level, condition_phrase, weakness in (
        ("babble", "With babble in the enrollment", "It needs a quiet enrollment."),
        ("telephone", "With the enrollment limited to the telephone band", "It needs a wide-band enrollment."),
        ("interferer", "With some of the interferer in the enrollment", "It needs an enrollment of one voice."),
    ):
        yield _build_changed_level(grid, metric_names, ("enrollment-quality", level), level, condition_phrase, weakness)


def _build_target_level_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    for condition, decibels in _get_numeric_conditions(grid, "target-level"):
        relation = f"{abs(decibels)} dB {'below' if decibels < 0 else 'above'}" if decibels else "as loud as"
        weakness = "It is drawn to the louder talker." if decibels < 0 else "It depends on the talkers' levels."
        label = ("+" if decibels > 0 else "") + _format_decibels(decibels)
        level = _build_changed_level(
            grid, metric_names, condition, label, f"With the target {relation} the interferer", weakness
        )
        yield replace(level, si_sdr_weakness="A quiet target comes out less clean." if decibels < 0 else "")


def _build_babble_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    for condition, snr in _get_numeric_conditions(grid, "babble"):
        label = _format_decibels(snr)
        yield _build_changed_level(
            grid, metric_names, condition, label, f"In babble at an SNR of {label}", "Babble disturbs it."
        )
    yield build_unchanged_level(grid, metric_names, "none")


def _build_overlap_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    for condition, percent in _get_numeric_conditions(grid, "overlap"):
        condition_phrase = f"When the talkers overlap by {percent}%" if percent else "When the talkers take turns"
        label = f"{percent}%" if percent else "none"
        yield _build_changed_level(
            grid, metric_names, condition, label, condition_phrase, "It needs the talkers to overlap."
        )
    yield build_unchanged_level(grid, metric_names, "full")


def _build_presence_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    """A single talker cannot be confused, so false rejections or false alarms replace the first metric."""
    yield build_unchanged_level(grid, metric_names, "both talkers")
    for name, metric, condition_phrase, error_phrase, weakness in (
        ("alone", "false-rejection", "When the target speaks alone", "falls silent", "It harms a lone target."),
        (
            "absent",
            "false-alarm",
            "When the target is absent",
            "stays within 20 dB of the mixture's level",
            "It does not fall silent without its target.",
        ),
    ):
        level = _build_changed_level(
            grid, metric_names, ("presence", name), f"target {name}", condition_phrase, weakness
        )
        errors = {metric_names[0]: grid.get_values(metric, ("presence", name))}
        yield replace(
            level,
            values={**level.values, **errors},
            error_phrase=error_phrase,
            error_name=metric.replace("-", " "),
            baseline_phrase="when both speak",
        )


def _build_voice_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    all_mixtures = build_unchanged_level(grid, metric_names)

    def mask_values(mask: NDArray[np.bool_]) -> Values:
        return {metric: np.where(mask, values, np.nan) for metric, values in all_mixtures.values.items()}

    def build_unpaired_level(
        label: str,
        mask: NDArray[np.bool_],
        baseline_mask: NDArray[np.bool_],
        condition_phrase: str,
        baseline_phrase: str,
    ) -> Level:
        weakness = "Similar voices are harder for it."
        return Level(
            label,
            mask_values(mask),
            mask_values(baseline_mask),
            is_paired=False,
            weakness=weakness,
            condition_phrase=condition_phrase,
            baseline_phrase=baseline_phrase,
            trials=all_mixtures.trials,
        )

    sexes = np.array(grid.get_column("sexes", UNCHANGED))
    same, different = sexes == "same", sexes == "different"
    yield Level("different sex", mask_values(different))
    yield build_unpaired_level("same sex", same, different, "With talkers of the same sex", "with different sexes")

    similarity = grid.get_values("talker-similarity", UNCHANGED)
    is_defined = np.isfinite(similarity)
    terciles = (
        3 * similarity.argsort(kind="stable").argsort() // max(is_defined.sum(), 1)
    )  # NaN sorts last, so gets none
    lowest_tercile, middle_tercile, highest_tercile = (is_defined & (terciles == number) for number in range(3))
    yield Level("least alike", mask_values(lowest_tercile))
    yield Level("middle third", mask_values(middle_tercile))
    yield build_unpaired_level(
        "most alike",
        highest_tercile,
        lowest_tercile,
        "In the third with the most similar voices",
        "in the least similar third",
    )


def _build_within_utterance_levels(grid: ConditionGrid, metric_names: MetricNames) -> Iterator[Level]:
    wrong, active, late_wrong, late_active = map(
        grid.get_stretch_counts, ("wrong", "active", "wrong_late", "active_late")
    )
    with np.errstate(invalid="ignore"):  # a half without an active stretch has no share
        early, late = 100 * (wrong - late_wrong) / (active - late_active), 100 * late_wrong / late_active
    share, trials = grid.get_values(STRETCH_METRIC, UNCHANGED), grid.get_column("trial", UNCHANGED)
    weakness = "It changes talker within an utterance."
    yield Level("whole", {STRETCH_METRIC: share})
    yield Level("first half", {STRETCH_METRIC: early})
    yield Level(
        "second half",
        {STRETCH_METRIC: late},
        {STRETCH_METRIC: early},
        weakness=weakness,
        condition_phrase="In the second half of a mixture",
        baseline_phrase="in the first half",
        trials=trials,
    )
    if grid.has_metric(STRETCH_METRIC):
        switches = np.where(np.isnan(share), np.nan, 100.0 * (np.minimum(share, 100 - share) >= 25))
        yield Level(
            "switches",
            {metric_names[0]: switches},
            {metric_names[0]: 0 * switches},
            weakness=weakness,
            condition_phrase="In the unchanged trials",
            error_phrase="follows each talker for at least a quarter of the time",
            error_name="switch of talker",
            baseline_phrase="for a system that stays with one",
            trials=trials,
        )


AXES = (
    Axis(
        "enrollment-length",
        "Enrollment length",
        "The enrollment is cut after its first seconds.",
        "Length of the enrollment",
        _build_enrollment_length_levels,
        is_ordered=True,
    ),
    Axis(
        "enrollment-choice",
        "Enrollment choice",
        "Four recordings of the speaker are enrolled in turn: their mean, each mixture's worst, and the share of "
        "mixtures in which the choice flips the talker.",
        "Of the speaker's recordings",
        _build_enrollment_choice_levels,
    ),
    Axis(
        "enrollment-quality",
        "Enrollment quality",
        "The enrollment has babble or the interferer 5 dB below it, or keeps only 300 to 3,400 Hz.",
        "Enrollment",
        _build_enrollment_quality_levels,
    ),
    Axis(
        "target-level",
        "Target's level",
        "The interferer is made louder or quieter.",
        "Target's level against the interferer",
        _build_target_level_levels,
        is_ordered=True,
    ),
    Axis(
        "babble", "Babble", "Six further people talk in the background.", "SNR", _build_babble_levels, is_ordered=True
    ),
    Axis(
        "overlap",
        "Overlap",
        "One talker starts later, until the two take turns.",
        "Overlap of the talkers",
        _build_overlap_levels,
        is_ordered=True,
    ),
    Axis(
        "presence",
        "Who is there",
        "One talker is taken out. The error is then to fall silent when the target is alone, and not to fall silent "
        "when the target is absent.",
        "In the mixture",
        _build_presence_levels,
    ),
    Axis(
        "voices",
        "Voices",
        "The unchanged trials by the talkers' sex, and in thirds by how alike the speaker judge finds them. "
        "These are different mixtures, so the comparison is not paired.",
        "The two talkers",
        _build_voice_levels,
    ),
    Axis(
        "within-utterance",
        "Within an utterance",
        "The half-second stretches of the unchanged trials that follow the wrong speaker. A trial switches if it "
        "follows each talker for at least a quarter of them.",
        "Part of the utterance",
        _build_within_utterance_levels,
    ),
)
