"""Reading a suite: all its audio is checked, hashed and stored before any model loads."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from .._cache.file_cache import Cache, Clip
from .._config.suite_resolution import add_variant
from .._database.fingerprints import compute_suite_fingerprint
from ..audio.decoding import UNREADABLE_FORMATS
from ..audio.samples import CLIPPED, NARROW_RATE, RATE, load_recording
from ..contracts.cues import REFERENCE_INDEX
from ..contracts.suites import Source, Suite, Trial
from ..contracts.systems import ExtractorInput
from ..errors import InputError, format_count, format_list
from .automatic_tags import compute_band_tags
from .channels import Channels, read_channels
from .cues import LoadedCues, copy_cues, hash_cues, load_cues
from .shards import Shard
from .sources import ReadResult, SourceReader

log = logging.getLogger("tse_bench")

CLIPS = ("mixture", "enrollment", "target", "interferer")
CUT_REFERENCES = "with references longer than the mixture, which were cut to its length"
DURATION_MISMATCH = "with a listed duration that is not the audio's; it was used whole, since no `start` is listed"
DURATION_TOLERANCE_SECONDS = 0.1
SILENT_TARGET = "with a silent target; if silence is the right output, mark them in the column `target_absent`"


@dataclass(frozen=True)
class LoadedTrial:
    """A trial whose audio is in the cache. One with an `error_message` fails for every system."""

    id: str
    group: str
    clips: dict[str, Clip]
    rate: int | None  # the mixture's native sample rate
    text: str | None
    tags: dict[str, str]
    error_message: str | None
    target_absent: bool = False
    language: str | None = None  # None for English
    notes: tuple[str, ...] = ()
    cues: LoadedCues = field(default_factory=dict)
    channels: Channels | None = None  # set by `add_channels`

    @cached_property
    def interferers(self) -> list[str]:
        """The names of the other talkers' clips, without those that are silent."""
        return [name for name, clip in self.clips.items() if name.startswith("interferer") and not clip.silent]

    @cached_property
    def references(self) -> set[str]:
        """The references that metrics can use: the clips that are not silent, and the text."""
        names = {name for name, clip in self.clips.items() if not clip.silent}
        if self.interferers:
            names.add("interferer")
        return names if self.text is None else names | {"text"}

    @property
    def other_interferers(self) -> list[str]:
        """The digests of `interferer2` and so on."""
        return [clip.digest for name, clip in self.clips.items() if name not in CLIPS]

    @property
    def digests(self) -> dict[str, str | None]:
        return {name: self.clips[name].digest if name in self.clips else None for name in CLIPS}

    @property
    def identifying_values(self) -> tuple[object, ...]:
        """The values of `IDENTIFYING_COLUMNS`."""
        audio_digests = *self.digests.values(), self.other_interferers
        return self.id, self.group, self.text, *audio_digests, self.target_absent, self.language, hash_cues(self.cues)

    @property
    def length(self) -> int:
        return self.clips["mixture"].length if "mixture" in self.clips else 0


@dataclass(frozen=True)
class LoadedSuite:
    suite: Suite
    fingerprint: str
    trials: list[LoadedTrial]
    shard: Shard | None = None

    @property
    def shard_trials(self) -> list[LoadedTrial]:
        """The trials that this command is to run."""
        return [self.trials[index] for index in self.shard.select_indices(self.suite)] if self.shard else self.trials


def read_suite(suite: Suite, reader: SourceReader, shard: Shard | None = None) -> LoadedSuite:
    """Read `suite`. A `shard` stores only its own audio, but hashes all of it: the fingerprint is the whole suite's."""
    cues = load_cues(suite, reader.cache)
    # Deduplicate the sources, so that each is read once.
    index_by_source: dict[Source, int] = {}
    source_indices = [
        {name: index_by_source.setdefault(source, len(index_by_source)) for name, source in trial.sources.items()}
        for trial in suite.trials
    ]
    stored_indices = None
    if shard:
        shard_sources = (source_indices[trial_index] for trial_index in shard.select_indices(suite))
        stored_indices = {index for index_by_clip in shard_sources for index in index_by_clip.values()}
    description = f"the suite '{' '.join(filter(None, [suite.name, suite.split]))}'"
    read_results = reader.read_sources(
        list(index_by_source), description, stored_indices=stored_indices, must_exist=True
    )
    trials = [
        _assemble_trial(trial, {name: read_results[index] for name, index in indices.items()}, trial_cues, reader)
        for trial, indices, trial_cues in zip(suite.trials, source_indices, cues, strict=True)
    ]

    error_messages = [f"{trial.id}: {trial.error_message}" for trial in trials if trial.error_message]
    if len(trials) == 1 and error_messages:
        raise InputError(f"This cannot be used: {trials[0].error_message}.")
    if len(error_messages) == len(trials):
        raise InputError(format_list(f"No trial of '{suite.title}' can be used:", error_messages))
    if error_messages:
        heading = f"{format_count(len(error_messages), 'trial')} cannot be used, and will fail:"
        log.warning(format_list(heading, error_messages))
    fingerprint = compute_suite_fingerprint(trial.identifying_values for trial in trials)
    if suite.fingerprint not in (None, fingerprint):
        suite = add_variant(suite, "altered audio")
    return LoadedSuite(suite, fingerprint, trials, shard)


