"""One split of Libri2Mix or Libri3Mix under `--data`: its generated files, or else sources that mix on demand."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from tse_bench import RATE, InputError, LazyAudio, Source, Suite, Trial
from tse_bench.errors import format_list
from tse_bench.utils.text_files import read_text

from ..librispeech import DataDirectory, LibriSpeech, get_speaker_id, get_subset_name
from ..manifests.lists import read_rows
from ..sources import count_samples
from . import Mode, mixing
from .generated import find_generated_variants

MAP_FILE_NAME = "map_mixture2enrollment"
WHAM_SPLIT_NAMES = {"dev": "cv", "test": "tt", "train": "tr"}

# Hashes of the published mixtures with their published enrollments, by the number of talkers and the split.
PUBLISHED_LIST_HASHES = {
    (2, "dev"): "5d4d12a2fca8f89b8686f2b5d628df4c",
    (2, "test"): "65ab4b864cadae15393f06bf2f661036",
    (3, "dev"): "227e532b94044314a28ce83c85d16bf2",
    (3, "test"): "209d98efbe67dd3d8f4dba5b39091388",
}


class Corpus:
    """Provides sources and trials by mixture id, which is the utterance ids joined by `_`."""

    def __init__(
        self,
        data: Path,
        split: str,
        talker_count: int = 2,
        rate: int | None = RATE,
        mode: Mode | None = "min",
        target_count: int | None = None,
    ) -> None:
        """A `rate` or `mode` of None means the standard one, unless `data` holds only a generated variant.

        Only the first `target_count` talkers of a mixture are targets; None means all.
        """
        self.split = split
        self._talker_count = talker_count
        self._target_count = target_count
        self._split_name = "train-100" if split == "train" else split
        self._list_name = f"libri{talker_count}mix_{get_subset_name(split)}"
        self.rate: int = rate or RATE
        self.mode: Mode = mode or "min"

        variants = find_generated_variants(data, self._split_name, talker_count)
        allowed = [variant for variant in variants if rate in (None, variant.rate) and mode in (None, variant.mode)]
        exact_matches = (variant for variant in allowed if variant.rate == self.rate and variant.mode == self.mode)
        selected = next(exact_matches, None)
        if allowed and not selected and (allowed[0].directory.parent == data or not (data / "LibriSpeech").exists()):
            selected = allowed[0]
            self.rate, self.mode = selected.rate, selected.mode
        self._generated_directory = selected.directory if selected else None
        self._generated_kinds = {path.name for path in selected.directory.iterdir()} if selected else set()
        # LibriMix's script leaves LibriSpeech and wham_noise beside Libri2Mix.
        extra_roots = (selected or variants[0]).directory.resolve().parents[:4] if variants else ()
        self.data = DataDirectory(data, split, tuple(extra_roots))
        self._talker_sources: dict[str, list[Source]] = {}
        self._scaled_utterances: dict[str, tuple[mixing.ScaledUtterance, ...]] = {}

    @cached_property
    def librispeech(self) -> LibriSpeech:
        return self.data.open_librispeech()

    @cached_property
    def mixture_ids(self) -> list[str]:
        """The mixture ids, in the list's order. Of a generated list only these are used, never its paths."""
        if self._generated_directory:
            metadata_directory = self._generated_directory.parent / "metadata"
            if list_paths := sorted(metadata_directory.glob(f"mixture_{self._split_name}_mix_*.csv")):
                return list(self._read_list(list_paths[0], []))
        return list(self._metadata_rows)

    @cached_property
    def utterances_by_speaker(self) -> dict[str, list[str]]:
        """The utterances that the list uses, by speaker. Both are sorted, so the list's order does not matter."""
        by_speaker: dict[str, list[str]] = {}
        for utterance in sorted({utterance for mixture_id in self.mixture_ids for utterance in mixture_id.split("_")}):
            by_speaker.setdefault(get_speaker_id(utterance), []).append(utterance)
        return by_speaker

    def get_talkers(self, mixture_id: str) -> list[Source]:
        """Return each talker of `mixture_id`, scaled and cut as in the mixture."""
        if mixture_id not in self._talker_sources:
            self._talker_sources[mixture_id] = [
                self._find_generated_file(f"s{index + 1}", mixture_id)
                or LazyAudio(
                    mixing.render_talker, (self._get_scaled_utterances(mixture_id), self.rate, self.mode, index)
                )
                for index in range(self._talker_count)
            ]
        return self._talker_sources[mixture_id]

    def get_clean_mixture(self, mixture_id: str) -> Source:
        """Return the sum of the talkers of `mixture_id`."""
        return self._find_generated_file("mix_clean", mixture_id) or LazyAudio(
            mixing.render_mixture, (self._get_scaled_utterances(mixture_id), self.rate, self.mode)
        )

    def get_noisy_mixture(self, mixture_id: str) -> Source:
        """Return the talkers of `mixture_id` with its WHAM! noise."""
        if path := self._find_generated_file("mix_both", mixture_id):
            return path
        noise = self.get_wham_path(mixture_id, self._wham_directory), self._parse_gain(mixture_id, "noise_gain")
        return LazyAudio(mixing.render_mixture, (self._get_scaled_utterances(mixture_id), self.rate, self.mode, noise))

    def get_wham_path(self, mixture_id: str, wham_directory: Path) -> Path:
        """Return the noise file that LibriMix assigns to `mixture_id`, under `wham_directory`."""
        # Only the last two components are used, since a list may contain another machine's absolute paths.
        noise_path = self._get_metadata_row(mixture_id)["noise_path"].replace("\\", "/")
        return wham_directory.joinpath(*noise_path.split("/")[-2:])

    def read_length(self, mixture_id: str) -> int:
        """Return the number of samples in `mixture_id` at 16 kHz in `min` mode, from the headers of its files."""
        if generated_path := self._find_generated_file("s1", mixture_id):
            return count_samples(generated_path)
        return min(count_samples(self.librispeech.get_path(utterance)) for utterance in mixture_id.split("_"))

    def find_enrolled_talker(self, mixture_id: str, utterance: str) -> tuple[str, int] | None:
        """Return the mixture id and talker index that SpeakerBeam's map enrolls for `utterance` in `mixture_id`.

        None in training, which has no map, and for the few lines of the map that name the target utterance itself.
        """
        if self.split == "train":
            return None
        source_name, _, enrollment_mixture_id = self._enrollments[mixture_id, utterance].partition("/")
        index = int(source_name[1]) - 1
        return None if enrollment_mixture_id.split("_")[index] == utterance else (enrollment_mixture_id, index)

    def get_enrollment(self, mixture_id: str, utterance: str) -> Source:
        """Return the enrolled talker's source, or else the speaker's first other recording, as in the paper."""
        if enrolled := self.find_enrolled_talker(mixture_id, utterance):
            return self.get_talkers(enrolled[0])[enrolled[1]]
        return self.get_whole_utterance(self.librispeech.find_other_recording(utterance))

    def get_whole_utterance(self, path: Path) -> Source:
        """Return the LibriSpeech file at `path`, unscaled and uncut, at the corpus's rate."""
        return path if self.rate == RATE else LazyAudio(mixing.render_utterance, (path, self.rate))

    def get_tags(self, mixture_id: str, index: int) -> dict[str, str]:
        """Return the tags of the trial whose target is the talker at `index` in `mixture_id`."""
        utterance = mixture_id.split("_")[index]
        tags = {
            "mixture": mixture_id,
            "utterance": utterance,
            "speaker": get_speaker_id(utterance),
            "talker": str(index + 1),
            "talker0": str(index),
        }
        if sexes := self._sexes.get(mixture_id):
            tags["sexes"] = "same" if sexes.count(sexes[index]) > 1 else "different"
        return tags

    def generate_trials(
        self, mixture_id: str, id_pattern: str, mixture_source: Source, talkers: Sequence[Source], tags: dict[str, str]
    ) -> Iterator[Trial]:
        """Yield a trial for each target among the `talkers` in `mixture_source`: `mixture_id`, or a remix of it.

        The target's speaker id replaces `{}` in `id_pattern`. `tags` are added to those of `get_tags`.
        """
        for index, utterance in enumerate(mixture_id.split("_")[: self._target_count]):
            interferers = *talkers[:index], *talkers[index + 1 :]
            yield Trial(
                id=id_pattern.format(get_speaker_id(utterance)),
                mixture=mixture_source,
                enrollment=self.get_enrollment(mixture_id, utterance),
                target=talkers[index],
                interferer=interferers[0],
                other_interferers=interferers[1:],
                # `min` mode truncates utterances, so their transcripts do not apply.
                text=self.librispeech.read_transcript(utterance) if self.mode == "max" else None,
                group=mixture_id,
                tags=tags | self.get_tags(mixture_id, index),
            )

    def build_suite(
        self, name: str, trials: list[Trial], variant: str | None = None, note: str = "", fingerprint: str | None = None
    ) -> Suite:
        """Build the suite `name` from `trials`. Its title includes a non-standard rate, mode or list.

        `variant` is any further deviation, `note` is printed under tables, and `fingerprint` is the one expected for
        the published list.
        """
        is_custom_list = self.split != "train" and not self.has_published_list()
        deviations = [
            None if self.rate == RATE else f"{self.rate / 1000:g} kHz",
            "max" if self.mode == "max" else None,
            "own list" if is_custom_list else None,
            variant,
        ]
        return Suite(
            name=name,
            split=self.split,
            trials=trials,
            variant=", ".join(filter(None, deviations)) or None,
            note=note,
            fingerprint=None if is_custom_list else fingerprint,
        )

    def has_published_list(self) -> bool:
        """Whether the mixtures and their enrollments are the published ones."""
        list_hash = hashlib.sha256(json.dumps(sorted(self._enrollments.items())).encode()).hexdigest()[:32]
        return list_hash == PUBLISHED_LIST_HASHES[self._talker_count, self.split]

    @cached_property
    def _enrollments(self) -> dict[tuple[str, str], str]:
        """SpeakerBeam's map: from a mixture and its target utterance to a source such as `s1/<mixture>`."""
        local_path = get_local_map_path(self._talker_count, self.split)
        checkout_path = f"speakerbeam/{get_published_map_path(self._talker_count, self.split)}"
        path = self.data.require_path(local_path, checkout_path, f"{self.split}/{MAP_FILE_NAME}", MAP_FILE_NAME)
        enrollment_map = read_enrollment_map(path, self._talker_count)
        required_keys = [
            (mixture_id, utterance) for mixture_id in self.mixture_ids for utterance in mixture_id.split("_")
        ]
        separator_count = self._talker_count - 1
        missing_keys = [
            " ".join(key) for key in required_keys if enrollment_map.get(key, "").count("_") != separator_count
        ]
        if missing_keys:
            error_message = f"{path} is not the map of this Libri{self._talker_count}Mix {self.split} list. It lacks:"
            raise InputError(format_list(error_message, missing_keys, max_lines=5))
        return {key: enrollment_map[key] for key in required_keys}

    @cached_property
    def _sexes(self) -> dict[str, list[str]]:
        """The sex of each talker of each mixture, if LibriMix's info list exists."""
        columns = [f"speaker_{index + 1}_sex" for index in range(self._talker_count)]
        path = self.data.find_path(*self._get_list_paths("_info.csv"))
        rows = self._read_list(path, columns) if path else {}
        return {mixture_id: [row[column] for column in columns] for mixture_id, row in rows.items()}

    @cached_property
    def _wham_directory(self) -> Path:
        return self.data.require_path("wham_noise")

    @cached_property
    def _metadata_rows(self) -> dict[str, dict[str, str]]:
        gains = [f"source_{index + 1}_gain" for index in range(self._talker_count)]
        path = self.data.require_path(*self._get_list_paths(".csv"))
        return self._read_list(path, [*gains, "noise_path", "noise_gain"])

    def _get_metadata_row(self, mixture_id: str) -> dict[str, str]:
        if mixture_id not in self._metadata_rows:
            raise InputError(f"The mixture {mixture_id} is needed, but is not in {self._list_name}.csv.")
        return self._metadata_rows[mixture_id]

    def _parse_gain(self, mixture_id: str, column: str) -> float:
        text = self._get_metadata_row(mixture_id)[column]
        try:
            gain = float(text)
        except ValueError:
            gain = math.nan
        if not 0 <= gain < math.inf:
            raise InputError(f"{self._list_name}.csv: the gain '{text}' of {mixture_id} is not a plain number.")
        return gain

    def _get_scaled_utterances(self, mixture_id: str) -> tuple[mixing.ScaledUtterance, ...]:
        """Return the path and gain of each utterance. Paths derive from `mixture_id`, not from the list's columns."""
        if mixture_id not in self._scaled_utterances:
            self._scaled_utterances[mixture_id] = tuple(
                (self.librispeech.get_path(utterance), self._parse_gain(mixture_id, f"source_{number}_gain"))
                for number, utterance in enumerate(mixture_id.split("_"), 1)
            )
        return self._scaled_utterances[mixture_id]

    def _find_generated_file(self, kind: str, mixture_id: str) -> Path | None:
        if self._generated_directory and kind in self._generated_kinds:
            return self._generated_directory.joinpath(kind, f"{mixture_id}.wav")
        return None

    def _get_list_paths(self, suffix: str) -> list[str]:
        name = self._list_name + suffix
        metadata_path = f"metadata/Libri{self._talker_count}Mix/{name}"
        return [name, metadata_path, f"LibriMix/{metadata_path}"]

    def _read_list(self, path: Path, columns: Iterable[str]) -> dict[str, dict[str, str]]:
        required_columns = ["mixture_id", *columns]
        rows = {}
        required_set = set(required_columns)
        for line, row in read_rows(path, required_columns):
            if not row.keys() >= required_set or row["mixture_id"].count("_") != self._talker_count - 1:
                raise InputError(
                    f"{path}, line {line}, needs {', '.join(required_columns)}, "
                    f"and an id of {self._talker_count} utterances."
                )
            if row["mixture_id"] in rows:
                raise InputError(f"{path}, line {line}, repeats the mixture {row['mixture_id']}.")
            rows[row["mixture_id"]] = row
        return rows


def get_local_map_path(talker_count: int, split: str) -> str:
    """Return the enrollment map's path relative to `--data`, for `talker_count` talkers and `split`."""
    return f"{split}/{MAP_FILE_NAME}" if talker_count == 2 else f"libri{talker_count}mix/{split}/{MAP_FILE_NAME}"


def get_published_map_path(talker_count: int, split: str) -> str:
    """Return the enrollment map's path in SpeakerBeam's repository."""
    return f"egs/libri{talker_count}mix/data/wav8k/min/{split}/{MAP_FILE_NAME}"


def read_enrollment_map(path: Path, talker_count: int) -> dict[tuple[str, str], str]:
    """Parse the lines `<mixture> <target> s1/<other mixture>` at `path`, for mixtures of `talker_count` talkers."""
    source_prefixes = {f"s{index + 1}/" for index in range(talker_count)}
    enrollment_map = {}
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split():
            if len(fields) != 3 or fields[2][:3] not in source_prefixes:
                raise InputError(f"{path}, line {line_number}, is not '<mixture> <utterance> s1/<mixture>'.")
            enrollment_map[fields[0], fields[1]] = fields[2]
    return enrollment_map
