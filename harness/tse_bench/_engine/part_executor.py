"""Calling a part on many inputs, with deduplication, caching, batching and isolation of failures.

Every result is stored in the workspace. The key of an uncached part includes the command's nonce, so that only this
command's processes, or a command that resumes it, can find the result.
"""

import functools
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any

from .._cache.file_cache import Cache, Clip
from .._cache.keys import compute_cache_key
from .._config.parts import METHODS, Part, PartFactory
from .._datasets.channels import Channels
from .._datasets.cues import CueFile, copy_cues
from ..audio.samples import RATE, is_silent, normalise_extreme_level
from ..contracts.systems import HasBatchSize
from ..errors import PLUGIN_ERRORS, InputError, format_exception
from ..utils.digests import compute_digest
from .call_results import Call, CallResult, convert_return_value
from .hardware import describe_gpu_environment, get_hardware_name

DEFAULT_BATCH_SIZE = 8
_MAX_BATCH_SAMPLES = 100 * 60 * RATE

type _TimedValue = tuple[Any, float]  # a return value or an exception, and the seconds that it took


class PartExecutor:
    """Executes the calls of one command. `report_stage` receives the kind and name of each part that starts work."""

    def __init__(self, cache: Cache, report_stage: Callable[[str], None] = lambda _: None) -> None:
        self.cache, self._report_stage = cache, report_stage
        self.compute_seconds = 0.0  # spent in parts, excluding their loading
        self.failures: dict[str, CallResult] = {}  # in memory only, so that the next command retries them
        self.resumed_nonces: dict[str, str] = {}  # by `Part.identity`: the nonce of an interrupted command
        self._cache_keys: dict[tuple[Part, bool], str] = {}
        self._cue_copies = ExitStack()

    def run(self, part: Part, calls: Sequence[Call]) -> list[CallResult]:
        """The result of `part` for each of `calls`. The part is loaded only if some result is not stored."""
        keys = self.compute_call_keys(part, calls)
        call_by_key = dict(zip(keys, calls, strict=True))
        results = {key: result for key in call_by_key if (result := self.read_result(key) or self.failures.get(key))}
        if missing_calls := {key: call for key, call in call_by_key.items() if key not in results}:
            self._report_stage(f"{part.registration.kind} {part.name}")
            groundings = {argument for call in calls for argument in call if isinstance(argument, Part)}
            used_parts = [part, *groundings]
            part_keys = list(map(self.get_part_key, used_parts))
            for used_part in used_parts:
                _ = used_part.instance
                used_part.disable_cache_if_modified()
            if part_keys != list(map(self.get_part_key, used_parts)):  # loading revealed another device or source
                return self.run(part, calls)
            timed_values = self._call_part(part, list(missing_calls.values()))
            with self._cue_copies:
                for (key, call), (value, seconds) in zip(missing_calls.items(), timed_values, strict=True):
                    results[key] = self._store_result(key, used_parts, call, value, seconds)
                    self.compute_seconds += seconds
        return [results[key] for key in keys]

    def get_part_key(self, part: Part) -> str:
        """The key that, together with the content of a call's inputs, identifies its result."""
        if not part.is_cached:
            return compute_digest(part.identity, self.resumed_nonces.get(part.identity, part.factory.nonce))
        if (state := (part, part.factory.is_device_resolved)) not in self._cache_keys:
            device_type = self._get_device_type(part.factory) if self._takes_device(part) else None
            self._cache_keys[state] = compute_cache_key(part.identity, device_type)
        return self._cache_keys[state]

    def compute_call_keys(self, part: Part, calls: Sequence[Call]) -> list[str]:
        part_key = self.get_part_key(part)
        return [compute_digest(part_key, list(map(self._serialise_argument, call))) for call in calls]

    def _serialise_argument(self, argument: object) -> object:
        """The argument's content as a JSON value, without any path."""
        if isinstance(argument, dict):
            return {
                name: (cue.digest, cue.suffix) if isinstance(cue, CueFile) else cue for name, cue in argument.items()
            }
        return self.get_part_key(argument) if isinstance(argument, Part) else argument

    def read_result(self, key: str) -> CallResult | None:
        """The stored result under `key`, or None if it or any of its audio is missing."""
        if not (record := self.cache.get_record(key)):
            return None
        result = CallResult.from_record(record)
        digests = filter(None, (name for clip in result.clips for name in (clip.digest, clip.narrowband_digest)))
        return result if all(map(self.cache.has_audio, digests)) else None

    def _store_result(self, key: str, used_parts: list[Part], call: Call, value: Any, seconds: float) -> CallResult:
        part = used_parts[0]
        if getattr(part.instance, "loads_in_every_call", False):
            seconds = math.nan  # its processing time is unknown, and so is that of any sum of stages
        try:
            if self.cache.is_persistent:
                for used_part in used_parts:
                    used_part.check_declared_files()
            if isinstance(value, BaseException):
                raise value
            result = convert_return_value(self.cache, part, call, value)
        except PLUGIN_ERRORS as error:
            if isinstance(error, OSError) and error is not value:  # writing to the cache failed, as on a full disk
                raise
            self.failures[key] = CallResult(seconds=seconds, failure=f"{part}: {format_exception(error)}")
            return self.failures[key]
        result = replace(result, seconds=seconds, hardware=get_hardware_name(part))
        is_temporary = not all(used_part.is_cached for used_part in used_parts)
        self.cache.put_record(key, result.to_record() | {"is_temporary": is_temporary})
        return result

    def _takes_device(self, part: Part) -> bool:
        """Whether the factory has a `device` parameter. It is cached, since importing the factory may import torch."""
        if not isinstance(part.registration.factory, str):
            return part.takes_device
        key = compute_cache_key("takes_device", part.registration.factory, part.source_hashes)
        if not (record := self.cache.get_record(key)):
            self.cache.put_record(key, record := {"value": part.takes_device})
        return bool(record["value"])

    def _get_device_type(self, factory: PartFactory) -> str:
        """Such as "cpu" or "cuda". It is cached for each GPU environment, since resolving `auto` imports torch."""
        if factory.requested_device not in factory.registry.get_registrations("device"):
            return factory.device.partition(":")[0]
        key = compute_cache_key("device", factory.requested_device, describe_gpu_environment())
        record = self.cache.get_record(key)
        if record and not factory.is_device_resolved:
            return str(record["value"])
        device_type = factory.resolve_device().partition(":")[0]
        if record != {"value": device_type}:
            self.cache.put_record(key, {"value": device_type})
        return device_type

    def _call_part(self, part: Part, calls: list[Call]) -> Iterator[_TimedValue]:
        """Yield each call's return value or exception as soon as it is available."""
        instance = part.instance
        method_name = next(name for name in reversed(METHODS[part.registration.kind]) if hasattr(instance, name))
        method = getattr(instance, method_name)
        if method_name.endswith("_all"):
            inputs = (tuple(self._load_arguments(part, call)) for call in calls)
            yield from _call_streaming(part, method, inputs, len(calls))
        elif method_name == "judge" or method_name.endswith("_batch"):
            function = functools.partial(_judge_non_silent, instance) if method_name == "judge" else method
            batch_size = instance.batch_size if isinstance(instance, HasBatchSize) else DEFAULT_BATCH_SIZE
            if not issubclass(type(batch_size), Integral) or batch_size < 1:
                raise InputError(f"{part}: batch_size must be a positive integer, got {batch_size!r}.")
            for batch in itertools.batched(calls, batch_size, strict=False):
                yield from self._call_batch(part, function, batch)
        else:
            for call in calls:
                arguments = self._load_arguments(part, call)
                cues = arguments.pop() if isinstance(call[-1], dict) else {}
                yield _call_timed(part, functools.partial(method, **cues), arguments)

    def _call_batch(self, part: Part, function: Callable[..., Any], calls: Sequence[Call]) -> Iterator[_TimedValue]:
        """Bisect a batch with more than `_MAX_BATCH_SAMPLES`, and a failing one until the failing call is alone.

        The latter also recovers from out-of-memory (OOM).
        """

        def call_and_check_count(*columns: list[Any]) -> list[Any]:
            cues = {}
            if isinstance(calls[0][-1], dict):
                columns, cue_rows = columns[:-1], columns[-1]
                cues = {name: [row.get(name) for row in cue_rows] for name in set().union(*cue_rows)}
            if len(values := list(function(*columns, **cues))) != len(calls):
                raise InputError(f"it returned {len(values)} results for {len(calls)} inputs")
            return values

        sample_count = sum(argument.length for call in calls for argument in call if isinstance(argument, Clip))
        if len(calls) == 1 or sample_count <= _MAX_BATCH_SAMPLES:
            rows = (self._load_arguments(part, call) for call in calls)
            values, seconds = _call_timed(part, call_and_check_count, list(map(list, zip(*rows, strict=True))))
            if not isinstance(values, BaseException):
                yield from ((value, seconds / len(calls)) for value in values)
                return
            if len(calls) == 1:
                yield values, seconds
                return
            del values  # its traceback references the batch's memory
        yield from self._call_batch(part, function, calls[: len(calls) // 2])
        yield from self._call_batch(part, function, calls[len(calls) // 2 :])

    def _load_arguments(self, part: Part, call: Sequence[Any]) -> list[Any]:
        """The arguments that `part` receives: a private copy of each clip at its rate, and a grounding's instance."""

        def load_argument(argument: Any) -> Any:
            if isinstance(argument, Clip):
                return self.cache.copy_samples(argument, part.rate)
            if isinstance(argument, Channels):
                return argument.copy_samples(self.cache, part.rate)
            if isinstance(argument, dict):
                return copy_cues(argument, self._cue_copies)
            if isinstance(argument, list):
                return self._load_arguments(part, argument)
            if (
                argument
                and argument.registration.scope.plugin_file
                and argument.registration.scope is not part.registration.scope
            ):
                return _GroundingProxy(argument)
            return argument and argument.instance

        return [load_argument(argument) for argument in call]


class _GroundingProxy:
    """Activates a grounding's import scope while a generator from another plugin calls its `prepare`."""

    def __init__(self, part: Part) -> None:
        self._instance, self.prepare = part.instance, part.registration.scope.activate()(part.instance.prepare)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instance, name)


def _call_timed(part: Part, function: Callable[..., Any], arguments: Sequence[Any]) -> _TimedValue:
    start_time = time.perf_counter()
    try:
        with part.registration.scope.activate():
            start_time = time.perf_counter()
            value = function(*arguments)
            # A separator may be a generator function, which computes only when it is consumed.
            return list(value) if isinstance(value, Iterator) else value, time.perf_counter() - start_time
    except PLUGIN_ERRORS as error:
        return error, time.perf_counter() - start_time


def _call_streaming(
    part: Part, function: Callable[[Any], Iterable[Any]], inputs: Iterable[Any], input_count: int
) -> Iterator[_TimedValue]:
    """The `input_count` results of an `extract_all`. If it raises or ends early, all remaining inputs fail.

    The wait for each result is divided among the inputs that it has consumed and not yet answered.
    """
    seconds_per_input = 0.0  # cumulative
    start_offsets = deque[float]()  # `seconds_per_input` when each pending input was consumed

    def track_inputs() -> Iterator[Any]:
        for item in inputs:
            start_offsets.append(seconds_per_input)
            yield item

    def generate_values() -> Iterator[Any]:
        yield from function(track_inputs())
        raise InputError("its `extract_all` returned fewer results than it had inputs")

    stream, value = generate_values(), None
    for _ in range(input_count):
        next_value, seconds = _call_timed(part, next, [stream])
        value = value if isinstance(next_value, StopIteration) else next_value
        seconds_per_input += seconds / max(1, len(start_offsets))
        yield value, seconds_per_input - start_offsets.popleft() if start_offsets else seconds


def _judge_non_silent(judge: Any, clips: list[Any]) -> list[Any]:
    """The judge's output for each clip, with its `silence` attribute in place of the output for a silent one."""
    non_silent_indices = [index for index, clip in enumerate(clips) if not is_silent(clip)]
    outputs = (
        list(judge.judge([normalise_extreme_level(clips[index]) for index in non_silent_indices]))
        if non_silent_indices
        else []
    )
    if len(outputs) != len(non_silent_indices):
        raise InputError(f"judge() returned {len(outputs)} verdicts for {len(non_silent_indices)} clips")
    output_by_index = dict(zip(non_silent_indices, outputs, strict=True))
    return [output_by_index.get(index, getattr(judge, "silence", None)) for index in range(len(clips))]
