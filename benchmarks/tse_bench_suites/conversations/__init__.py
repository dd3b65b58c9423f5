"""Conversations: `libri-conversations`, which is mixed from LibriSpeech, and RightVoice as downloaded."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from tse_bench import Options, RegisterDownloads, RegisterSuite

METRICS = (
    "wer-capped",
    "wrong-words",
    "activity-f1",
    "leakage",
    "false-alarm",
    "false-rejection",
    "si-sdr",
    "wrong-stretches",
)


class ConversationOptions(Options):
    data: Path = Field(description="The directory that `prepare` filled.")
    split: Literal["dev", "test"] = Field(description="The part of the corpus to use.")


class RightVoiceOptions(Options):
    marker_file: ClassVar[str] = "manifest.jsonl"
    folder: Path = Field(description="The directory that RightVoice was downloaded to. `--suite DIR` sets this.")


def register_suites(register: RegisterSuite) -> None:
    register(
        "libri-conversations",
        f"{__name__}.libri_conversations:build_suite",
        options=ConversationOptions,
        summary="Two people take turns; in a fifth of the trials the target never speaks",
    )
    register(
        "rightvoice",
        f"{__name__}.rightvoice:build_suite",
        options=RightVoiceOptions,
        summary="RightVoice, as downloaded: --suite DIR",
    )


def register_downloads(register: RegisterDownloads) -> None:
    register("libri-conversations", f"{__name__}.libri_conversations:list_downloads")
