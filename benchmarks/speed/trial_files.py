"""Libri2Mix trials as WAV files with a manifest, which is how the baselines read them."""

import csv
from collections.abc import Iterable
from pathlib import Path

from tse_bench import Source, Trial, load_audio
from tse_bench.audio.samples import write_audio


def write_trials(directory: Path, trials: Iterable[Trial]) -> Path:
    """Write each clip once, and return the manifest. Its trials are called t0, t1 and so on."""
    names: dict[Source, str] = {}
    rows = list[dict[str, str]]()
    directory.mkdir(parents=True, exist_ok=True)
    for trial in trials:
        for source in trial.sources.values():
            if source not in names:
                names[source] = f"{len(names)}.wav"
                write_audio(directory / names[source], load_audio(source))
        rows.append({"id": f"t{len(rows)}"} | {clip: names[source] for clip, source in trial.sources.items()})
    with (directory / "trials.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return directory / "trials.csv"


def write_outputs(directory: Path, trials: Iterable[Trial]) -> Path:
    """Write the 16-bit outputs of a system that attenuates the interferer by 14 dB, named as by `write_trials`."""
    directory.mkdir()
    for index, trial in enumerate(trials):
        target, interferer = (load_audio(trial.sources[clip]) for clip in ("target", "interferer"))
        write_audio(directory / f"t{index}.wav", ((target + 0.2 * interferer) * 32768).round() / 32768)
    return directory
