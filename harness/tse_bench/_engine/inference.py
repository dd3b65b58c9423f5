"""Running systems on a batch of trials, one stage at a time, so that systems share the work they have in common."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from .._cache.file_cache import Clip
from .._config.parts import Part
from .._config.systems import System
from .._datasets.channels import Channels
from .._datasets.cues import LoadedCues
from .._datasets.suites import LoadedTrial
from ..audio.samples import RATE
from ..contracts.cues import ALL_CUES, REFERENCE_INDEX
from ..contracts.scoring import Measurement
from ..errors import InputError
from .call_results import Call, CallResult, StoredCandidate
from .oracle import select_by_references
from .part_executor import PartExecutor
from .windowing import join_results, split_channels, split_mixture


@dataclass(slots=True)
class TrialRecord:
    """The state of one trial under one system. Each stage adds to it, until one fails."""

    trial: LoadedTrial
    failure: str | None = None
    clip: Clip | None = None
    rate: int = RATE
    choices: dict[str, Any] = field(default_factory=dict)
    tokens: list[int] = field(default_factory=list)
    candidates: list[StoredCandidate] = field(default_factory=list)
    judge_outputs: dict[tuple[str, str], Any] = field(default_factory=dict)  # by role and clip name
    measurements: dict[str, Measurement | None] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)  # in seconds, by stage
    notes: tuple[str, ...] = ()  # on reading an external output
    hardware: str = ""  # the CPU or GPU models on which the system's stages ran
    enhanced_mixture: Clip | None = None

    @property
    def mixture(self) -> Clip:
        """The mixture as the system's parts receive it."""
        return self.enhanced_mixture or self.trial.clips["mixture"]

    @property
    def enrollment(self) -> Clip | None:
        return self.trial.clips.get("enrollment")

    @property
    def processing_seconds(self) -> float | None:
        """The time of the system's stages, or None if none ran here or the time of one is unknown."""
        stages = [seconds for stage, seconds in self.timings.items() if not stage.startswith("judge:")]
        return sum(stages) if stages and not math.isnan(sum(stages)) else None

    def add_result(self, stage: str, result: CallResult) -> bool:
        """Record the time and any failure of `result`, and return whether the trial continues."""
        self.timings[stage] = self.timings.get(stage, 0) + result.seconds
        if result.hardware and not stage.startswith("judge"):
            self.hardware = " + ".join(sorted({*self.hardware.split(" + "), result.hardware} - {""}))
        self.failure = self.failure or result.failure
        return not self.failure

    def set_output(self, clip: Clip | None, details: dict[str, Any]) -> None:
        self.clip, self.rate, self.tokens = clip, details["rate"], details["tokens"]
        self.choices |= details["choices"]


type _Pairs = list[tuple[System, TrialRecord]]
type _Stage = Callable[[PartExecutor, _Pairs], None]


def execute_requests(executor: PartExecutor, requests: Iterable[tuple[Part, Call]]) -> list[CallResult]:
    """The results of `requests` in their order. Each part receives all of its calls at once."""
    queues: dict[Part, dict[int, Call]] = defaultdict(dict)
    for index, (part, call) in enumerate(requests):
        queues[part][index] = call
    results: dict[int, CallResult] = {}
    for part, queue in queues.items():
        results.update(zip(queue, executor.run(part, list(queue.values())), strict=True))
    return [results[index] for index in range(len(results))]


def run_systems(
    executor: PartExecutor, systems: Sequence[System], trials: Sequence[LoadedTrial]
) -> list[list[TrialRecord]]:
    """Run `systems`. Returns each one's records, in the order of `trials`."""
    records = [[TrialRecord(trial, trial.error_message) for trial in trials] for _ in systems]
    # Trial by trial, so that calls with the same mixture meet in a batch.
    pairs = [pair for column in zip(*records, strict=True) for pair in zip(systems, column, strict=True)]
    stages = [
        _enhance_mixture,
        _run_extractors,
        _run_separators,
        _run_selectors,
        _enhance_output,
        _apply_oracle,
        _run_generators,
        _apply_gates,
    ]
    _run_stages(executor, stages, pairs)
    for _, record in pairs:
        if record.failure:
            record.clip = None
    return records


