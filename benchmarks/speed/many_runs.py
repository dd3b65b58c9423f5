"""`check` and the site, with 200 runs of the demo suite in the workspace."""

import os
import tempfile

from timing import TSE_BENCH, time_command

from tse_bench import Bench, load_audio

METRICS = ["si-sdr", "si-sdri", "wrong-speaker", "sdr"]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(directory, progress=False)
        clips = {
            trial.id: [load_audio(trial.sources[clip]) for clip in ("target", "mixture")]
            for trial in bench.suite().trials
        }
        for index in range(200):
            outputs = {name: target + (index + 1) / 200 * mixture for name, (target, mixture) in clips.items()}
            bench.score(outputs, f"system-{index}", metrics=METRICS)
        os.chdir(directory)
        for line in "freeze t.toml", "check t.toml", "leaderboard", "leaderboard --site site":
            print(f"{time_command(*TSE_BENCH, *line.split(), '--workspace', '.').seconds:5.1f} s  {line}")


if __name__ == "__main__":
    main()
