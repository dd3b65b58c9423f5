"""Finding the output directories of LibriMix's script, and detecting the rate and mode of each."""

from pathlib import Path
from typing import NamedTuple

from tse_bench import RATE
from tse_bench.audio.samples import load_recording

from . import Mode

RATE_BY_DIRECTORY_NAME = {"wav16k": 16_000, "wav8k": 8_000}
MODES: tuple[Mode, ...] = ("min", "max")


class GeneratedVariant(NamedTuple):
    """A directory such as `Libri2Mix/wav8k/min/test`, which holds `s1`, `s2` and the mixtures."""

    directory: Path
    rate: int
    mode: Mode


def find_generated_variants(root: Path, split_name: str, talker_count: int) -> list[GeneratedVariant]:
    """Return the generated directories named `split_name` at or under `root` that have `talker_count` talkers."""
    rate_paths = [
        f"{corpus}/{rate_name}" for corpus in (f"Libri{talker_count}Mix", ".") for rate_name in RATE_BY_DIRECTORY_NAME
    ]
    mode_paths = [f"{rate_path}/{mode}" for rate_path in [*rate_paths, "."] for mode in MODES]
    directories = [root / mode_path / split_name for mode_path in [*mode_paths, "."]]
    if root.resolve().name == split_name:
        directories.append(root.resolve())
    return [
        _detect_variant(directory, talker_count)
        for directory in directories
        if (directory / f"s{talker_count}").is_dir() and not (directory / f"s{talker_count + 1}").is_dir()
    ]


def _detect_variant(directory: Path, talker_count: int) -> GeneratedVariant:
    """Take the rate and mode from LibriMix's directory names or, if those differ, from the first five mixtures."""
    mode_directory = directory.resolve().parent
    for mode in MODES:
        if mode_directory.name == mode and mode_directory.parent.name in RATE_BY_DIRECTORY_NAME:
            return GeneratedVariant(directory, RATE_BY_DIRECTORY_NAME[mode_directory.parent.name], mode)
    file_names = sorted(path.name for path in (directory / "s1").glob("[!.]*.wav"))[:5]
    mixtures = [
        [load_recording(directory / f"s{index + 1}" / name) for index in range(talker_count)] for name in file_names
    ]
    padded_count = sum(any(not source.samples[-40:].any() for source in sources) for sources in mixtures)
    rate = mixtures[0][0].rate if mixtures else RATE
    return GeneratedVariant(directory, rate, "max" if 2 * padded_count > len(file_names) else "min")
