"""Calling metrics on one trial's outputs, in this process or in a worker."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._cache.file_cache import Cache, Clip
from ..._datasets.suites import LoadedTrial
from ..._plugins.import_isolation import ImportScope
from ...audio.samples import NARROW_RATE, RATE, Audio
from ...contracts.scoring import Measurement, Metric, MetricTraits
from ...errors import PLUGIN_ERRORS, InputError, format_exception
from ..inference import TrialRecord


class MetricRequest(NamedTuple):
    """One metric on one output of one trial."""

    metric: Metric
    scope: ImportScope
    traits: MetricTraits
    trial: LoadedTrial
    output: Clip
    record: TrialRecord | None = None  # for its verdicts and timings, which are not sent to a worker
    is_cached: bool = False


class MetricResult(NamedTuple):
    measurement: Measurement | None = None  # None where the value is undefined
    failure: str | None = None


def evaluate_metrics(cache: Cache, requests: Sequence[MetricRequest]) -> list[MetricResult]:
    results = []
    for request in requests:
        try:
            with request.scope.activate():
                return_value = request.metric.measure(_JudgedTrial(cache, request))
            results.append(MetricResult(validate_measurement(return_value, request.traits)))
        except PLUGIN_ERRORS as error:
            results.append(MetricResult(failure=format_exception(error)))
    return results


def validate_measurement(return_value: Any, traits: MetricTraits) -> Measurement | None:
    """A metric's `return_value`, as plain numbers that the store accepts."""
    if return_value is None:
        return None
    measurement = return_value if isinstance(return_value, Measurement) else Measurement(return_value)
    value, weight = float(measurement.value), float(measurement.weight)
    counts = {str(name): float(count) for name, count in measurement.counts.items()}
    if not math.isfinite(value) or not 0 <= weight < math.inf:
        raise InputError(f"its value is {value}, with weight {weight}; return None where it is undefined")
    if not all(map(math.isfinite, counts.values())):
        raise InputError("a count is not finite")
    if traits.binary and value not in (0, 100):
        raise InputError(f"it is `binary`, so its value must be 0 or 100, not {value:g}")
    warning = measurement.warning and str(measurement.warning)
    return Measurement(value, counts, weight, warning, str(measurement.warning_kind))


class _JudgedTrial:
    """The contract `JudgedTrial`. It reads a clip only when the metric asks for it."""

    def __init__(self, cache: Cache, request: MetricRequest) -> None:
        traits, self._trial, self._output = request.traits, request.trial, request.output
        self._record, self._is_cached = request.record, request.is_cached
        self._read = cache.get_shared_samples if traits.parallel else cache.copy_samples
        self.rate = NARROW_RATE if traits.native_rate and self._trial.rate == NARROW_RATE else RATE
        self.text, self.language = self._trial.text or "", self._trial.language or "en"
        self.silent = self._output.silent

    def __getattr__(self, name: str) -> Audio:
        if not (clip := self._output if name == "output" else self._trial.clips.get(name)):
            raise AttributeError(f"the trial has no '{name}'; list the references that a metric uses in `needs`")
        audio = vars(self)[name] = self._read(clip, self.rate)
        return audio

    @property
    def interferers(self) -> Mapping[str, Audio]:
        return _Interferers(self, self._trial.interferers)

    @property
    def processing_seconds(self) -> float | None:
        return self._get_timed_record().processing_seconds

    @property
    def hardware(self) -> str:
        return self._get_timed_record().hardware or ""

    def verdict(self, judge: str, clip: str = "output") -> Any:
        if (judge, clip) not in self._get_record().judge_outputs:
            raise InputError(f"add '{judge}:{clip}' to its `needs`")
        return self._get_record().judge_outputs[judge, clip]

    def _get_timed_record(self) -> TrialRecord:
        if self._is_cached:
            raise InputError("it uses timings, which differ between runs, so register it without `cache=True`")
        return self._get_record()

    def _get_record(self) -> TrialRecord:
        if self._record is None:
            raise InputError("a `parallel` metric can use only the trial's audio and text")
        return self._record


class _Interferers(Mapping[str, Audio]):
    """Most metrics need only the names, so the audio is read on demand."""

    def __init__(self, trial: _JudgedTrial, names: Sequence[str]) -> None:
        self._trial, self._names = trial, names

    def __getitem__(self, name: str) -> Audio:
        if name not in self._names:
            raise KeyError(name)
        return getattr(self._trial, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
