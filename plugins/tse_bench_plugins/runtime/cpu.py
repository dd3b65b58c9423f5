"""Fast float32 inference on a CPU, with unchanged arithmetic.

torch dispatches linear layers to MKL, which reaches about half of oneDNN's throughput on AMD processors. torch also
includes oneDNN, behind the operators that its compiler uses.
"""

import functools
import itertools
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from tse_bench.utils.allocator import retain_freed_memory

from .precision import use_exact_float32

_MAX_PACKED_PARAMETERS = 250_000_000  # Packing copies the weights, which takes gigabytes for a larger network.
_packed_weights = WeakIdKeyDictionary()


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None, tanh: bool) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "tanh" if tanh else "none", [], "")


@functools.cache
def _is_onednn_available() -> bool:
    """Compare the private operators with the public one, since any release of torch may change them."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    x = torch.linspace(-1, 1, 12, dtype=torch.float32, device="cpu").view(3, 4)
    try:
        with torch.autocast("cpu", enabled=False):
            actual = _onednn_linear(x, torch.ops.mkldnn._reorder_linear_weight(x), x[0, :3], True)
            return torch.allclose(actual, F.linear(x, x, x[0, :3]).tanh(), atol=1e-5)
    except AttributeError, RuntimeError, TypeError:
        return False


def is_onednn_eligible(tensor: Tensor) -> bool:
    """Whether `linear` dispatches `tensor` to oneDNN."""
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_grad_enabled() and _is_onednn_available()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, tanh: bool = False) -> Tensor:
    """`torch.nn.functional.linear` on the fastest backend, followed by tanh if `tanh`."""
    if is_onednn_eligible(x):
        return _onednn_linear(x, weight, bias, tanh)
    return F.linear(x, weight, bias).tanh() if tanh else F.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class PackedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return packed_linear(input, self.weight, self.bias)


def packed_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear` for a reused `weight`. Caches the packed layout that oneDNN would build in every call."""
    # One row needs no packing. An inference tensor has no version counter to invalidate the cache.
    if not is_onednn_eligible(x) or x.numel() == x.shape[-1] or weight.is_inference():
        return linear(x, weight, bias)
    state, packed = _packed_weights.get(weight, (None, weight))
    if state != (current_state := (weight.data_ptr(), weight._version)):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight)
        _packed_weights[weight] = current_state, packed
    return linear(x, packed, bias)


@use_exact_float32()
def map_inference[Item, Value](function: Callable[[Item], Value], items: Sequence[Item], device: str) -> list[Value]:
    """Map `function` over `items` in inference mode. On a CPU, the items run in parallel on a thread pool."""
    thread_count, infer = torch.get_num_threads(), torch.inference_mode()(function)
    if device != "cpu" or min(thread_count, len(items)) < 2:
        return list(map(infer, items))

    def infer_in_thread(item: Item) -> Value:
        torch.get_num_threads()  # initialises this thread's count, which would otherwise overwrite the next line
        torch.set_num_threads(max(1, thread_count // len(items)))
        return infer(item)

    try:
        return list(_get_thread_pool(thread_count).map(infer_in_thread, items))
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def use_one_thread(device: str) -> Iterator[None]:
    """Make results on a CPU `device` independent of the thread count, which changes the order of oneDNN's sums."""
    thread_count = torch.get_num_threads()
    if device != "cpu" or thread_count == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@functools.cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count)


def compute_attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Unmasked attention over (batch, head, time, size). Over Whisper's 1,500 frames, head by head is faster."""
    if not is_onednn_eligible(query):
        return F.scaled_dot_product_attention(query, key, value, scale=scale)
    attention_output = torch.empty_like(query)
    for head in itertools.product(*map(range, query.shape[:2])):
        scores = linear((query[head] * scale).contiguous(), key[head].contiguous())
        attention_output[head] = linear(torch.softmax(scores, -1, out=scores), value[head].T.contiguous())
    return attention_output


def optimise_for_cpu(network: nn.Module) -> None:
    """Dispatch the linear layers of `network` to oneDNN during CPU inference."""
    if os.environ.get("TSE_BENCH_OWNS_PROCESS"):  # set by the command line. A user's own program is left as it is.
        _configure_allocators()
    should_pack = sum(weight.numel() for weight in network.parameters()) <= _MAX_PACKED_PARAMETERS
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = PackedLinear if should_pack else Linear


@functools.cache
def _configure_allocators() -> None:
    """Bound oneDNN's caches and make glibc reuse large blocks, for the whole process."""
    # oneDNN keeps a kernel for each shape that it meets, and every clip has another length: 0.6 GB by default.
    for variable in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(variable, "128")
    # A larger block is a recording of over 70 minutes. On the heap, their fragmentation would cost gigabytes.
    retain_freed_memory(2**28, max_arenas=1)
