"""Contract checks for plugin authors' tests."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._cache.file_cache import Cache, Clip
from ._config.model_sets import ModelSet
from ._config.panels import Panel
from ._config.parts import METHODS, Part, PartFactory
from ._config.systems import System
from ._datasets.channels import Channels
from ._datasets.cues import CueFile, LoadedCues
from ._datasets.suites import LoadedTrial
from ._engine.call_results import Call, CallResult, convert_to_json
from ._engine.inference import TrialRecord, build_extractor_call
from ._engine.metrics.resolution import resolve_metric
from ._engine.metrics.scoring import Scoring
from ._engine.part_executor import PartExecutor
from ._plugins.registry import Registry
from .audio.samples import RATE, Audio
from .contracts.cues import Cue
from .contracts.systems import GuideWithChoices, RevisingGuide
from .errors import PLUGIN_ERRORS, InputError, format_exception, format_list
from .utils.digests import digest_path
from .utils.text_files import read_toml


def check_plugin(
    plugin: object,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    cues: Mapping[str, Cue] | None = None,
    channel_count: int = 4,
) -> None:
    """Assert that everything that a plugin registers satisfies its contract.

    Each part is run on odd lengths and on silence, and its batches are compared with single calls. Recipes, model
    sets and panels are built. Suites are not read, since their data may be large or absent.

    Args:
        plugin: A module, an object with hooks, or the path of a file.
        options: The required options of each part that has some, by the part's name.
        cues: A sample value of each cue that an extractor takes: a number, a text, or a file's `Path`.
        channel_count: The number of channels for an extractor with `channels="all"`.
    """
    registry, options = Registry(), options or {}
    unrelated_error_count = len(registry.error_messages)  # from other installed plugins
    registrations = registry.add_plugins([plugin])
    errors = registry.error_messages[unrelated_error_count:]
    unknown_names = options.keys() - {registration.name for registration in registrations}
    errors += [f"`options` names '{name}', which the plugin does not register" for name in sorted(unknown_names)]
    parts, models = PartFactory(registry), ModelSet.load(registry, registry.get_default_name("model"))
    with tempfile.TemporaryDirectory() as cache_directory:
        loaded_cues = {
            name: CueFile(cue, digest_path(cue)) if isinstance(cue, Path) else cue for name, cue in (cues or {}).items()
        }
        checker = _PartChecker(Path(cache_directory), parts, loaded_cues, channel_count)
        for registration in registrations:
            kind, name = registration.kind, registration.name
            try:
                if kind in METHODS:
                    checker.check_part(parts.get_part(kind, {"use": name, **options.get(name, {})}, models), kind)
                elif kind == "system":
                    System.load(parts, models, name)
                elif kind == "panel":
                    Panel.load(parts, name)
                elif kind == "model":
                    ModelSet.load(registry, name)
                elif kind == "table":
                    read_toml(Path(registration.factory))
                elif not callable(registration.resolve_factory()):
                    raise InputError(f"a {kind} must be registered as a function")
            except PLUGIN_ERRORS as error:
                errors.append(f"{name}: {format_exception(error)}")
    if errors:
        raise AssertionError(format_list("The plugin breaks its contract:", errors))


class _PartChecker:
    """Runs parts on synthetic audio. A contract violation raises an `InputError` that describes it."""

    def __init__(self, cache_directory: Path, parts: PartFactory, cues: LoadedCues, channel_count: int) -> None:
        self._cues, self._channel_count = cues, channel_count
        self._cache_directory, self._parts, self._cache = cache_directory, parts, Cache(cache_directory)
        target, interferer = _synthesise_voice(140, 32_123), _synthesise_voice(220, 32_123)
        self._mixture = self._cache.put_audio(target + interferer)
        self._target = self._cache.put_audio(target)
        self._interferer = self._cache.put_audio(interferer)
        self._enrollment = self._cache.put_audio(_synthesise_voice(145, 40_000))
        self._short_clip = self._cache.put_audio(_synthesise_voice(180, 17_001))
        self._silence = self._cache.put_audio(np.zeros_like(target))

    def check_part(self, part: Part, kind: str) -> None:
        mixture, target, enrollment = self._mixture, self._target, self._enrollment
        short_clip, silence = self._short_clip, self._silence
        match kind:
            case "extractor":
                self._check_output_lengths(
                    part, [self._build_extractor_call(part, clip) for clip in (mixture, short_clip, silence)]
                )
            case "separator" | "enhancer":
                self._check_output_lengths(part, [(mixture,), (short_clip,), (silence,)])
            case "generator":
                pairs = [(mixture, target), (short_clip, short_clip), (mixture, silence)]
                self._check_output_lengths(part, [(clip, enrollment, evidence, None) for clip, evidence in pairs])
            case "view":
                results = self._run_calls(part, [(enrollment,), (short_clip,)])
                if any(result.clip and result.clip.silent for result in results):
                    raise InputError("cut() returned silence for an enrollment with speech")
            case "selector":
                candidate_lists = [[target, self._interferer, silence], [short_clip]]
                self._run_calls(part, [(candidates, mixture, enrollment) for candidates in candidate_lists])
            case "judge":
                self._run_calls(part, [(target,), (short_clip,)])
            case "grounding":
                self._check_grounding(part)
            case "metric":
                self._check_metric(part)

    def _build_extractor_call(self, part: Part, clip: Clip) -> Call:
        """Each channel is one sample later than the previous one. Only a part that declares it gets an enrollment."""
        mixture: Clip | Channels = clip
        if part.has_all_channels:
            samples = self._cache.get_shared_samples(clip)
            clips = tuple(self._cache.put_audio(np.roll(samples, delay)) for delay in range(self._channel_count))
            mixture = Channels(clips, reference_index=0)
        try:
            return build_extractor_call(
                part, mixture, self._enrollment if "enrollment" in part.cues else None, self._cues
            )
        except KeyError as error:
            raise InputError(f"it takes the cue {error}, so pass a sample value: cues={{{error}: ...}}") from error

    def _check_grounding(self, part: Part) -> None:
        digits = np.arange(3**8)[:, None] // 3 ** np.arange(8) % 3
        tokens = np.random.default_rng(0).integers(len(digits), size=51)
        mixture, evidence = (self._cache.get_audio(clip.digest) for clip in (self._mixture, self._target))
        with part.registration.scope.activate():
            guide = part.instance.prepare(mixture, evidence, tokens, digits)
        for step in range(len(tokens)):
            bias = np.asarray(guide.bias(step))
            if bias.shape != (len(digits),) or not (bias < np.inf).all() or not np.isfinite(bias).any():
                raise InputError(f"bias({step}) must be {len(digits)} numbers, none of them NaN or +inf")
        if isinstance(guide, RevisingGuide):
            revised = np.asarray(guide.revise(tokens.copy(), np.zeros((len(tokens), len(digits)), np.float32)))
            if revised.shape != tokens.shape or not np.isin(revised, np.arange(len(digits))).all():
                raise InputError("revise() must return one token of the vocabulary for each token")
        if isinstance(guide, GuideWithChoices):
            convert_to_json(dict(guide.choices), "a choice")

    def _check_metric(self, part: Part) -> None:
        clips = {
            "mixture": self._mixture,
            "enrollment": self._enrollment,
            "target": self._target,
            "interferer": self._interferer,
        }
        panel = Panel.load(self._parts, self._parts.registry.get_default_name("panel"))
        metric = resolve_metric(self._parts, panel, part.name)
        is_absent = metric.traits.target_absent
        if is_absent:
            del clips["target"]
        trial = LoadedTrial("probe", "probe", clips, RATE, "some words", {}, None, target_absent=is_absent)
        outputs = {"ordinary": self._mixture, "exact": self._target, "short": self._short_clip, "silent": self._silence}
        for name, clip in outputs.items():
            record = TrialRecord(trial, clip=clip)
            Scoring(PartExecutor(self._cache), self._parts, [(record, [metric])]).finish()
            if record.failure:
                raise InputError(f"measure() fails on an output that is {name}: {record.failure}")

    def _check_output_lengths(self, part: Part, calls: list[Call]) -> None:
        for call, result in zip(calls, self._run_calls(part, calls), strict=True):
            input_clip: Any = call[0].clips[0] if isinstance(call[0], Channels) else call[0]
            for clip in result.clips:
                if abs(clip.length - input_clip.length) > RATE // 10:
                    raise InputError(
                        f"it returned {clip.length / RATE:.2f} s of audio for {input_clip.length / RATE:.2f} s: "
                        f"is its output's rate {part.rate / 1000:g} kHz?"
                    )

    def _run_calls(self, part: Part, calls: list[Call]) -> list[CallResult]:
        """Run `calls` as one batch. If `part` supports batches, compare each result with that of a single call."""
        results = PartExecutor(self._cache).run(part, calls)
        if failure := next(filter(None, (result.failure for result in results)), None):
            raise InputError(failure)
        if part.registration.kind == "judge" or hasattr(part.instance, f"{METHODS[part.registration.kind][0]}_batch"):
            self._cache.record_directory = Path(tempfile.mkdtemp(dir=self._cache_directory))
            for call, batch_result in zip(calls, results, strict=True):
                [single_result] = PartExecutor(self._cache).run(part, [call])
                if not _is_close(self._load_value(batch_result), self._load_value(single_result)):
                    raise InputError("its results depend on what else is in the batch")
        return results

    def _load_value(self, result: CallResult) -> Any:
        if clips := result.clips:
            return np.concatenate([self._cache.copy_samples(clip) for clip in clips])
        return list(result.value.values()) if isinstance(result.value, dict) else result.value


def _is_close(actual: Any, expected: Any) -> bool:
    if np.asarray(actual).dtype.kind != "f" or np.shape(actual) != np.shape(expected):
        return bool(np.array_equal(actual, expected))
    return bool(np.allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(actual).max(initial=0)))


def _synthesise_voice(pitch: float, length: int) -> Audio:
    """Return harmonics of `pitch` Hz, amplitude-modulated at 4 Hz like syllables."""
    phase = 2 * np.pi * np.arange(length) / RATE
    harmonics = np.sum([np.sin(k * pitch * phase) / k for k in range(1, 20)], axis=0)
    return (0.1 * harmonics * np.sin(2 * phase + pitch) ** 2).astype(np.float32)
