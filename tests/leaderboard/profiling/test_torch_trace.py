"""The counts of the trace, against hand calculations."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tse_bench_leaderboard.profiling.torch_trace import TorchTrace
from tse_bench_plugins.runtime.cpu import packed_linear


def trace_call(function, *arguments, instances=(), grad_mode=torch.inference_mode):
    trace = TorchTrace(instances)
    with trace.record(), grad_mode():
        trace.begin_stage("extractor test")
        function(*arguments)
    return trace


def count_macs(function, *arguments, **keywords):
    trace = trace_call(function, *arguments, **keywords)
    assert (trace.uncounted_operators, trace.unobserved_work) == (set(), [])
    return trace.mac_count


@pytest.mark.parametrize("grad_mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # oneDNN's fused kernel, and torch's own loop
@pytest.mark.parametrize(("layer", "gate_count"), [(nn.LSTM, 4), (nn.GRU, 3)])
def test_recurrent_layers(layer, gate_count, dtype, grad_mode):
    network = layer(6, 8, num_layers=2, bidirectional=True, batch_first=True, dtype=dtype).eval()
    macs_per_step = 2 * gate_count * 8 * ((6 + 8) + (2 * 8 + 8))
    assert count_macs(network, torch.ones(3, 5, 6, dtype=dtype), grad_mode=grad_mode) == 3 * 5 * macs_per_step


def test_convolutions():
    x = torch.ones(1, 4, 21)
    assert count_macs(nn.Conv1d(4, 6, 3, stride=2, groups=2), x) == 10 * 6 * (4 // 2) * 3
    assert count_macs(nn.ConvTranspose1d(4, 6, 3, stride=2), x) == 21 * 4 * 6 * 3


@pytest.mark.parametrize("grad_mode", [torch.inference_mode, torch.no_grad])
def test_attention(grad_mode):
    x, length, width = torch.ones(1, 10, 16), 10, 16
    products, projections = 2 * length * length * width, 4 * length * width * width
    attention = nn.MultiheadAttention(width, 2, batch_first=True).eval()
    encoder = nn.TransformerEncoderLayer(width, 2, 32, batch_first=True).eval()
    assert count_macs(F.scaled_dot_product_attention, x[None], x[None], x[None], grad_mode=grad_mode) == products
    assert count_macs(attention, x, x, x, grad_mode=grad_mode) == products + projections
    assert count_macs(encoder, x, grad_mode=grad_mode) == products + projections + 2 * length * width * 32
    assert torch.backends.mha.get_fastpath_enabled()


def test_packed_linear_layers_and_vector_products():
    weight = torch.ones(7, 4)
    count_macs(packed_linear, torch.ones(2, 3, 4), weight)  # the first call also tests oneDNN
    assert count_macs(packed_linear, torch.ones(2, 3, 4), weight) == 2 * 3 * 4 * 7
    assert count_macs(lambda x: (weight @ x) @ weight[:, 0], torch.ones(4)) == 7 * 4 + 7


def test_spectra_norms_and_activations_have_no_macs():
    network = nn.Sequential(nn.BatchNorm1d(33), nn.GroupNorm(1, 33), nn.PReLU(), nn.GELU(), nn.Softmax(1)).eval()

    def apply_mask(x):
        spectrum = torch.stft(x, 64, window=torch.hann_window(64), return_complex=True)
        return torch.istft(spectrum * network(spectrum.abs()), 64, window=torch.hann_window(64))

    assert count_macs(apply_mask, torch.ones(1, 640)) == 0


def test_an_operator_without_a_formula_is_named():
    x = torch.eye(4)
    assert trace_call(nn.Bilinear(4, 4, 2), x, x).uncounted_operators == {"aten._trilinear"}
    assert "aten.linalg_inv_ex" in trace_call(torch.linalg.inv, x).uncounted_operators


def test_work_outside_the_trace_is_reported():
    layer, x = nn.Linear(2, 2), torch.ones(2)
    with ThreadPoolExecutor(1) as pool:
        in_thread = trace_call(lambda: layer(x) + pool.submit(layer, x).result())
    in_process = trace_call(lambda: (layer(x), subprocess.run([sys.executable, "-S", "-c", ""], check=True)))
    assert in_thread.unobserved_work == ["its extractor test computes in another thread"]
    assert set(in_process.unobserved_work) == {"its extractor test uses subprocess"}
    assert trace_call(lambda: None).unobserved_work == ["its extractor test does not use torch"]


def test_an_onnx_session_is_reported():
    import onnxruntime
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "square", [x], [y])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for _ in range(2):  # a function that one trace has seen is watched again by the next
        trace = trace_call(lambda: session.run(None, {"x": torch.ones(2, 2).numpy()}))
        assert set(trace.unobserved_work) == {"its extractor test uses onnxruntime"}


def test_parameters_include_idle_and_global_networks_and_shared_ones_once():
    shared, idle, unreferenced = nn.Linear(2, 3), nn.Linear(5, 1), nn.Linear(3, 1, bias=False)
    instances = [SimpleNamespace(networks={"a": [shared, idle]}), lambda: shared]
    trace = trace_call(lambda: unreferenced(shared(torch.ones(2))), instances=instances)
    assert trace.parameter_count == (2 * 3 + 3) + (5 + 1) + 3


def test_peak_memory_is_the_weights_and_the_tensors_that_coexist():
    layer = nn.Linear(10, 10, bias=False)

    def run_chain():
        x = torch.ones(1000, 10)
        for _ in range(5):
            x = layer(x)

    assert trace_call(run_chain, instances=[layer]).peak_bytes == 4 * (10 * 10 + 2 * 1000 * 10)
