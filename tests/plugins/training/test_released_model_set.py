"""A model directory that 281d47d trained still loads, and gives the scores that it gave then.

A whole directory has 30 MB. `released_model_set.json` therefore holds its text files as they were, and of each weights
file the tensors' names, types and shapes. The tensors are filled with seeded values here.
"""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from helpers import load_speech, write_manifest, write_text
from tse_bench import RATE


def generate_tensor(name, dtype, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if dtype == "int8":
        return (127 * values).astype(dtype)
    if name.endswith(".scale"):
        return np.full(shape, 1e-3, dtype)
    is_gain = name.endswith(("running_var", "spread", "gain")) or (name.endswith("weight") and len(shape) == 1)
    return np.asarray(is_gain + 0.1 * values, dtype)


def rebuild_model_set(directory, saved):
    hashes = {}
    for file, weights in saved["weights"].items():
        (directory / file).parent.mkdir(parents=True)
        save_file(
            {name: generate_tensor(name, *layout) for name, layout in weights["tensors"].items()}, directory / file
        )
        hashes[weights["sha256"]] = hashlib.sha256((directory / file).read_bytes()).hexdigest()
    for file, text in saved["texts"].items():
        for old, new in hashes.items():
            text = text.replace(old, new)
        write_text(directory / file, text)


def compute_scores(bench):
    trials = write_manifest(
        "a.csv", {name: load_speech(0, name)[:RATE] for name in ("mixture", "target", "interferer")}
    )
    settings = {"models": "old", "judges": "old/panel.toml", "metrics": ["speaker-margin", "si-sdr"]}
    bench.run("bsrnn-tse", "bsrnn-context", "qwen-fixed-csg", suite=trials, **settings)
    rows = bench.results.query("FROM trial_scores WHERE value IS NOT NULL")
    return {f"{row['system']} {row['metric']}": row["value"] for row in rows}


@pytest.mark.slow
def test_released_model_directory_gives_same_scores(bench):
    saved = json.loads(Path(__file__).with_name("released_model_set.json").read_bytes())
    rebuild_model_set(Path("old"), saved)
    assert compute_scores(bench) == pytest.approx(saved["figures"], rel=0.01)
