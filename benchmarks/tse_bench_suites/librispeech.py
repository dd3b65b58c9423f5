"""LibriSpeech, the read speech from which the other corpora are mixed."""

from pathlib import Path

from tse_bench import Download, InputError
from tse_bench.utils.text_files import read_text

OPENSLR_URL = "https://www.openslr.org/resources/12"
SHA256 = {
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
}


def get_subset_name(split: str) -> str:
    """Return the name of the LibriSpeech subset for `split`."""
    return "train-clean-100" if split == "train" else f"{split}-clean"


def get_speaker_id(utterance: str) -> str:
    """Return the speaker id of `utterance`, an id of the form `<speaker>-<chapter>-<number>`."""
    return utterance.partition("-")[0]


def get_download(split: str) -> Download:
    """Return the download of the LibriSpeech archive for `split`."""
    subset = get_subset_name(split)
    return Download(
        url=f"{OPENSLR_URL}/{subset}.tar.gz",
        sha256=SHA256[subset],
        place=f"LibriSpeech/{subset}",
        members=(subset,),
        terms="LibriSpeech is by Panayotov, Chen, Povey and Khudanpur, under CC BY 4.0.",
    )


class DataDirectory:
    """The `--data` directory, in which a suite looks up its lists and audio."""

    def __init__(self, root: Path, split: str, extra_roots: tuple[Path, ...] = ()) -> None:
        """`extra_roots` are searched after `root`. `split` appears in error messages."""
        self._root = root
        self._split = split
        self._roots = (root, *extra_roots)

    def find_path(self, *relative_paths: str) -> Path | None:
        """Return the first of `relative_paths` that exists under a root, or None."""
        paths = (search_root / relative_path for search_root in self._roots for relative_path in relative_paths)
        return next(filter(Path.exists, paths), None)

    def require_path(self, *relative_paths: str) -> Path:
        """Like `find_path`, but raise an `InputError` with the download command if none exists."""
        if path := self.find_path(*relative_paths):
            return path
        raise InputError(
            f"{self._root} has no {relative_paths[0]}. To download what a suite needs: "
            f"tse-bench prepare --suite NAME --split {self._split} --data DIR"
        )

    def open_librispeech(self) -> LibriSpeech:
        """Return the split's LibriSpeech subset."""
        subset = get_subset_name(self._split)
        return LibriSpeech(self.require_path(f"LibriSpeech/{subset}", subset))


class LibriSpeech:
    """One subset, such as `test-clean`. Paths are cached, which speeds up listing a suite."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._paths: dict[str, Path] = {}
        self._recordings: dict[str, list[Path]] = {}
        self._transcripts: dict[str, str] = {}

    def get_path(self, utterance: str) -> Path:
        """Return the path of `utterance`, whether or not it exists."""
        if utterance not in self._paths:
            self._paths[utterance] = self._directory.joinpath(*utterance.split("-")[:2], f"{utterance}.flac")
        return self._paths[utterance]

    def list_utterances(self) -> list[str]:
        """Return the ids of all utterances, in lexicographic order."""
        return sorted(path.stem for path in self._directory.glob("*/*/[!.]*.flac"))

    def find_other_recording(self, utterance: str) -> Path:
        """Return the speaker's first recording in lexicographic order, other than `utterance`."""
        speaker = get_speaker_id(utterance)
        if speaker not in self._recordings:
            self._recordings[speaker] = sorted((self._directory / speaker).glob("*/[!.]*.flac"), key=Path.as_posix)
        for path in self._recordings[speaker]:
            if path.stem != utterance:
                return path
        raise InputError(f"{self._directory / speaker} has no recording to enroll with other than {utterance}.")

    def read_transcript(self, utterance: str) -> str:
        """Return the transcript of `utterance`, from its chapter's transcript file."""
        if utterance not in self._transcripts:
            path = self.get_path(utterance).with_name(f"{utterance.rpartition('-')[0]}.trans.txt")
            for line in read_text(path).splitlines():
                utterance_id, _, transcript = line.strip().partition(" ")
                self._transcripts[utterance_id] = transcript
            if utterance not in self._transcripts:
                raise InputError(f"{path} has no transcript of {utterance}.")
        return self._transcripts[utterance]