def select_external_candidates(executor: PartExecutor, system: System, records: list[TrialRecord]) -> None:
    """Set the output of each of `records` that has only candidates, as `System.from_external_separator` describes."""
    _run_stages(executor, [_run_selectors, _apply_oracle], [(system, record) for record in records if not record.clip])


def run_whole_suite_extractors(
    executor: PartExecutor, systems: Sequence[System], trials: Sequence[LoadedTrial]
) -> None:
    """Call each `whole_suite` extractor once on all `trials`. The batches then read its stored results."""
    pairs = []
    for system in systems:
        if routes := {
            name: route for name, route in system.candidates.items() if route.extractor.registration.whole_suite
        }:
            partial_system = System("", None, routes, enhancer_before=system.enhancer_before, window=system.window)
            pairs += [(partial_system, TrialRecord(trial, trial.error_message)) for trial in trials]
    _run_stages(executor, [_enhance_mixture, _run_extractors], pairs)


def build_extractor_call(extractor: Part, mixture: Clip | Channels, enrollment: Clip | None, cues: LoadedCues) -> Call:
    """Return a call with only those of `cues` that `extractor` declares, so that no other enters its cache key."""
    if not (names := [name for name in extractor.cues if name != "enrollment"]):
        return mixture, enrollment
    available = {**cues, REFERENCE_INDEX: mixture.reference_index if isinstance(mixture, Channels) else 0}
    declared = {name: available[name] for name in names if name != ALL_CUES}
    return mixture, enrollment, {**cues, **declared} if ALL_CUES in names else declared


def _run_stages(executor: PartExecutor, stages: Sequence[_Stage], pairs: _Pairs) -> None:
    """Each stage receives the `pairs` that have not failed, and skips the systems that lack its part."""
    for stage in stages:
        stage(executor, [(system, record) for system, record in pairs if not record.failure])


def _call_parts(
    executor: PartExecutor, stage_name: str, requests: Sequence[tuple[TrialRecord, Part, Call]]
) -> Iterable[tuple[int, TrialRecord, CallResult]]:
    """Execute `requests`, and yield the index, record and result of each whose trial has not failed."""
    results = execute_requests(executor, ((part, call) for _, part, call in requests))
    for index, ((record, _, _), result) in enumerate(zip(requests, results, strict=True)):
        if record.add_result(stage_name, result):
            yield index, record, result


def _enhance_mixture(executor: PartExecutor, pairs: _Pairs) -> None:
    requests = [
        (record, system.enhancer_before, (record.mixture,)) for system, record in pairs if system.enhancer_before
    ]
    for _, record, result in _call_parts(executor, "enhancer", requests):
        record.enhanced_mixture = result.clip
        record.choices |= result.value["choices"]


def _run_extractors(executor: PartExecutor, pairs: _Pairs) -> None:
    routes = [(system, record, name, route) for system, record in pairs for name, route in system.candidates.items()]
    views = iter(
        execute_requests(executor, ((route.view, (record.enrollment,)) for _, record, _, route in routes if route.view))
    )
    pending_routes, requests = [], []
    for system, record, name, route in routes:
        enrollment = next(views) if route.view else CallResult(record.enrollment)
        if record.add_result("extractor", enrollment):
            windows: Sequence[Clip | Channels]
            if route.extractor.has_all_channels and record.trial.channels:
                windows = split_channels(executor.cache, record.trial.channels, system.window)
            else:
                windows = split_mixture(executor.cache, record.mixture, system.window)
            pending_routes.append((system, record, name, len(windows)))
            for window in windows:
                call = build_extractor_call(route.extractor, window, enrollment.clip, record.trial.cues)
                requests.append((route.extractor, call))
    results = iter(execute_requests(executor, requests))
    for system, record, name, window_count in pending_routes:
        result = join_results(executor.cache, record.mixture, system.window, list(islice(results, window_count)))
        if not record.add_result("extractor", result):
            continue
        if not (system.selector or system.oracle):
            record.set_output(result.clip, result.value)
            record.candidates = result.copy_candidates()
            for candidate in record.candidates:
                if candidate.clip == record.clip:
                    record.choices.setdefault("candidate", candidate.name)
        elif result.candidates:
            extractor = system.candidates[name].extractor
            record.failure = f"{extractor}: it gives `Output.candidates`, so its recipe may have no selector"
        elif result.clip:
            record.candidates.append(StoredCandidate(name, result.clip, result.value))


