"""SparseLibriMix: two talkers who overlap for only part of the time, as in a conversation."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tse_bench import Options, RegisterDownloads, RegisterSuite


class SparseOptions(Options):
    data: Path = Field(description="The directory that `prepare` filled.")
    split: Literal["dev", "test"] = Field(description="The part of the corpus to use.")
    rate: Literal[8000, 16000] = Field(16000, description="The sample rate in Hz.")


def register_suites(register: RegisterSuite) -> None:
    register(
        "sparse-librimix",
        f"{__name__}.corpus:build_suite",
        options=SparseOptions,
        summary="Two talkers, from no overlap to full overlap",
    )


def register_downloads(register: RegisterDownloads) -> None:
    register("sparse-librimix", f"{__name__}.downloads:list_downloads")
