"""The suggestion of `--device cpu` after CUDA errors."""

import numpy as np
import pytest

from helpers import make_extractor, make_noise, make_noise_suite, make_plugin
from tse_bench import Bench
from tse_bench.errors import SystemFailure

CUDA_ERROR = "CUDA error: an illegal memory access was encountered"


def build_bench(error_message, device="auto", fails_always=True):
    def extract(mixture, enrollment):
        if fails_always or np.corrcoef(enrollment, make_noise(0.25, 0))[0, 1] > 0.9:
            raise RuntimeError(error_message)
        return mixture

    return Bench(plugins=[make_plugin(extractors={"failing": make_extractor(extract)})], device=device, progress=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error_message", "device", "failure_count", "expects_hint"),
    [
        (CUDA_ERROR, "auto", 2, True),
        ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "auto", 2, True),
        (CUDA_ERROR, "auto", 1, False),
        (CUDA_ERROR, "cpu", 2, False),
        ("cannot open barracuda.pt", "auto", 2, False),
    ],
)
def test_cpu_hint_requires_cuda_error_in_every_trial(caplog, error_message, device, failure_count, expects_hint):
    bench = build_bench(error_message, device, fails_always=failure_count == 2)
    bench.run("failing", suite=make_noise_suite(1), metrics=["si-sdr"])
    assert f"failed on {failure_count} of 2 trials" in caplog.text
    assert ("--device cpu" in caplog.text) == expects_hint


def test_extract_suggests_cpu_after_cuda_error():
    with pytest.raises(SystemFailure, match="--device cpu"):
        build_bench(CUDA_ERROR).extract(make_noise(), make_noise(), "failing")
