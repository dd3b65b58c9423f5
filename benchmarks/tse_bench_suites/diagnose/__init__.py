"""The trials behind `tse-bench diagnose`: Libri2Mix mixtures in which one factor varies at a time."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tse_bench import Options, RegisterDownloads, RegisterSuite

from .. import librimix

DEFAULT_MIXTURE_COUNT = 150


class DiagnoseOptions(Options):
    data: Path = Field(description="The directory that `prepare` filled, or a generated LibriMix directory.")
    split: Literal["dev", "test"] = Field(description="The part of the corpus to use.")
    mixtures: int = Field(DEFAULT_MIXTURE_COUNT, ge=1, description="How many mixtures to draw. Each gives 26 trials.")


def register_suites(register: RegisterSuite) -> None:
    register(
        "diagnose",
        f"{__name__}.trials:build_suite",
        options=DiagnoseOptions,
        summary="Libri2Mix with one thing changed at a time, for `tse-bench diagnose`",
    )


def register_downloads(register: RegisterDownloads) -> None:
    register("diagnose", f"{librimix.__name__}.downloads:list_speech_downloads")