def add_channels(suite: LoadedSuite, reader: SourceReader) -> LoadedSuite:
    """Return `suite` with the `channels` of each usable trial of its shard."""
    usable_ids = {trial.id for trial in suite.shard_trials if not trial.error_message}
    channels = read_channels(
        {trial.id: trial.mixture for trial in suite.suite.trials if trial.id in usable_ids}, reader
    )
    return replace(suite, trials=[replace(trial, channels=channels.get(trial.id)) for trial in suite.trials])


def _assemble_trial(
    trial: Trial, read_results: Mapping[str, ReadResult], cues: LoadedCues, reader: SourceReader
) -> LoadedTrial:
    clips = {name: result.clip for name, result in read_results.items() if result.clip}
    error_messages = [f"{name}: {result.error_message}" for name, result in read_results.items() if not result.clip]
    if isinstance(trial.enrollment, Path) and trial.enrollment.suffix.lower() in UNREADABLE_FORMATS:
        error_messages.append("if the enrollment is not audio, give it as a cue, in a manifest's column cue-file:NAME")
    if "enrollment" in clips and clips["enrollment"].silent:
        file = f" {trial.enrollment}" if isinstance(trial.enrollment, Path) else ""
        error_messages.append(f"the enrollment{file} is silent or shorter than 0.1 s")
    notes = [note for result in read_results.values() for note in result.notes if note != CLIPPED]
    if target := clips.get("target"):
        if trial.target_absent and not target.silent:
            error_messages.append("it says that its target is absent, but its target's audio is not silent")
        elif target.silent and not trial.target_absent:
            notes.append(SILENT_TARGET)

    for name, seconds in trial.expected_durations.items():
        if name in clips and abs(clips[name].length / RATE - seconds) > DURATION_TOLERANCE_SECONDS:
            notes.append(DURATION_MISMATCH)

    mixture = clips.get("mixture")
    for name in _find_overlong_references(clips):
        notes.append(CUT_REFERENCES)
        if not reader.cache.has_audio(clips[name].digest):  # it belongs to another shard, so it was only hashed
            reader.cache.put_audio(*load_recording(trial.sources[name], reader.channel)[:2])
    return LoadedTrial(
        id=trial.id,
        group=trial.group or (mixture.digest if mixture else trial.id),
        clips=truncate_references(reader.cache, clips),
        rate=read_results["mixture"].rate,
        text=trial.text,
        tags=compute_band_tags(read_results) | trial.tags,
        error_message="; ".join(error_messages) or None,
        target_absent=trial.target_absent,
        language=None if trial.language == "en" else trial.language,
        notes=tuple(dict.fromkeys(notes)),
        cues=cues,
    )


def load_input(trial: LoadedTrial, cache: Cache, rate: int, copies: ExitStack) -> ExtractorInput:
    """Return all that a system may receive of `trial`. Closing `copies` deletes the copies of its cue files."""
    cues, enrollment = copy_cues(trial.cues, copies), trial.clips.get("enrollment")
    if trial.channels:
        mixture, cues[REFERENCE_INDEX] = trial.channels.copy_samples(cache, rate), trial.channels.reference_index
    else:
        mixture = cache.get_shared_samples(trial.clips["mixture"], rate)
    return mixture, cache.get_shared_samples(enrollment, rate) if enrollment else None, cues


def truncate_references(cache: Cache, clips: dict[str, Clip]) -> dict[str, Clip]:
    """Truncate each reference in `clips` to the mixture's length, since the system receives nothing beyond it."""
    truncated = {}
    for name in _find_overlong_references(clips):
        rate = NARROW_RATE if clips[name].narrowband_digest else RATE
        samples = cache.get_shared_samples(clips[name], rate)
        truncated[name] = cache.put_audio(samples[: clips["mixture"].length * rate // RATE], rate)
    return clips | truncated


def _find_overlong_references(clips: Mapping[str, Clip]) -> list[str]:
    max_length = clips["mixture"].length if "mixture" in clips else math.inf
    return [name for name, clip in clips.items() if name != "enrollment" and clip.length > max_length]
