"""`LoadedSystem`: one system that keeps its models in memory between calls."""

import secrets
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ._cache.file_cache import Cache
from ._config.input_checks import check_inputs
from ._config.systems import System
from ._database.profiles import Profile, write_profile
from ._database.runs import compute_recipe_id
from ._datasets.sources import SourceReader
from ._datasets.suites import LoadedSuite, add_channels, read_suite
from ._engine.inference import run_systems
from ._engine.part_executor import PartExecutor
from ._engine.recorder import add_channel_count, get_utc_time
from .audio.samples import RATE
from .contracts.costs import Cost
from .contracts.cues import Cue
from .contracts.suites import Suite, Trial
from .contracts.systems import Candidate, Output
from .errors import SystemFailure, get_device_hint
from .io.arrays import as_source
from .utils.progress import Progress


class Extraction(NamedTuple):
    """The result of one call. The other fields are as `JudgedTrial` has them."""

    output: Output
    processing_seconds: float | None
    hardware: str


class LoadedSystem:
    """What `Bench.load_systems` returns. Its parts load on first use, and the workspace's cache is not used."""

    def __init__(self, system: System, workspace: Path, device: str, progress: Progress) -> None:
        self.name, self.declared_costs = system.name, system.declared_costs
        self.has_all_channels = system.has_all_channels
        self._system, self._workspace, self._device, self._progress = system, workspace, device, progress

    @property
    def instances(self) -> list[Any]:
        """The objects that the factories of its parts returned."""
        return [part.instance for part in self._system.parts]

    def extract(
        self,
        mixture: Any,
        enrollment: Any,
        *,
        cues: Mapping[str, Cue] | None = None,
        channel: int | None = None,
        report_stage: Callable[[str], None] = lambda _: None,
    ) -> Extraction:
        """Run it as `Bench.extract` does. `report_stage` gets "KIND NAME" of each part that starts work."""
        enrollment_source = None if enrollment is None else as_source(enrollment)
        trial = Trial(id="input", mixture=as_source(mixture), enrollment=enrollment_source, cues=dict(cues or {}))
        with tempfile.TemporaryDirectory() as directory:
            cache = Cache(Path(directory))
            suite = self._read_trial(trial, cache, channel)
            [[record]] = run_systems(PartExecutor(cache, report_stage), [self._system], suite.trials)
            if not record.clip:
                hint = get_device_hint([record.failure or ""], self._device)
                raise SystemFailure(f"{self.name} failed: {record.failure}{hint}")
            candidates = {
                candidate.name: Candidate(cache.copy_samples(candidate.clip), candidate.score)
                for candidate in record.candidates
            }
            output = Output(cache.copy_samples(record.clip), RATE, record.choices, record.tokens, candidates)
        return Extraction(output, record.processing_seconds, record.hardware)

    def bind_channel_count(self, trial: Trial) -> None:
        """Make its profiles apply to runs with the channel count of `trial`, if it takes all channels."""
        if self.has_all_channels:
            with tempfile.TemporaryDirectory() as directory:
                self._system = add_channel_count(self._system, self._read_trial(trial, Cache(Path(directory)), None))

    def _read_trial(self, trial: Trial, cache: Cache, channel: int | None) -> LoadedSuite:
        check_inputs(self._system, input_suite := Suite(name="input", trials=[trial]), channel)
        reader = SourceReader(cache, self._progress, channel, copy=False)
        suite = read_suite(input_suite, reader)
        return add_channels(suite, reader) if self.has_all_channels else suite

    def store_profile(self, costs: Iterable[Cost], inputs: str) -> Profile:
        """Store `costs` as the latest profile of its recipe. `inputs` describes the audio that was used."""
        profile = Profile(
            profile=secrets.token_hex(6),
            made=get_utc_time(),
            system=self.name,
            recipe_id=compute_recipe_id(self._system.recipe),
            fingerprints={str(part): part.fingerprint for part in self._system.parts},
            inputs=inputs,
            costs={cost.name: cost for cost in costs},
        )
        write_profile(self._workspace, profile)
        return profile
