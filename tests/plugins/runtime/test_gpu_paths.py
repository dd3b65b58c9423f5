"""The GPU code paths without a GPU: torch's `meta` device simulates one, and `torch.cuda`'s graph API is faked."""

import contextlib
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers import make_noise
from tse_bench import RATE, Bench
from tse_bench_plugins.extractors.bsrnn import BsrnnExtractor
from tse_bench_plugins.generators.decoding import Request, decode
from tse_bench_plugins.generators.qwen_tse import QwenTse
from tse_bench_plugins.models.networks.qwen import CompactQwen, CompactQwenConfig
from tse_bench_plugins.models.speaker_encoders import load_encoder
from tse_bench_plugins.runtime import cuda_graphs
from tse_bench_plugins.training.compact_set import STAGES, find_checkpoints
from tse_bench_plugins.training.corpus import Corpus
from tse_bench_plugins.training.muon import Optimiser
from tse_bench_plugins.training.stages.base import Stage, TrainingContext

aten = torch.ops.aten
# Operators that accept a CPU tensor beside a GPU tensor: copies, indices and sequence lengths.
MIXED_DEVICE_OPERATORS = (aten.copy_, aten.index, aten.index_put_, aten._pack_padded_sequence)


class SimulatedGpu(TorchDispatchMode):
    """Raises if an operator mixes `meta` and CPU tensors, and lists the host transfers within graph captures."""

    def __init__(self):
        super().__init__()
        self.is_capturing, self.capture_count, self.captured_transfers = False, 0, []

    @contextlib.contextmanager
    def capture(self, *_, **__):
        self.is_capturing = True
        self.capture_count += 1
        yield
        self.is_capturing = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operator.overloadpacket is aten._fused_adam_:  # it has no meta kernel
            return None
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        destination = next((leaf.type for leaf in leaves if isinstance(leaf, torch.device)), None)
        has_device_input = any(tensor.is_meta for tensor in tensors)
        has_host_input = any(tensor.is_cpu and tensor.ndim for tensor in tensors)
        if has_device_input and operator is aten._pad_packed_sequence.default:
            data, batch_sizes = args[:2]
            batch_size, length = int(batch_sizes[0]), len(batch_sizes)
            return data.new_empty(batch_size, length, data.shape[-1]), torch.full((batch_size,), length)

        is_upload = has_host_input and (has_device_input or destination == "meta")
        is_download = has_device_input and operator.overloadpacket in (aten._to_copy, aten.to) and destination == "cpu"
        is_scalar_read = has_device_input and operator is aten._local_scalar_dense.default
        if self.is_capturing and (is_upload or is_download or is_scalar_read):
            self.captured_transfers.append(str(operator))
        if has_device_input and has_host_input and operator.overloadpacket not in MIXED_DEVICE_OPERATORS:
            raise AssertionError(f"{operator} received tensors on two devices")

        # A meta tensor has no values, so reads return ones.
        if is_download:
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        if is_scalar_read:
            return 1.0 if args[0].is_floating_point() else 1
        return operator(*args, **kwargs)


def project_instead_of_lstm(lstm, inputs):
    """A bidirectional LSTM's output shape and device. On `meta`, the real one is unrolled step by step."""
    is_packed = isinstance(inputs, torch.nn.utils.rnn.PackedSequence)
    data = inputs.data if is_packed else inputs
    outputs = torch.cat([data @ lstm.weight_ih_l0[: lstm.hidden_size].T] * 2, -1)
    return (inputs._replace(data=outputs) if is_packed else outputs), None


def fake_graph_api(monkeypatch, device_type, capture):
    """Make `capture_graph` run on `device_type`, with the context manager `capture` as `torch.cuda.graph`."""
    monkeypatch.setattr(cuda_graphs, "GRAPH_DEVICE_TYPE", device_type)
    monkeypatch.setattr(cuda_graphs, "_has_capture_failed", False)
    fake_cuda = SimpleNamespace(
        graph=capture,
        device=contextlib.nullcontext,
        stream=contextlib.nullcontext,
        Stream=Mock,
        CUDAGraph=Mock,
        current_stream=Mock,
    )
    monkeypatch.setattr(cuda_graphs, "torch", SimpleNamespace(cuda=fake_cuda))


@pytest.fixture
def gpu(monkeypatch):
    simulated_gpu, autocast = SimulatedGpu(), torch.autocast

    def autocast_except_meta(device_type, *args, **kwargs):
        return contextlib.nullcontext() if device_type == "meta" else autocast(device_type, *args, **kwargs)

    fake_graph_api(monkeypatch, "meta", simulated_gpu.capture)
    monkeypatch.setattr(cuda_graphs, "WARMUP_CALLS", 0)  # they would triple the test's time
    monkeypatch.setattr(torch, "autocast", autocast_except_meta)
    monkeypatch.setattr(torch.nn.LSTM, "forward", project_instead_of_lstm)
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", Mock())
    return simulated_gpu


