"""RightVoice (Crele), as downloaded: `manifest.jsonl`, and a directory of five WAV files for each item."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tse_bench import InputError, Suite, Trial
from tse_bench.errors import format_validation_error
from tse_bench.utils.text_files import read_text

from . import METRICS, RightVoiceOptions


class _Placement(BaseModel):
    role: str
    text: str
    trimmed: bool = False  # the utterance was cut, so `text` has words that are not spoken


class _Files(BaseModel):
    mixture: Path
    sample: Path
    target: Path
    partner: Path


class _Item(BaseModel):
    id: str
    files: _Files
    target_absent: bool
    placements: list[_Placement]
    buckets: dict[str, str | float | int | bool | None]


def build_suite(options: RightVoiceOptions) -> Suite:
    manifest_path = options.folder / options.marker_file
    trials = []
    for line_number, line in enumerate(read_text(manifest_path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            trials.append(_build_trial(_Item.model_validate_json(line), options.folder))
        except ValidationError as error:
            raise InputError(
                f"{manifest_path}, line {line_number}, is not a RightVoice item: {format_validation_error(error)}. "
                f"For a manifest of your own, give --suite {manifest_path}."
            ) from error
    return Suite(name="rightvoice", trials=trials, metrics=METRICS)


def _build_trial(item: _Item, directory: Path) -> Trial:
    """`others.wav` is no interferer, since it holds the noise and the codec's error as well as any bystanders."""
    target_placements = [placement for placement in item.placements if placement.role == "target"]
    has_exact_text = not item.target_absent and not any(placement.trimmed for placement in target_placements)
    return Trial(
        id=item.id,
        mixture=directory / item.files.mixture,
        enrollment=directory / item.files.sample,
        target=directory / item.files.target,
        interferer=directory / item.files.partner,
        target_absent=item.target_absent,
        text=" ".join(placement.text for placement in target_placements) if has_exact_text else None,
        tags={
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in item.buckets.items()
            if value is not None
        },
    )
