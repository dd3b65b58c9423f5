"""Every command that handles a whole suite, on 20 and on 60,000 trials of half a second of noise."""

import argparse
import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import TSE_BENCH, time_command

from tse_bench import RATE
from tse_bench.audio.samples import write_audio

SUITE, METRICS = "--suite trials.csv", "--metric si-sdri --metric wrong-speaker"
COMMANDS = [
    f"inputs inputs {SUITE}",
    f"score inputs/mixture --name files {SUITE} {METRICS}",
    f"run --system mixture {SUITE} {METRICS}",
    f"run --system mixture {SUITE} {METRICS}",
    "rescore --system files --metric accuracy",
    "leaderboard --by target_level",
    "compare mixture files",
    "table spec.toml --format latex",
    "trials --system files --worst si-sdri",
    "listen --system files --worst si-sdri --limit 3 -o listen",
    "freeze frozen.toml",
    "check frozen.toml",
    "export all.parquet",
    "import all.parquet --workspace other",
]
PYTHON_SNIPPETS = {
    "Bench.score of arrays": "bench = Bench(); trials = bench.suite('trials.csv').trials; "
    "bench.score({t.id: load_audio(t.mixture) for t in trials}, 'arrays', suite='trials.csv', metrics=['si-sdri'])",
    "results.to_pandas": "Bench().results.to_pandas()",
}


def write_suite(trials: int) -> None:
    """Each pair of some talkers is a mixture, as in LibriMix, so that they recur."""
    count = int((2 * trials) ** 0.5) + 2
    talkers = np.random.default_rng(0).integers(-3000, 3000, (count, RATE // 2)).astype(np.float32) / 32768
    for index, talker in enumerate(talkers):
        write_audio(f"s{index}.wav", talker)
    with Path("trials.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "mixture", "enrollment", "target", "interferer"])
        for a, b in np.transpose(np.triu_indices(count, 1))[: trials // 2]:
            write_audio(mixture := f"m{a}-{b}.wav", talkers[a] + talkers[b])
            writer.writerows([f"{x}-{y}", mixture, f"s{x}.wav", f"s{x}.wav", f"s{y}.wav"] for x, y in ((a, b), (b, a)))
    Path("spec.toml").write_text('metrics = ["si-sdri"]\n[[rows]]\nlabel = "Files"\nsystems = ["files"]\n', "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[20, 60_000], help="numbers of trials")
    os.environ["TSE_BENCH_WORKSPACE"], original_directory = "results", Path.cwd()
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            write_suite(size)
            print(f"{size:,} trials", flush=True)
            jobs = [(line, [*TSE_BENCH, *line.split()]) for line in COMMANDS]
            jobs += [
                (name, [sys.executable, "-c", f"from tse_bench import *; {code}"])
                for name, code in PYTHON_SNIPPETS.items()
            ]
            for name, command in jobs:
                run = time_command(*command)
                print(f"{run.seconds:7.1f} s {run.megabytes:5.0f} MB  {name}", flush=True)
            os.chdir(original_directory)


if __name__ == "__main__":
    main()
