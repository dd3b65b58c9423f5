"""The commands whose time does not depend on a suite."""

import os
import tempfile

from timing import TSE_BENCH, time_command

from tse_bench import Bench


def main() -> None:
    trial = Bench().suite().trials[0]
    jobs: dict[str, list[object]] = {word: [word] for word in ("--help", "list", "prepare")}
    for system in "cdcs-5", "qwen-adaptive-csg":
        jobs[f"extract with {system}"] = ["extract", trial.mixture, trial.enrollment, "-o", "x.wav", "--system", system]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name, command_arguments in jobs.items():
            print(f"{time_command(*TSE_BENCH, *command_arguments).seconds:5.1f} s  {name}")


if __name__ == "__main__":
    main()