def _run_separators(executor: PartExecutor, pairs: _Pairs) -> None:
    requests = [(record, system.separator, (record.mixture,)) for system, record in pairs if system.separator]
    for _, record, result in _call_parts(executor, "separator", requests):
        record.candidates = result.copy_candidates()


def _run_selectors(executor: PartExecutor, pairs: _Pairs) -> None:
    requests = [
        (
            record,
            system.selector,
            ([candidate.clip for candidate in record.candidates], record.mixture, record.enrollment),
        )
        for system, record in pairs
        if system.selector
    ]
    for _, record, result in _call_parts(executor, "selector", requests):
        _select_candidate(record, result.value.index(max(result.value)), result.value)


def _enhance_output(executor: PartExecutor, pairs: _Pairs) -> None:
    """An oracle chooses only when the system has finished, so all of its candidates are enhanced."""
    owners: list[StoredCandidate | None] = []
    requests: list[tuple[TrialRecord, Part, Call]] = []
    for system, record in pairs:
        if system.enhancer_after:
            for candidate in record.candidates if system.oracle else [None]:
                owners.append(candidate)
                requests.append((record, system.enhancer_after, ((candidate or record).clip,)))
    for index, record, result in _call_parts(executor, "enhancer", requests):
        if (candidate := owners[index]) and result.clip:
            candidate.clip, candidate.details = result.clip, result.value
        else:
            record.set_output(result.clip, result.value)


def _apply_oracle(executor: PartExecutor, pairs: _Pairs) -> None:
    for system, record in pairs:
        if system.oracle:
            clips = [candidate.clip for candidate in record.candidates]
            try:
                index, scores = select_by_references(executor.cache, record.trial, clips, permute=not system.candidates)
                _select_candidate(record, index, scores)
            except InputError as error:
                record.failure = str(error)


def _select_candidate(record: TrialRecord, index: int, scores: Sequence[float]) -> None:
    for candidate, score in zip(record.candidates, scores, strict=True):
        candidate.score = score
    selected = record.candidates[index]
    record.set_output(selected.clip, selected.details)
    record.choices["candidate"] = selected.name


def _run_generators(executor: PartExecutor, pairs: _Pairs) -> None:
    requests = [
        (record, system.generator, (record.mixture, record.enrollment, record.clip, system.grounding))
        for system, record in pairs
        if system.generator
    ]
    for _, record, result in _call_parts(executor, "generator", requests):
        record.set_output(result.clip, result.value)


def _apply_gates(executor: PartExecutor, pairs: _Pairs) -> None:
    silent_clips = []
    requests: list[tuple[TrialRecord, Part, Call]] = []
    for system, record in pairs:
        if system.gate and record.clip:
            silent_clips.append(executor.cache.put_audio(np.zeros(record.clip.length, np.float32)))
            requests.append((record, system.gate, ([record.clip, silent_clips[-1]], record.mixture, record.enrollment)))
    for index, record, result in _call_parts(executor, "gate", requests):
        output_score, silence_score = result.value
        record.choices |= {"gate_score": output_score, "muted": silence_score > output_score}
        if record.choices["muted"]:
            record.clip = silent_clips[index]
