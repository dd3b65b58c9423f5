"""The baseline for signal metrics, with one process a core: python plain_signal_metrics.py MANIFEST OUTPUTS METRIC...

Prints each trial's values as JSON.
"""

import csv
import json
import os
import sys
import warnings
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or the processes would fight over the cores

import numpy as np
import soundfile
from numpy.typing import NDArray

MANIFEST, OUTPUTS, METRICS = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]

if "pesq" in METRICS:
    from mir_eval.separation import bss_eval_sources
    from pesq import pesq
    from pystoi import stoi

    warnings.simplefilter("ignore", FutureWarning)


def si_sdr(estimate: NDArray[np.float64], reference: NDArray[np.float64]) -> float:
    x, s = estimate - estimate.mean(), reference - reference.mean()
    projection = s * (x @ s) / (s @ s)
    return float(10 * np.log10(projection @ projection / np.square(x - projection).sum()))


def score(row: dict[str, str]) -> tuple[str, dict[str, float]]:
    paths = OUTPUTS / f"{row['id']}.wav", MANIFEST.parent / row["target"], MANIFEST.parent / row["mixture"]
    (output, rate), (target, _), (mixture, _) = map(soundfile.read, paths)
    values = {"si-sdr": si_sdr(output, target)}
    values["si-sdri"] = values["si-sdr"] - si_sdr(mixture, target)
    if "pesq" in METRICS:
        values |= {"pesq": pesq(rate, target, output, "wb"), "sdr": bss_eval_sources(target, output)[0][0]}
        values |= {"stoi": stoi(target, output, rate), "estoi": stoi(target, output, rate, extended=True)}
    return row["id"], values


if __name__ == "__main__":
    # Forked workers share the imports, which the default start method would repeat.
    with MANIFEST.open(encoding="utf-8") as file, get_context("fork").Pool() as pool:
        print(json.dumps(dict(pool.map(score, csv.DictReader(file)))))
