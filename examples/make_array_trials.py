"""Simulate the demo's talkers at the array of beamformer.py, without echoes: python make_array_trials.py DIRECTORY"""

import csv
import sys
from pathlib import Path

import soundfile
from beamformer import apply_delays, compute_delays

import tse_bench

AZIMUTH_PAIRS = [(30, 120), (60, 150), (90, 30)]  # of each mixture's two talkers

directory = Path(sys.argv[1])
directory.mkdir(parents=True, exist_ok=True)
rows = [["id", "mixture", "target", "interferer", "cue:azimuth"]]
for index, (trial, azimuths) in enumerate(
    zip(tse_bench.Bench().suite("demo").trials[::2], AZIMUTH_PAIRS, strict=False)
):
    mixture_file, *talker_files = (f"{index}-{name}.wav" for name in ("mixture", "s1", "s2"))
    talkers = [
        apply_delays(tse_bench.load_audio(source), compute_delays(azimuth))
        for source, azimuth in zip((trial.target, trial.interferer), azimuths, strict=True)
    ]
    # The references have all channels too, so that any of them can be the reference channel.
    for file, audio in zip([mixture_file, *talker_files], [sum(talkers), *talkers], strict=True):
        soundfile.write(directory / file, audio.T, tse_bench.RATE, "FLOAT")
    rows.append([f"{index}-s1", mixture_file, *talker_files, azimuths[0]])
    rows.append([f"{index}-s2", mixture_file, *reversed(talker_files), azimuths[1]])

with (directory / "trials.csv").open("w", encoding="utf-8", newline="") as manifest:
    csv.writer(manifest).writerows(rows)
