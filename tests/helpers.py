"""Small inputs and plugins for tests."""

import csv
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import soundfile

import tse_bench
import tse_bench_suites
from tse_bench import RATE, Suite, Trial, load_audio
from tse_bench_suites.manifests.manifest import load_demo

ROOT = Path(__file__).parents[1]
NOISY_EXPORT = ROOT / "tests/stored/version-1-noisy.parquet"
DEMO = load_demo().trials
DEMO_DIRECTORY = Path(tse_bench_suites.__file__).parent / "demo"


def load_speech(index=0, clip="target"):
    return load_audio(getattr(DEMO[index], clip))


def make_noise(seconds=0.5, seed=0, level=0.1):
    return (level * np.random.default_rng(seed).standard_normal(int(seconds * RATE))).astype(np.float32)


def save_audio(path, audio, rate=RATE, subtype="FLOAT", **details):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, subtype, **details)
    return Path(path)


def write_text(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text), encoding="utf-8")
    return Path(path)


def start_cli(arguments, environment=None, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "tse_bench", *arguments.split()],
        env=os.environ | (environment or {}),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
        **options,
    )


def wait_for_file(path, process):
    """Return when `path` exists. Fail if `process`, which creates it, exits first."""
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.05)


def parse_rows(result):
    return json.loads(result.stdout)["rows"]


def make_plugin(**kinds):
    """Return a plugin object from `extractors={"name": factory}`. A tuple adds `register`'s keywords."""

    def make_hook(entries):
        def implementation(register):
            for name, entry in entries.items():
                factory, details = entry if isinstance(entry, tuple) else (entry, {})
                register(name, factory, **details)

        return staticmethod(tse_bench.hookimpl(implementation))

    return type("test-plugin", (), {f"register_{kind}": make_hook(entries) for kind, entries in kinds.items()})


def make_extractor(function, **details):
    """Return a registration of `function(mixture, enrollment)` as an extractor."""
    return lambda: type("Extractor", (), {"extract": staticmethod(function)})(), details


def make_noise_suite(mixtures=3, name="noises"):
    """Return both directions of mixtures of two noises. Each enrollment equals its target, which allows an oracle."""
    trials = []
    for number in range(mixtures):
        talkers = [make_noise(0.25, 2 * number + talker_index) for talker_index in (0, 1)]
        mixture, *sources = (lambda audio=audio: audio for audio in (sum(talkers), *talkers))
        for talker_index in 0, 1:
            tags = {"condition": ("clean", "noisy")[number % 2], "snr": str(5 * (number % 4) - 5)}
            target, interferer = sources[talker_index], sources[1 - talker_index]
            clips = {"mixture": mixture, "enrollment": target, "target": target, "interferer": interferer}
            trials.append(Trial(id=f"m{number}-{talker_index}", tags=tags, **clips))
    return Suite(name=name, trials=trials)


def write_manifest(path, *entries):
    """Write a CSV manifest. An entry may give samples for a file; it takes what it omits from the demo."""
    rows = []
    for index, entry in enumerate(entries):
        row = {"id": f"t{index}"} | {
            name: getattr(DEMO[index], name) for name in ("mixture", "enrollment", "target", "interferer")
        }
        for name, value in entry.items():
            row[name] = save_audio(f"clips/{index}-{name}.wav", value) if isinstance(value, np.ndarray) else value
        rows.append(row)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def get_metric_values(bench, metric):
    """Return a metric's value for each trial of the latest run."""
    latest_run = bench.results.runs()[-1].run
    rows = bench.results.query("SELECT trial, value FROM scores WHERE run = ? AND metric = ?", [latest_run, metric])
    return {row["trial"]: row["value"] for row in rows}
