"""Running the judges on the clips that the metrics need."""

from collections.abc import Iterable, Sequence

from ..._config.parts import Part, PartFactory
from ..._datasets.suites import LoadedTrial
from ...errors import InputError
from ..inference import TrialRecord, execute_requests
from ..part_executor import PartExecutor
from .resolution import ResolvedMetric

RECOGNISER = "recogniser"  # the role whose verdicts are transcripts


def judge_trials(
    executor: PartExecutor, parts: PartFactory, pairs: Iterable[tuple[TrialRecord, Sequence[ResolvedMetric]]]
) -> None:
    """Add to each record the verdicts that its metrics need. A judge that fails on a clip fails the trial."""
    requests = []
    for record, metrics in pairs:
        trial = record.trial
        required_judges = {
            (role, name): metric.judges[role]
            for metric in metrics
            for role, clip in metric.judge_inputs
            for name in (trial.interferers if clip == "interferer" else [clip])
        }
        for (role, name), judge in required_judges.items():
            if clip := record.clip if name == "output" else trial.clips.get(name):
                requests.append((clip, get_judge_for_language(parts, role, judge, trial.language), record, role, name))
    requests.sort(key=lambda request: request[0].length)  # a recogniser's batch takes as long as its longest clip
    results = execute_requests(executor, [(judge, (clip,)) for clip, judge, *_ in requests])
    for (_, _, record, role, name), result in zip(requests, results, strict=True):
        if record.add_result(f"judge:{role}", result):
            record.judge_outputs[role, name] = result.value


def check_languages(
    executor: PartExecutor, parts: PartFactory, metrics: Sequence[ResolvedMetric], trials: Sequence[LoadedTrial]
) -> None:
    """Try each judge on one clip of each language, so that one that lacks a language refuses before the run."""
    examples = {trial.language: trial for trial in trials if trial.language and not trial.error_message}
    for role, judge in {role: judge for metric in metrics for role, judge in metric.judges.items()}.items():
        for language, trial in examples.items():
            if (variant := get_judge_for_language(parts, role, judge, language)) is not judge:
                executor.run(variant, [(trial.clips.get("target") or trial.clips["mixture"],)])


def get_judge_for_language(parts: PartFactory, role: str, judge: Part, language: str | None) -> Part:
    """The judge configured for `language`, which is None for English. Most judges but recognisers take any language."""
    if language is None:
        return judge
    if judge.options and "language" in type(judge.options).model_fields:
        return parts.get_variant(judge, language=language)
    if role != RECOGNISER:
        return judge
    entries = parts.registry.get_registrations("judge")
    multilingual_judges = [
        name for name, entry in entries.items() if entry.options and "language" in entry.options.model_fields
    ]
    raise InputError(
        f"Some trials are in the language '{language}', but the {judge} has no option `language`. "
        f"Give --judges a panel whose recogniser is one of these: {', '.join(multilingual_judges)}."
    )
