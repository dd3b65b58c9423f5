"""The trials of SparseLibriMix, from its lists and TS-SUPERB's enrollment map."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tse_bench import RATE, InputError, LazyAudio, Suite, Trial
from tse_bench.utils.text_files import read_text

from ..librimix.corpus import MAP_FILE_NAME, read_enrollment_map
from ..librispeech import DataDirectory, LibriSpeech, get_speaker_id
from . import SparseOptions, mixing

CORPUS_DIRECTORY = "sparselibrimix"
SOURCE_NAMES = ("s1", "s2")

# Each split's lists under CORPUS_DIRECTORY, with their overlap ratio. DEV's mixture names start with it, in percent.
LISTS: dict[str, dict[str, str | None]] = {
    "test": {f"sparse_2_{ratio}/metadata.json": ratio for ratio in ("0", "0.2", "0.4", "0.6", "0.8", "1")},
    "dev": {"dev/metadata.json": None},
}
# Hashes of the published mixtures with their published enrollments.
PUBLISHED_LIST_HASHES = {"dev": "07ba51b354da45388f88ee66d36265c7", "test": "682d579c944c44cf6a5d4e947e9ef909"}


class MixtureEntry(NamedTuple):
    """One entry of a list. Each talker's segments come from one utterance."""

    overlap: str
    utterances: list[str]
    words: list[list[str]]
    talkers: mixing.Talkers


def build_suite(options: SparseOptions) -> Suite:
    """Build a suite with every mixture of every overlap ratio, once with each talker as the target."""
    data = DataDirectory(options.data, options.split)
    librispeech = data.open_librispeech()
    trials: list[Trial] = []
    list_hash = hashlib.sha256()
    map_path = data.require_path(f"{CORPUS_DIRECTORY}/{options.split}/{MAP_FILE_NAME}")
    enrollments = read_enrollment_map(map_path, 2)
    list_hash.update(json.dumps(sorted(enrollments.items())).encode())
    for name, overlap in LISTS[options.split].items():
        path = data.require_path(f"{CORPUS_DIRECTORY}/{name}", f"SparseLibriMix/metadata/{name}")
        text = read_text(path)
        list_hash.update(text.encode())
        try:
            mixtures = dict(_parse_list(text, overlap, librispeech))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is not a SparseLibriMix list: {error!r}") from error
        try:
            trials += _generate_trials(mixtures, enrollments, options)
        except KeyError as error:
            raise InputError(f"{map_path} is not the map of {path}: one of them lacks {error}.") from error
    # The same utterances recur at each ratio. Keeping them together lets `--limit` reach every ratio.
    index_by_group = {group: index for index, group in enumerate(dict.fromkeys(trial.group for trial in trials))}
    trials.sort(key=lambda trial: index_by_group[trial.group])
    deviations = [
        None if options.rate == RATE else "8 kHz",
        None if list_hash.hexdigest()[:32] == PUBLISHED_LIST_HASHES[options.split] else "own list",
    ]
    variant = ", ".join(filter(None, deviations)) or None
    return Suite(name="sparse-librimix", split=options.split, trials=trials, variant=variant)


def _parse_list(text: str, overlap: str | None, librispeech: LibriSpeech) -> Iterator[tuple[str, MixtureEntry]]:
    def parse_segment(entry: dict[str, str]) -> mixing.Segment:
        path: Path = librispeech.get_path(entry["utt_id"])
        return path, float(entry["orig_start"]), float(entry["orig_stop"]), float(entry["lvl"]), float(entry["start"])

    for entry in json.loads(text):
        name, talkers = entry["mixture_name"], [entry[source_name] for source_name in SOURCE_NAMES]
        yield (
            name,
            MixtureEntry(
                overlap=overlap or f"{int(name.partition('_')[0]) / 100:g}",
                utterances=[segments[0]["utt_id"] for segments in talkers],
                words=[[word for segment in segments for word in segment["words"]] for segments in talkers],
                talkers=tuple(tuple(map(parse_segment, segments)) for segments in talkers),
            ),
        )


def _generate_trials(
    mixtures: dict[str, MixtureEntry], enrollments: dict[tuple[str, str], str], options: SparseOptions
) -> Iterator[Trial]:
    sources = {
        f"{source_name}/{name}": LazyAudio(mixing.render_talker, (mixture.talkers, options.rate, index))
        for name, mixture in mixtures.items()
        for index, source_name in enumerate(SOURCE_NAMES)
    }
    for name, mixture in mixtures.items():
        mixed = LazyAudio(mixing.render_mixture, (mixture.talkers, options.rate))
        for index, (utterance, words) in enumerate(zip(mixture.utterances, mixture.words, strict=True)):
            yield Trial(
                id=f"sparse_{options.split}:{name}:{get_speaker_id(utterance)}:overlap{mixture.overlap}",
                mixture=mixed,
                enrollment=sources[enrollments[name, f"{SOURCE_NAMES[index]}-{utterance}"]],
                target=sources[f"{SOURCE_NAMES[index]}/{name}"],
                interferer=sources[f"{SOURCE_NAMES[1 - index]}/{name}"],
                text=None if "<unk>" in words else " ".join(words),  # out of the aligner's vocabulary
                group="_".join(mixture.utterances),
                tags={
                    "overlap": mixture.overlap,
                    "mixture": name,
                    "utterance": utterance,
                    "speaker": get_speaker_id(utterance),
                    "talker": str(index + 1),
                    "talker0": str(index),
                },
            )