@pytest.mark.parametrize(
    "transfer",
    [lambda _: torch.ones(2).to("meta"), lambda tensor: tensor.cpu(), lambda tensor: tensor.sum().item()],
    ids=["upload", "download", "scalar"],
)
def test_simulation_detects_captured_host_transfer(gpu, transfer):
    tensor = torch.ones(2, device="meta")
    with gpu:
        cuda_graphs.capture_graph(lambda: transfer(tensor), tensor.device)
    assert len(gpu.captured_transfers) == 1


def test_simulation_detects_mixed_devices(gpu):
    with gpu, pytest.raises(AssertionError, match="two devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
class TestDevicePlacement:
    @pytest.mark.parametrize("name", ["bsrnn-tse", "bsrnn-context"])
    def test_extractor(self, gpu, bench, name):
        options = bench.options("extractor", name)
        with gpu:
            estimates = BsrnnExtractor(options, "meta").extract_batch(
                [make_noise(0.5), make_noise(0.4)], [make_noise(1)] * 2
            )
        assert list(map(len, estimates)) == [8000, 6400]

    def test_generator(self, gpu, bench):
        options, mixtures = bench.options("generator", "qwen-tse"), [make_noise(0.15), make_noise(0.1)]
        with gpu:
            outputs = QwenTse(options, "meta").generate_batch(mixtures, [make_noise(1)] * 2, mixtures, [None] * 2)
        assert [len(output.audio) for output in outputs] == [2400, 1600]
        assert (gpu.capture_count, gpu.captured_transfers) == (1, [])

    def test_speaker_judge(self, gpu, bench):
        directory = find_checkpoints(bench, "compact")["judge"]
        with gpu:
            [embedding] = load_encoder(directory, "meta").embed_each([make_noise(1)])
        assert embedding.shape == (192,)

    @pytest.mark.parametrize("name", STAGES)
    def test_training_step(self, gpu, monkeypatch, name):
        monkeypatch.setattr("tse_bench_plugins.training.stages.synthesiser.INITIAL_REFILL_COUNT", 1)
        checkpoints, waves = find_checkpoints(Bench(), "compact"), list(torch.randn(3, 2 * RATE))
        stage_class, _ = STAGES[name]
        with gpu:
            corpus = Corpus(waves, waves, "meta", augment=True)
            stage = stage_class(name, TrainingContext(Path("set"), corpus, corpus, 1 / 16, checkpoints))
            losses = stage.step(0, 0.5)
        assert losses["loss"].is_meta
        assert (gpu.capture_count, gpu.captured_transfers) == (1, [])


@pytest.fixture
def inject_capture_failure(monkeypatch):
    """A function that enables graphs on the CPU and makes every capture fail. It returns the capture's mock."""

    def inject():
        capture = Mock(side_effect=RuntimeError("CUDA error: operation not permitted when stream is capturing\nTrace"))
        fake_graph_api(monkeypatch, "cpu", capture)
        return capture

    return inject


def assert_one_fallback(capture, caplog):
    assert capture.call_count == 1
    assert caplog.messages == [
        "CUDA graph capture failed on cpu; continuing eagerly, which is slower: "
        "CUDA error: operation not permitted when stream is capturing"
    ]


@torch.inference_mode()
def test_decoding_continues_eagerly_after_capture_failure(inject_capture_failure, caplog):
    torch.manual_seed(0)
    config = CompactQwenConfig(features=4, width=16, feed_forward=16, layers=1, heads=2, key_heads=1)
    network = CompactQwen(config, 4).eval()
    table, requests = network.get_token_table(), []
    for token_count in 6, 3:
        inputs = torch.randn(1, 4), torch.randn(1, 2 * token_count, 4), torch.arange(token_count)[None]
        biases = np.random.default_rng(token_count).normal(0, 0.2, (token_count, len(table)))
        requests.append(Request(network.build_prompt(table, *inputs), biases.__getitem__))
    expected = [tokens.tolist() for tokens in decode(network.llm, table, requests)]

    capture = inject_capture_failure()
    for _ in range(2):
        assert [tokens.tolist() for tokens in decode(network.llm, table, requests)] == expected
    assert_one_fallback(capture, caplog)


class RegressionStage(Stage):
    learning_rate, shapes = 0.05, [(2,), (4,)]

    def __init__(self):
        corpus = SimpleNamespace(device="cpu")
        super().__init__("regression", TrainingContext(Path("set"), corpus, corpus, 1, {}))
        self.model = torch.nn.Linear(1, 1)
        self.optimiser = Optimiser(self.model, 0)

    def compute_losses(self, corpus, count):
        return {"loss": (self.model(torch.ones(count, 1)) - 10).square().mean()}


def test_training_continues_eagerly_after_capture_failure(inject_capture_failure, caplog):
    stage, capture = RegressionStage(), inject_capture_failure()
    losses = [float(stage.step(step_count, 0.1)["loss"]) for step_count in range(4)]
    assert all(np.diff(losses) < 0)
    assert_one_fallback(capture, caplog)


def test_warmup_error_is_raised(inject_capture_failure):
    capture = inject_capture_failure()
    with pytest.raises(RuntimeError, match="shape mismatch"):
        cuda_graphs.capture_graph(Mock(side_effect=RuntimeError("shape mismatch")), torch.device("cpu"))
    assert not capture.called and cuda_graphs.is_graph_supported(torch.device("cpu"))
