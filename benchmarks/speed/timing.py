"""What the timing scripts share. Every measured command is a fresh process, timed from start to exit."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

TSE_BENCH = [sys.executable, "-m", "tse_bench"]


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float  # user and system time, including that of the child processes that it waited for
    megabytes: float  # peak memory, though never less than this process had when it started the other
    output: str


def time_command(*command: object) -> Timing:
    start = time.perf_counter()
    with subprocess.Popen([str(argument) for argument in command], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Command failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a Libri2Mix directory, as for `tse-bench run`")
    return parser


def print_ratio(job: str, candidate: Timing, baseline: Timing) -> None:
    ratio = baseline.seconds / candidate.seconds
    print(f"{job}: {candidate.seconds:.1f} s, against {baseline.seconds:.1f} s: {ratio:.1f}x")


def require_agreement(agrees: bool, description: str) -> None:
    print(f"  {'agree' if agrees else 'DISAGREE'}: {description}")
    if not agrees:
        raise SystemExit(1)
