"""SDR, STOI and PESQ equal mir_eval, pystoi and pesq on the same files, at both rates."""

import mir_eval
import numpy as np
import pesq
import pystoi
import pytest

from helpers import get_metric_values, load_speech, save_audio, write_manifest
from tse_bench import RATE
from tse_bench.audio.samples import load_recording, resample


def compute_reference_values(target, output, mixture, rate):
    def compute_sdr(estimate):
        return mir_eval.separation.bss_eval_sources(target[None].astype(float), estimate[None].astype(float))[0][0]

    return {
        "sdr": pytest.approx(compute_sdr(output), abs=0.001),
        "sdri": pytest.approx(compute_sdr(output) - compute_sdr(mixture), abs=0.001),
        "stoi": pytest.approx(pystoi.stoi(target, output, rate), abs=1e-5),
        "estoi": pytest.approx(pystoi.stoi(target, output, rate, extended=True), abs=1e-5),
        "pesq": pytest.approx(pesq.pesq(rate, target, output, "wb" if rate == RATE else "nb"), abs=0.001),
        "pesq-nb": pytest.approx(pesq.pesq(rate, target, output, "nb"), abs=0.001),
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mir_eval.separation")
@pytest.mark.parametrize("rate", [8000, 16_000])
def test_values_match_reference_libraries(bench, rate):
    target, interferer = (resample(load_speech(10, name), RATE, rate) for name in ("target", "interferer"))
    lowpassed = np.convolve(target, [0.5, 0.3, 0.1])[: len(target)]  # SDR is invariant to this filter
    clips = {"target": target, "interferer": interferer, "mixture": target + interferer}
    files = {name: save_audio(f"{name}.wav", audio, rate, "PCM_16") for name, audio in clips.items()}
    output = save_audio("out/t0.wav", lowpassed + 0.1 * interferer, rate, "PCM_16")
    expected = compute_reference_values(
        *(load_recording(path)[0] for path in (files["target"], output, files["mixture"])), rate
    )

    bench.score("out", "mine", suite=write_manifest("list.csv", files), metrics=list(expected))
    assert {name: get_metric_values(bench, name)["t0"] for name in expected} == expected
