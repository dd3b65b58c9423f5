"""Writing trials as files, for a system that runs elsewhere."""

import csv
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..audio.samples import RATE, write_audio
from ..contracts.cues import Cue
from ..contracts.suites import Trial
from ..contracts.systems import ExtractorInput
from ..errors import InputError
from ..utils.digests import compute_digest

_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_:+-]{0,119}")
_PLUS_SIGN = re.compile(r"\+(?=\d)")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def make_file_names(trials: Sequence[Trial]) -> dict[str, str]:
    """Return, by trial id, a file name that is valid on any file system and includes the trial's condition."""
    names = {}
    for trial in trials:
        condition = trial.tags.get("condition", "")
        full_id = trial.id if condition in trial.id else f"{condition}_{trial.id}"
        name = _UNSAFE.sub("_", _PLUS_SIGN.sub("", full_id)).lstrip("_-")
        is_lossy = not _PLAIN_ID.fullmatch(full_id) or _RESERVED_ON_WINDOWS.fullmatch(name)
        names[trial.id] = _append_hash(name, trial.id) if is_lossy else name
    # Two trials must not share a name, even by case, and no trial's name may be another's id.
    use_counts = Counter(spelling for id_, name in names.items() for spelling in {name.lower(), id_.lower()})
    return {id_: _append_hash(name, id_) if use_counts[name.lower()] > 1 else name for id_, name in names.items()}


def write_inputs(
    directory: Path, trials: Iterable[tuple[str, ExtractorInput]], *, rate: int = RATE, absolute: bool = False
) -> Path:
    """Write mixtures, enrollments and cue files, and return the path of their manifest, `inputs.csv`.

    It also writes the Kaldi lists `mixture.scp` and `enrollment.scp`, with absolute paths.

    Args:
        directory: A new or empty directory.
        trials: Each trial's file name without an extension, and its mixture, enrollment and cues.
        rate: The sample rate of the audio. Nothing is resampled.
        absolute: Whether `inputs.csv` holds absolute paths. Otherwise they are relative to `directory`.
    """
    if directory.is_dir() and any(not path.name.startswith(".") for path in directory.iterdir()):
        raise InputError(
            f"{directory} is not empty. Expected a new or empty directory, so that no file is overwritten."
        )
    directory.mkdir(parents=True, exist_ok=True)
    root, rows = directory.absolute(), []

    def create_path(subdirectory: str, file_name: str) -> Path:
        (root / subdirectory).mkdir(exist_ok=True)
        return root / subdirectory / file_name

    for name, (mixture, enrollment, cues) in trials:
        row: dict[str, Cue] = {"id": name}
        for clip_name, audio in {"mixture": mixture, "enrollment": enrollment}.items():
            if audio is not None:
                row[clip_name] = path = create_path(clip_name, f"{name}.wav")
                write_audio(path, audio, rate)
        for cue_name, cue in cues.items():
            if isinstance(cue, Path):
                row[f"cue-file:{cue_name}"] = shutil.copyfile(cue, create_path(f"cue-{cue_name}", name + cue.suffix))
            else:
                row[f"cue:{cue_name}"] = cue
        rows.append(row)

    for clip_name in "mixture", "enrollment":
        lines = [f"{row['id']} {Path(str(row[clip_name])).as_posix()}\n" for row in rows if clip_name in row]
        if lines:  # Kaldi requires sorting
            (root / f"{clip_name}.scp").write_text("".join(sorted(lines)), encoding="utf-8", newline="")

    def format_cell(value: Cue) -> Cue:
        return (value if absolute else value.relative_to(root)).as_posix() if isinstance(value, Path) else value

    with (root / "inputs.csv").open("w", encoding="utf-8", newline="") as file:
        columns = dict.fromkeys(column for row in rows for column in row)
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows({column: format_cell(value) for column, value in row.items()} for row in rows)
    return directory / "inputs.csv"


def _append_hash(name: str, id_: str) -> str:
    return f"{name[:100] or 'trial'}-{compute_digest(id_)[:8]}"
