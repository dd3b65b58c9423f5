"""Choosing a device, and leaving the user's process as it was."""

import sys

import pytest
import torch
import torch.nn.functional as F

from helpers import load_speech
from tse_bench import RATE, InputError
from tse_bench_plugins.extractors.bsrnn import BsrnnExtractor
from tse_bench_plugins.models.networks.bsrnn import Bsrnn
from tse_bench_plugins.models.speaker_encoders import CampPlus
from tse_bench_plugins.runtime import cpu, devices


@pytest.mark.parametrize(
    ("usable_devices", "expected_device"), [(["cuda:0", "cuda:1"], "cuda:0"), (["cuda:1"], "cuda:1"), ([], "cpu")]
)
def test_gpu_without_kernels_is_skipped(monkeypatch, usable_devices, expected_device):
    def ones(size, device):
        if device not in usable_devices:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAnd so on.")
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", ones)
    assert devices.select_auto_device() == expected_device
    if not usable_devices:
        with pytest.raises(InputError, match=r"no kernel image .* Use --device cpu"):
            devices.select_cuda_device()


def test_inference_uses_ieee_and_restores_precision_flags(bench, monkeypatch, request):
    def get_precision_flags():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    observed, separate = [], Bsrnn.separate
    monkeypatch.setattr(
        Bsrnn, "separate", lambda *arguments: observed.append(get_precision_flags()) or separate(*arguments)
    )
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    monkeypatch.setattr(cpu, "_configure_allocators", lambda: pytest.fail("the allocator was changed"))
    monkeypatch.delenv("TSE_BENCH_OWNS_PROCESS", raising=False)
    extractor = BsrnnExtractor(bench.options("extractor", "bsrnn-tse"), "cpu")
    extractor.extract_batch([load_speech()[:RATE]], [load_speech()[:RATE]])
    assert (observed, get_precision_flags()) == ([("ieee", "ieee")], ("tf32", "tf32"))


@torch.no_grad()
@pytest.mark.parametrize("operator", [None, lambda x, *_: x[:, :3]], ids=["gone", "changed"])
def test_linear_falls_back_without_private_operator(monkeypatch, operator):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", operator, raising=False)
    monkeypatch.setattr(cpu, "_is_onednn_available", cpu._is_onednn_available.__wrapped__)
    x, weight = torch.randn(2, 5, 8)
    assert torch.equal(cpu.linear(x, weight, tanh=True), F.linear(x, weight).tanh())


def test_a_torchaudio_that_does_not_import_is_explained(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torchaudio.compliance.kaldi", None)
    with pytest.raises(InputError, match=r"(?s)CAMPPlus needs torchaudio.*pip install"):
        CampPlus(tmp_path / "campplus.onnx", "cpu")


@torch.no_grad()
@pytest.mark.parametrize("rows", [1, 7])
def test_packed_layer_is_bit_exact_after_weight_changes(rows):
    layer, x = torch.nn.Linear(64, 48), torch.randn(rows, 64)
    cpu.optimise_for_cpu(layer)
    for change in (lambda: None, lambda: layer.weight.mul_(2), lambda: setattr(layer.weight, "data", -layer.weight)):
        change()
        assert torch.equal(layer(x), cpu.linear(x, layer.weight, layer.bias))
