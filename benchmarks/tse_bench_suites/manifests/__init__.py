"""Suites that are lists of files: the demo, users' manifests, and directories of Kaldi lists."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tse_bench import Options, RegisterSuite


class ListOptions(Options):
    data: Path | None = Field(None, description="Where to look for files whose listed paths are from another machine.")
    split: Literal["dev", "test", "train"] | None = Field(None, description="A label for the suite's title.")


class ManifestOptions(ListOptions):
    file: Path = Field(description="A CSV, JSON Lines or Parquet manifest. `--suite FILE` sets this.")


class KaldiOptions(ListOptions):
    folder: Path = Field(description="The directory of the lists. `--suite DIR` sets this.")


def register_suites(register: RegisterSuite) -> None:
    register("demo", f"{__name__}.manifest:load_demo", summary="20 synthetic trials, for a first try", default=True)
    register(
        "manifest", f"{__name__}.manifest:load_manifest", options=ManifestOptions, summary="Your own list: --suite FILE"
    )
    register(
        "kaldi",
        f"{__name__}.kaldi:load_suite",
        options=KaldiOptions,
        summary="Kaldi lists, as for WSJ0-2mix and WHAM!: --suite DIR",
    )
