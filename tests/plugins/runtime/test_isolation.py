"""`measure` neither depends on nor changes the global state of a training process."""

import os
import random
import subprocess
import sys
import weakref
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch

from helpers import load_speech, make_noise, make_plugin
from tse_bench import measure, release_judges
from tse_bench_plugins.runtime.precision import use_exact_float32


class LinearJudge:
    """Like a careless third-party judge, it uses torch's defaults and changes global state."""

    instances = weakref.WeakSet()

    def __init__(self, device):
        self.device = device
        torch.manual_seed(1)
        self.layer = torch.nn.Linear(1600, 1)
        random.random(), np.random.rand()
        os.environ["LINEAR_JUDGE_LOADED"] = "1"
        torch.set_num_threads(torch.get_num_threads() + 1)
        torch.backends.cudnn.rnn.fp32_precision = "ieee"
        self.instances.add(self)

    def judge(self, clips):
        return [self.layer(torch.tensor(clip[:1600].tolist())).item() for clip in clips]


class LinearMetric:
    needs = ("linear:output",)

    def measure(self, trial):
        return trial.verdict("linear")


PLUGIN = make_plugin(judges={"linear": LinearJudge}, metrics={"linear": LinearMetric})


def measure_with_new_judge(output, **options):
    release_judges()
    return measure(output, metrics=["linear"], plugins=[PLUGIN], **options)["linear"]


@contextmanager
def use_default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def get_global_state():
    return {
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "python_random": random.getstate(),
        "precision": torch.backends._get_fp32_precision_state(),
        "modes": (torch.is_autocast_enabled("cpu"), torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "thread_count": torch.get_num_threads(),
        "environment": dict(os.environ),
    }


CALLER_CONTEXTS = {
    "bfloat16": lambda: torch.autocast("cpu", torch.bfloat16),
    "float16": lambda: torch.autocast("cpu", torch.float16),
    "inference-mode": torch.inference_mode,
    "float64": lambda: use_default_dtype(torch.float64),
    "meta-device": lambda: torch.device("meta"),
    "tf32": lambda: torch.backends.flags("tf32"),
}


@pytest.mark.slow
@pytest.mark.parametrize("context_name", CALLER_CONTEXTS)
def test_measure_ignores_and_preserves_global_state(context_name):
    output = torch.from_numpy(make_noise() * 2**15).round() / 2**15  # judges get 16-bit audio
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        expected = torch.nn.Linear(1600, 1)(output[:1600]).item()
    with CALLER_CONTEXTS[context_name]():
        state = get_global_state()
        assert measure_with_new_judge(output) == pytest.approx(expected, rel=1e-5)
        assert get_global_state() == state


@pytest.mark.slow
def test_builtin_judges_ignore_and_preserve_global_state():
    def measure_with_new_judges():
        release_judges()
        references = {"target": load_speech(), "interferer": load_speech(0, "interferer")}
        metrics = ["speaker-margin", "wer", "dnsmos-p808"]
        return measure(load_speech(0, "mixture"), **references, metrics=metrics, device=torch.device("cpu"))

    with ExitStack() as stack:
        for create_context in CALLER_CONTEXTS.values():
            stack.enter_context(create_context())
        state = get_global_state()
        actual = measure_with_new_judges()
        assert get_global_state() == state
    assert actual == measure_with_new_judges()


class GpuTensor:
    """A stub of a tensor on the second GPU."""

    device = torch.device("cuda:1")

    def detach(self):
        return torch.from_numpy(make_noise())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "options", "expected_device"),
    [
        (GpuTensor(), {}, "cuda:1"),
        ([GpuTensor()], {}, "cuda:1"),
        (make_noise(), {"target": GpuTensor()}, "cuda:1"),
        (GpuTensor(), {"device": torch.device("cpu")}, "cpu"),
    ],
)
def test_judges_get_the_tensor_device_unless_device_is_set(output, options, expected_device):
    measure_with_new_judge(output, **options)
    assert [judge.device for judge in LinearJudge.instances] == [expected_device]


def test_release_judges_frees_loaded_judges():
    measure_with_new_judge(make_noise(), device="cpu")
    assert len(LinearJudge.instances) == 1
    release_judges()
    assert not LinearJudge.instances


def test_exact_float32_disables_autocast():
    with torch.autocast("cpu", torch.bfloat16), use_exact_float32():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32


def test_exact_float32_preserves_precision_inheritance():
    operation = torch.backends.mkldnn.conv
    with torch.backends.flags("tf32"):
        with use_exact_float32():
            assert operation.fp32_precision == "ieee"
        assert operation.fp32_precision == "tf32"
        with torch.backends.flags("ieee"):
            assert operation.fp32_precision == "ieee"


def test_measuring_arrays_does_not_import_torch():
    script = """
import sys, numpy, tse_bench
tse_bench.measure(numpy.random.rand(8000), target=numpy.random.rand(8000), metrics=["si-sdr"])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
