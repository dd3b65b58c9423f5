"""Running a system on inputs of a fixed length, and deriving its costs."""

import gc
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tse_bench import RATE, Audio, Bench, InputError, Source, Suite, Trial, load_audio
from tse_bench.contracts.costs import COSTS, Cost
from tse_bench.contracts.cues import Cue
from tse_bench.loaded_system import LoadedSystem
from tse_bench.results import Profile

from ..diagnosis import measure_look_ahead

CLIP_SECONDS = 4
DEFAULT_TRIAL_COUNT = 4

_TRACED_COSTS = ("parameters", "macs", "peak-memory")
_GAIN_STEP = 1e-3


class _Inputs(NamedTuple):
    mixture: Audio
    enrollment: Audio | None
    cues: Mapping[str, Cue]

    @classmethod
    def from_trial(cls, trial: Trial) -> Self:
        enrollment = None if trial.enrollment is None else _load_clip(trial.enrollment)
        return cls(_load_clip(trial.mixture), enrollment, trial.cues)


def profile_systems(
    bench: Bench,
    *systems: str | Path,
    overrides: Mapping[str, object] | None = None,
    models: str | Path | None = None,
    suite: str | Path | Suite | None = None,
    limit: int | None = None,
    **suite_options: Any,
) -> list[Profile]:
    """Measure the costs of each system, store them in the workspace, and return the profiles.

    Args:
        bench: The workspace, its plugins and the device.
        systems: Names or recipe files.
        overrides: As for `Bench.run`, and so are `models` and `suite_options`.
        suite: Gives the mixtures and enrollments, which are cut or repeated to `CLIP_SECONDS`.
        limit: How many of its trials to use, by default `DEFAULT_TRIAL_COUNT`.

    Raises:
        SystemFailure: If a system gives no usable output.
    """
    if not systems:
        raise InputError("Name at least one system.")
    pending_systems = bench.load_systems(*systems, overrides=overrides, models=models)
    selected_suite = bench.suite(suite, limit=DEFAULT_TRIAL_COUNT if limit is None else limit, **suite_options)
    inputs = list(map(_Inputs.from_trial, selected_suite.trials))
    description = f"{selected_suite.title}, in clips of {CLIP_SECONDS} s"
    profiles = []
    while pending_systems:
        system = pending_systems.pop(0)
        gc.collect()  # frees the previous system, with what it has cached of these inputs
        bench.progress.print_message(f"Profiling {system.name}")
        system.bind_channel_count(selected_suite.trials[0])
        costs = [
            cost if cost.is_known else system.declared_costs.get(cost.name, cost)
            for cost in _measure_costs(system, inputs)
        ]
        profiles.append(system.store_profile(costs, description))
    return profiles


def _load_clip(source: Source) -> Audio:
    return np.resize(load_audio(source), CLIP_SECONDS * RATE)


def _measure_costs(system: LoadedSystem, inputs: Sequence[_Inputs]) -> list[Cost]:
    if system.has_all_channels:
        return [Cost(name, note="it takes all channels, and the inputs have one") for name in COSTS]
    # Each call gets a slightly different gain, so that a part cannot answer from a cache of its own.
    gains = (np.float32(1 - _GAIN_STEP) ** index for index in itertools.count())

    def vary_inputs(selected_inputs: Sequence[_Inputs]) -> Iterator[_Inputs]:
        for (mixture, enrollment, cues), gain in zip(selected_inputs, gains, strict=False):
            yield _Inputs(gain * mixture, None if enrollment is None else gain * enrollment, cues)

    instances = system.instances
    for mixture, enrollment, cues in vary_inputs(inputs[:1]):  # the warm-up
        system.extract(mixture, enrollment, cues=cues)
    rtf = _measure_rtf(system, list(vary_inputs(inputs)))
    traced_costs = _trace_costs(system, instances, list(vary_inputs(inputs)))
    return [*traced_costs, _measure_look_ahead(system, inputs[0]), rtf]


def _measure_rtf(system: LoadedSystem, inputs: Sequence[_Inputs]) -> Cost:
    total_seconds = 0.0
    for mixture, enrollment, cues in inputs:
        _, seconds, hardware = system.extract(mixture, enrollment, cues=cues)
        if seconds is None:
            return Cost("warm-rtf", note="its time includes its loading")
        total_seconds += seconds
    note = f"timed on {hardware}, and holds only there"
    return Cost("warm-rtf", total_seconds / (CLIP_SECONDS * len(inputs)), note=note)


def _trace_costs(system: LoadedSystem, instances: Sequence[object], inputs: Sequence[_Inputs]) -> list[Cost]:
    from .torch_trace import TorchTrace

    trace = TorchTrace(instances)
    for mixture, enrollment, cues in inputs:
        with trace.record():
            system.extract(mixture, enrollment, cues=cues, report_stage=trace.begin_stage)
    if trace.unobserved_work:
        return [Cost(name, note=trace.unobserved_work[0]) for name in _TRACED_COSTS]
    parameters = Cost("parameters", trace.parameter_count / 1e6)
    if trace.mac_count and not trace.parameter_count:
        parameters = Cost("parameters", note="its weights are not instances of torch.nn.Parameter")
    macs = Cost("macs", trace.mac_count / (CLIP_SECONDS * len(inputs)) / 1e9)
    if trace.uncounted_operators:
        macs = Cost("macs", note=f"there is no formula for {', '.join(sorted(trace.uncounted_operators))}")
    return [parameters, macs, Cost("peak-memory", trace.peak_bytes / 1e6)]


def _measure_look_ahead(system: LoadedSystem, inputs: _Inputs) -> Cost:
    mixture, enrollment, cues = inputs
    look_ahead = measure_look_ahead(
        lambda changed: system.extract(changed, enrollment, cues=cues).output.audio, mixture
    )
    if look_ahead.kind == "bounded":
        return Cost("look-ahead", look_ahead.milliseconds)
    return Cost("look-ahead", is_offline=look_ahead.kind == "offline", note=look_ahead.reason)
