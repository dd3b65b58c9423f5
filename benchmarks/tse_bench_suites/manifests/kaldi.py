"""A directory of Kaldi lists as a suite, as WSJ0-2mix, WHAM! and WHAMR! are distributed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from tse_bench import InputError, Source, Suite
from tse_bench.io.file_lists import read_scp, select_segment
from tse_bench.utils.text_files import read_text

from . import KaldiOptions
from .manifest import build_trial, pop_segment

# The file names of USEF-TSE, ClearerVoice, TSELM, LauraTSE and `tse-bench inputs`, and other common ones.
LIST_NAMES = {
    "mixture": ("mix.scp", "mix_clean.scp", "mix_both.scp", "mix_single.scp", "mixture.scp", "wav.scp"),
    "enrollment": ("aux.scp", "aux_s1.scp", "enrollment.scp", "enroll.scp"),
    "target": ("ref.scp", "s1.scp", "target.scp"),
    "interferer": ("s2.scp", "interferer.scp"),
}
_TALKER_DIRECTORY = re.compile(r"s([1-9])(_.+)?")  # WHAMR! has s1_anechoic and s1_reverb


def load_suite(options: KaldiOptions) -> Suite:
    """Build a trial for each segment or, in ESPnet's layout, for each segment and talker."""
    directory, trials = options.folder, []
    names_by_talker = _find_espnet_lists(directory) or {"": _find_lists(directory)}
    list_names = dict.fromkeys(name for names in names_by_talker.values() for name in names.values())
    lists = {name: read_scp(directory / name, options.data) for name in list_names}
    texts = {talker: _read_table(directory / (f"text_spk{talker}" if talker else "text")) for talker in names_by_talker}
    recordings = dict.fromkeys(id_ for entries in lists.values() for id_ in entries)
    for id_, recording, start, duration in _read_segments(directory / "segments", recordings):
        for talker, names in names_by_talker.items():
            sources = {}
            for clip, name in names.items():
                key = id_ if clip == "enrollment" and id_ in lists[name] else recording
                if key not in lists[name]:
                    raise InputError(f"{directory / name} lacks '{key}'. The lists must all have the same ids.")
                sources[clip] = lists[name][key]
            trial_id = f"{id_}:{talker}" if talker else id_
            tags = {"mixture": id_, "talker": talker} if talker else _add_other_talkers(sources)
            for clip in sources.keys() - {"enrollment"}:
                sources[clip] = select_segment(sources[clip], start, duration)
            trials.append(build_trial(sources, id=trial_id, text=texts[talker].get(id_) or None, tags=tags))
    return Suite(name=directory.resolve().name, split=options.split, trials=trials)


def _find_lists(directory: Path) -> dict[str, str]:
    """Return the name of each clip's list."""
    names = {}
    for clip, known_names in LIST_NAMES.items():
        present = [name for name in known_names if (directory / name).is_file()]
        if len(present) > 1:
            raise InputError(f"{directory} has several lists of {clip}s: {', '.join(present)}. Keep only one.")
        if not present and clip in ("mixture", "enrollment"):
            raise InputError(f"{directory} has no Kaldi list of {clip}s; expected one of {', '.join(known_names)}.")
        if present:
            names[clip] = present[0]
    return names


def _find_espnet_lists(directory: Path) -> dict[str, dict[str, str]]:
    """Return the name of each clip's list, for each talker that has an enrollment list."""
    references = [path.stem[-1] for path in directory.glob("spk[1-9].scp")]
    return {
        talker: {"mixture": "wav.scp", "enrollment": f"enroll_spk{talker}.scp"}
        | {"target" if number == talker else f"interferer{number}": f"spk{number}.scp" for number in references}
        for talker in sorted(path.stem[-1] for path in directory.glob("enroll_spk[1-9].scp"))
    }


def _read_segments(path: Path, recordings: Iterable[str]) -> Iterator[tuple[str, str, float, float | None]]:
    """Yield each segment's id, recording, start and duration. Without the file, each recording is one segment."""
    for id_, value in (_read_table(path) if path.exists() else {id_: f"{id_} 0 -1" for id_ in recordings}).items():
        try:
            recording, start, end = value.split()
            offset, duration = pop_segment({"start": start} | ({} if float(end) == -1 else {"end": end}))
        except (ValueError, InputError) as error:
            raise InputError(f"{path} has '{id_} {value}'; expected ID RECORDING START END, START < END.") from error
        yield id_, recording, offset or 0, duration


def _read_table(path: Path) -> dict[str, str]:
    """Read an optional file of `<id> <value>` lines."""
    lines = read_text(path).split("\n") if path.is_file() else []
    entries = [line.strip().split(maxsplit=1) for line in lines if line.strip() and not line.startswith("# ")]
    if duplicates := [id_ for id_, count in Counter(entry[0] for entry in entries).items() if count > 1]:
        raise InputError(f"{path} repeats the id '{duplicates[0]}'.")
    return {id_: "".join(value) for id_, *value in entries}


def _add_other_talkers(sources: dict[str, Source]) -> dict[str, str]:
    """For a target in `s1`, add the same-named files in `s2` and so on as interferers, and return its `talker` tag."""
    target = sources.get("target")
    if not isinstance(target, Path) or not (match := _TALKER_DIRECTORY.fullmatch(target.parent.name)):
        return {}
    if "interferer" not in sources:
        paths = (target.parents[1] / f"s{n}{match[2] or ''}" / target.name for n in "123456789" if n != match[1])
        sources |= {f"interferer{index}": path for index, path in enumerate(takewhile(Path.is_file, paths))}
    return {"talker": match[1]}
