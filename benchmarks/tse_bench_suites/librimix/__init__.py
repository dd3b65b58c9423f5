"""Libri2Mix and Libri3Mix, mixed as LibriMix's script mixes them, and the noisy suites that are built on Libri2Mix."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from tse_bench import Options, RegisterDownloads, RegisterSuite

Mode = Literal["min", "max"]


class SplitOptions(Options):
    data: Path = Field(description="The directory that `prepare` filled, or a generated LibriMix directory.")
    split: Literal["dev", "test", "train"] = Field(description="The part of the corpus to use.")


class VariantOptions(SplitOptions):
    rate: Literal[8000, 16000] | None = Field(
        None, description="The sample rate in Hz. By default 16000, or that of a generated directory."
    )
    mode: Mode | None = Field(
        None,
        description="`min` cuts a mixture to its shortest utterance; `max` pads it to the longest, and has "
        "transcripts. By default `min`, or the mode of a generated directory.",
    )


class LibriMixOptions(VariantOptions):
    targets: Literal["all", "first"] = Field("all", description="Which talkers of each mixture are targets.")
    enrollment_seconds: float | None = Field(
        None, ge=0.1, le=60, description="Cut each enrollment to a seeded excerpt of this duration."
    )


class DpccnOptions(VariantOptions):
    split: Literal["dev", "test"] = Field(description="The part of the corpus to use.")


class ControlledOptions(SplitOptions):
    noise: Path | None = Field(None, description="A directory of noise recordings to use in place of WHAM!.")


def register_suites(register: RegisterSuite) -> None:
    standard_module, controlled_module = f"{__name__}.standard", f"{__name__}.controlled"
    register("libri2mix-clean", f"{standard_module}:build_clean_suite", options=LibriMixOptions, summary="Two talkers")
    register(
        "libri2mix-noisy",
        f"{standard_module}:build_noisy_suite",
        options=LibriMixOptions,
        summary="Two talkers and WHAM! noise",
    )
    for condition in "clean", "noisy":
        register(
            f"libri2mix-dpccn-{condition}",
            f"{__name__}.dpccn:build_{condition}_suite",
            options=DpccnOptions,
            summary=f"As libri2mix-{condition}, with DPCCN's enrollments and only the first talker",
        )
    register(
        "libri2mix-babble",
        f"{__name__}.babble:build_suite",
        options=SplitOptions,
        summary="Two talkers and babble; needs no WHAM!",
    )
    register(
        "libri2mix-controlled",
        f"{controlled_module}:build_controlled_suite",
        options=ControlledOptions,
        summary="240 mixtures at five noise levels",
    )
    register(
        "libri2mix-pooled",
        f"{controlled_module}:build_pooled_suite",
        options=ControlledOptions,
        summary="Noisy and controlled together, as in the paper's Table 1",
    )
    register(
        "libri3mix-clean",
        f"{standard_module}:build_three_talker_suite",
        options=LibriMixOptions,
        summary="Three talkers",
    )


def register_downloads(register: RegisterDownloads) -> None:
    for name in "clean", "babble":
        register(f"libri2mix-{name}", f"{__name__}.downloads:list_speech_downloads")
    for name in "noisy", "controlled", "pooled":
        register(f"libri2mix-{name}", f"{__name__}.downloads:list_noisy_downloads")
    for name in "clean", "noisy":
        register(f"libri2mix-dpccn-{name}", f"{__name__}.downloads:list_dpccn_{name}_downloads")
    register("libri3mix-clean", f"{__name__}.downloads:list_three_talker_downloads")
