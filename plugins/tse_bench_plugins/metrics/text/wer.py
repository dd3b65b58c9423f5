"""Word error rates (WER) and other metrics of transcripts."""

from dataclasses import replace
from types import MappingProxyType

from tse_bench import JudgedTrial, Measurement

from .transcripts import (
    LANGUAGE_VERSIONS,
    LANGUAGES_WITHOUT_SPACES,
    ErrorCounts,
    count_errors,
    has_repetition_loop,
    is_nearly_empty,
    load_whisper_normaliser,
    tokenise_paper,
    tokenise_whisper,
)


def _get_transcript(trial: JudgedTrial, clip: str = "output") -> str:
    return trial.verdict("recogniser", clip) or ""


def _count_output_errors(trial: JudgedTrial, reference: str) -> ErrorCounts | None:
    """Count the output's errors against the transcript of the clip named `reference`."""
    return count_errors(_get_transcript(trial, reference), _get_transcript(trial), trial.language, tokenise_paper)


def _get_warning(trial: JudgedTrial, text: str | None = None) -> str | None:
    """Return the warning for an error rate, if any. The reference is `text`, or else the target's transcript."""
    reference = _get_transcript(trial, "target") if text is None else text
    # A silent output has a separate note.
    if not trial.silent and is_nearly_empty(_get_transcript(trial), reference, trial.language):
        return "no word was recognised in the output, or only stray ones, which seldom counts as a content switch"
    if trial.language in LANGUAGES_WITHOUT_SPACES:
        return "error rates count characters, since the language is written without spaces"
    return None


def _measure_uncapped(
    trial: JudgedTrial, errors: ErrorCounts, text: str | None = None, weight: float = 1
) -> Measurement:
    """Return an uncapped error rate, which a looping recogniser inflates. `text` is as for `_get_warning`."""
    measurement = Measurement(errors.percent, errors._asdict(), weight, _get_warning(trial, text))
    reference = _get_transcript(trial, "target") if text is None else text
    if has_repetition_loop(_get_transcript(trial)) and not has_repetition_loop(reference):
        return replace(measurement, warning="the transcript loops, which inflates WER", warning_kind="recogniser-loop")
    return measurement


class Wer:
    """The paper's WER. Its reference is the same recogniser's transcript of the clean target."""

    label, unit, direction, digits = "WER", "%", "lower", 1
    column_priority: int | None = None
    ranking_metric: str | None = "wer-capped"
    warning_tolerances = MappingProxyType({"recogniser-loop": 0.1})
    value_range: tuple[float, float | None] = (0.0, None)
    needs: tuple[str, ...] = ("recogniser:output", "recogniser:target")
    language_versions = LANGUAGE_VERSIONS

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        errors = _count_output_errors(trial, "target")
        return errors and _measure_uncapped(trial, errors)


class CappedWer(Wer):
    label = "Capped WER"
    column_priority = 1
    value_range = (0.0, 100.0)

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        errors = _count_output_errors(trial, "target")
        return errors and Measurement(min(errors.percent, 100), warning=_get_warning(trial))


class PooledWer(Wer):
    label = "Pooled WER"
    ranking_metric = None

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        errors = _count_output_errors(trial, "target")
        return errors and _measure_uncapped(trial, errors, weight=errors.words)


class EnglishWer(Wer):
    label = "English WER"
    ranking_metric = None
    language_versions = {}

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        if trial.language != "en":
            return None
        normalise = load_whisper_normaliser(english=True)
        reference, hypothesis = normalise(_get_transcript(trial, "target")), normalise(_get_transcript(trial))
        errors = count_errors(reference, hypothesis, "en", tokenise_paper)
        return errors and _measure_uncapped(trial, errors)


class TextWer(Wer):
    """WER against the suite's `text`. Its spelling differs from a recogniser's, so both sides are normalised."""

    label, needs = "Text WER", ("recogniser:output", "text")
    ranking_metric = None

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        errors = count_errors(trial.text, _get_transcript(trial), trial.language, tokenise_whisper)
        return errors and _measure_uncapped(trial, errors, trial.text)


class Loop:
    label, unit, direction, binary = "ASR loops", "%", "lower", True
    column_priority = None
    needs = ("recogniser:output",)

    def measure(self, trial: JudgedTrial) -> float:
        return 100 * has_repetition_loop(_get_transcript(trial))


class ContentSwitch:
    """Whether the output's words are closer to an interferer's than to the target's."""

    label, unit, direction, digits, binary = "C-sw.", "%", "lower", 2, True
    column_priority = 9
    wrong_talker_threshold = 50
    needs = ("recogniser:output", "recogniser:target", "recogniser:interferer")
    language_versions = LANGUAGE_VERSIONS

    def measure(self, trial: JudgedTrial) -> Measurement | None:
        target_errors = _count_output_errors(trial, "target")
        interferer_wers = [
            errors.percent for name in trial.interferers if (errors := _count_output_errors(trial, name))
        ]
        if not target_errors or not interferer_wers:
            return None
        is_switched = trial.silent or min(interferer_wers) < target_errors.percent
        counts = {"target_wer": target_errors.percent, "interferer_wer": min(interferer_wers)}
        return Measurement(100 * is_switched, counts, warning=_get_warning(trial))
