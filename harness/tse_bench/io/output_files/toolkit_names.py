"""How toolkits name their outputs: by mixture and talker, not by trial."""

import json
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from ...audio.directories import normalise_name
from ...contracts.suites import Source, Trial

SourcesByName = Mapping[str, list[Source]]
"""Outputs by their name: the relative path without the extension, or their id in a list."""

# WeSep: Utt7-<mixture>-T<speaker>. Its list `spk1.scp` calls that file s1/<mixture> or s2/<mixture>.
WESEP = re.compile(r"(?:.*/)?Utt\d+-(?P<mixture>[^/]+)-T(?P<speaker>[^/]+)")
# ESPnet: logdir/output.<job>/wavs/<talker>/<mixture>. What its lists spk1.scp and so on hold is given this form too.
ESPNET = re.compile(r"(?:.*/)?wavs/(?P<source>\d+)/(?P<mixture>[^/]+)")
BY_SOURCE = re.compile(r"s(?P<source>\d+)/(?P<mixture>[^/]+)")

_SOURCE = r"(?:s|spk|speaker|src|source|est)_?(?P<source>\d+)"
SEPARATOR_LAYOUTS = [
    ESPNET,
    re.compile(rf"(?:.*/)?{_SOURCE}/(?P<mixture>[^/]+)"),
    re.compile(r"(?:.*/)?(?P<mixture>[^/]+)/s(?P<source>\d+)_estimate"),  # Asteroid's recipes
    re.compile(rf"(?:.*/)?(?P<mixture>[^/]+)[_-]{_SOURCE}"),  # asteroid-infer, ClearerVoice
]


def get_mixture_name(trial: Trial) -> str:
    """Return the toolkits' name of the trial's mixture: its tag `mixture`, or else its file's name."""
    if "mixture" in trial.tags:
        return trial.tags["mixture"]
    return trial.mixture.stem if isinstance(trial.mixture, Path) else trial.group or trial.id


def get_talker_number(trial: Trial) -> str | None:
    """Return the target's 1-based source number: the tag `talker`, or else from a directory such as `s2/`."""
    if "talker" in trial.tags:
        return trial.tags["talker"]
    match = re.fullmatch(r"s(\d)(_.*)?", trial.target.parent.name) if isinstance(trial.target, Path) else None
    return match[1] if match else None


def get_speaker_id(trial: Trial) -> str | None:
    """Return the tag `speaker`, or else parse it from a LibriMix name such as `19-198-1_27-123-2`."""
    utterances = {str(number): name for number, name in enumerate(get_mixture_name(trial).split("_"), 1)}
    return trial.tags.get("speaker") or utterances.get(get_talker_number(trial) or "", "").partition("-")[0] or None


def group_by_mixture(files: SourcesByName, layout: re.Pattern[str], field: str) -> dict[str, dict[str, list[str]]]:
    """Group the names that match `layout` by mixture and then by the value of `field`."""
    groups: dict[str, dict[str, list[str]]] = {}
    for name, sources in files.items():
        if match := layout.fullmatch(name):
            mixture = match["mixture"]
            if re.fullmatch(r"ex_\d+", mixture) and isinstance(sources[0], Path):
                mixture = _read_asteroid_mixture(sources[0].parent) or mixture
            groups.setdefault(mixture, {}).setdefault(match[field], []).append(name)
    return groups


def _read_asteroid_mixture(directory: Path) -> str | None:
    """Asteroid numbers its example directories, and writes each one's mixture into its metrics.json."""
    try:
        return normalise_name(PureWindowsPath(json.loads((directory / "metrics.json").read_bytes())["mix_path"]).name)
    except OSError, ValueError, LookupError, TypeError:
        return None
