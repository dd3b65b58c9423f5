"""Manifests: tables with a row for each trial. The demo suite is one."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from tse_bench import InputError, Source, Suite, Trial
from tse_bench.contracts.cues import Cue, check_cue_name, parse_cue_values
from tse_bench.errors import format_list
from tse_bench.io.file_lists import format_source, locate_audio, select_segment

from . import ManifestOptions
from .lists import read_rows

REQUIRED_COLUMNS = ("id", "mixture")
SEGMENT_COLUMNS = ("start", "offset", "end", "stop", "duration")

_INTERFERER = re.compile(r"interferer([0-9]{0,3})")
_CLIP = re.compile(rf"mixture|enrollment|target|{_INTERFERER.pattern}")
_CUE = re.compile(r"cue([\s_-]?file)?\s*:\s*(.*)")
_COMPOUND_COLUMNS = {"targetabsent": "target_absent"} | {f"enrollment{c}": f"enrollment_{c}" for c in SEGMENT_COLUMNS}
_TRUE, _FALSE = ("yes", "y", "true", "1", "1.0"), ("no", "n", "false", "0", "0.0")
_SECONDS = re.compile(r"\+?([0-9]{1,9}([.,][0-9]*)?|[.,][0-9]+)(e-[0-9]{1,2}|e\+?0?[0-9])? ?s?", re.IGNORECASE)
_TOLERANCE_SECONDS = 0.015  # lists round each value to 0.01 s


def load_demo() -> Suite:
    note = "The demo suite is synthetic and small: it is for trying things out, not for comparing systems."
    return Suite(name="demo", trials=read_trials(Path(__file__).parents[1] / "demo" / "manifest.csv"), note=note)


def load_manifest(options: ManifestOptions) -> Suite:
    return Suite(name=options.file.name, split=options.split, trials=read_trials(options.file, options.data))


def read_trials(path: Path, data_directory: Path | None = None) -> list[Trial]:
    """Read the manifest at `path`. Files whose paths are from another machine are searched under `data_directory`."""
    trials, errors = [], []
    locate = cache(lambda entry: locate_audio(entry, path.parent, data_directory))  # most files are in several rows
    rows = {
        line: {_normalise_column(column): value for column, value in row.items()}
        for line, row in read_rows(path, REQUIRED_COLUMNS)
    }
    # An empty cell means no, and must fall into the same slice of `--by target_absent`.
    defaults = {"target_absent": "no"} if any("target_absent" in row for row in rows.values()) else {}
    cue_columns = _read_cue_columns(rows, locate)
    if rows and not cue_columns and not any("enrollment" in row for row in rows.values()):
        raise InputError(f"{path} needs a column enrollment, cue:NAME or cue-file:NAME, with a value in each row.")
    for line, row in rows.items():
        try:
            if empty_columns := [column for column in cue_columns if not row.pop(column, None)]:
                raise InputError(f"has no {' or '.join(empty_columns)}")
            cues = {column.partition(":")[2]: values[line] for column, values in cue_columns.items()}
            trials.append(_parse_trial(defaults | row, cues, locate))
        except InputError as error:
            errors.append(f"line {line} {error}")
    if errors:
        raise InputError(format_list(f"{path} cannot be used:", errors, 20))
    return trials


def _read_cue_columns(rows: dict[int, dict[str, str]], locate: Callable[[str], Source]) -> dict[str, dict[int, Cue]]:
    """Return the values of each `cue:` and `cue-file:` column, by line number."""
    columns: dict[str, dict[int, Cue]] = {}
    for column in filter(_CUE.fullmatch, dict.fromkeys(column for row in rows.values() for column in row)):
        kind, _, name = column.partition(":")
        if f"cue:{check_cue_name(name)}" in columns or f"cue-file:{name}" in columns:
            raise InputError(f"The columns cue:{name} and cue-file:{name} name the same cue. Rename one.")
        cells = {line: row[column] for line, row in rows.items() if column in row}
        if kind == "cue":
            columns[column] = dict(zip(cells, parse_cue_values(list(cells.values())), strict=True))
        else:  # an entry of a Kaldi archive is no file, and is reported as missing
            columns[column] = {line: Path(format_source(locate(cell))) for line, cell in cells.items()}
    return columns


def _parse_trial(row: dict[str, str], cues: dict[str, Cue], locate: Callable[[str], Source]) -> Trial:
    """Build the trial of one row. Columns that have no other meaning become its tags."""
    required_columns = REQUIRED_COLUMNS if cues else (*REQUIRED_COLUMNS, "enrollment")
    if missing_columns := [column for column in required_columns if column not in row]:
        raise InputError(f"has no {' or '.join(missing_columns)}")
    segments, sources = {"mixture": pop_segment(row), "enrollment": pop_segment(row, "enrollment_")}, {}
    for clip in list(filter(_CLIP.fullmatch, row)):
        source, (start, duration) = locate(row.pop(clip)), segments.get(clip, segments["mixture"])
        sources[clip] = source if start is None else select_segment(source, start, duration)
    fields: dict[str, Any] = {column: row.pop(column, None) for column in ("id", "text", "group")}
    if value := row.get("target_absent"):
        if value.lower() not in _TRUE + _FALSE:
            raise InputError(f"has '{value}' for target_absent; expected yes or no")
        fields["target_absent"] = value.lower() in _TRUE
        row["target_absent"] = "yes" if fields["target_absent"] else "no"
    durations = {clip: duration for clip, (start, duration) in segments.items() if start is None and duration}
    return build_trial(
        sources, **fields, cues=cues, expected_durations=durations, language=row.get("language"), tags=row
    )


def build_trial(sources: dict[str, Source], **fields: Any) -> Trial:
    """Build a trial from its sources by clip name. The numbers of `interferer<N>` only give their order."""
    numbered_clips = sorted((int(match[1] or 1), match[0]) for match in map(_INTERFERER.fullmatch, sources) if match)
    if interferers := [sources.pop(clip) for _, clip in numbered_clips]:
        fields |= {"interferer": interferers[0], "other_interferers": interferers[1:]}
    return Trial.model_validate(fields | sources)


def pop_segment(row: dict[str, str], prefix: str = "") -> tuple[float | None, float | None]:
    """Remove the segment columns with `prefix` from `row`, and return the start and the duration in seconds."""
    seconds = {name: _pop_seconds(row, prefix + name) for name in SEGMENT_COLUMNS if prefix + name in row}
    starts = [seconds[name] for name in ("start", "offset") if name in seconds]
    ends = [seconds[name] for name in ("end", "stop") if name in seconds]
    durations = [seconds["duration"]] if "duration" in seconds else []
    if ends:
        starts = starts or [0]
        durations += [end - starts[0] for end in ends]
    columns = ", ".join(f"{prefix}{name}={value}" for name, value in seconds.items())
    if any(max(values) - min(values) > _TOLERANCE_SECONDS for values in (starts, durations) if values):
        raise InputError(f"has columns that contradict each other: {columns}")
    if starts and durations and durations[0] <= 0:
        raise InputError(f"has an empty segment: {columns}")
    return next(iter(starts), None), next(iter(durations), None)


def _pop_seconds(row: dict[str, str], column: str) -> float:
    if not _SECONDS.fullmatch(value := row.pop(column)):
        raise InputError(f"has '{value}' for {column}; expected seconds, such as 1.5. Rename a column that is a tag")
    return float(value.rstrip("sS").replace(",", "."))


@cache
def _normalise_column(column: str) -> str:
    """Map spellings such as `target absent` and `interferer 2` to the documented column names."""
    if match := _CUE.fullmatch(column):
        return f"{'cue-file' if match[1] else 'cue'}:{match[2]}"
    joined = re.sub(r"[\s_-]", "", column)
    return joined if _INTERFERER.fullmatch(joined) else _COMPOUND_COLUMNS.get(joined, column)
