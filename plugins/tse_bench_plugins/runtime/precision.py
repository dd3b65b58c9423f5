"""Scoped changes to torch's precision settings. Each is restored on exit, since the process may be a user's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_backends: Any = torch.backends
_GPU_OPERATIONS = ("cuda.matmul", "cuda.conv", "cuda.rnn")
_CPU_OPERATIONS = ("mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn")
_AUTOCAST_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu")


@contextmanager
def use_exact_float32() -> Iterator[None]:
    """Compute in full float32, so that a GPU gives a CPU's values. Use it around all inference, or as a decorator.

    By default a GPU rounds the inputs of convolutions and LSTMs to TF32, and many programs enable TF32 or autocast.
    """
    with _set_precision(_GPU_OPERATIONS + _CPU_OPERATIONS, "ieee"), disable_all_autocast():
        yield


@contextmanager
def use_fast_training_precision() -> Iterator[None]:
    """Enable TF32 on a GPU, and cuDNN's autotuning of convolution kernels for each input shape."""
    previous_benchmark = _backends.cudnn.benchmark
    _backends.cudnn.benchmark = True
    try:
        with _set_precision(_GPU_OPERATIONS, "tf32"):
            yield
    finally:
        _backends.cudnn.benchmark = previous_benchmark


@contextmanager
def disable_cudnn_attention() -> Iterator[None]:
    """Exclude cuDNN's attention kernel, which torch prefers on some GPUs, but which is replanned for each length."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


@contextmanager
def disable_all_autocast() -> Iterator[None]:
    """Disable autocast in the current thread, for each device type on which it is enabled."""
    with ExitStack() as stack:
        for device_type in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICE_TYPES):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


@contextmanager
def use_default_precision() -> Iterator[None]:
    """Reset the global and the matmul precision to torch's defaults. On exit, restore all precision settings."""
    previous_state = _backends._get_fp32_precision_state()
    try:
        _backends.fp32_precision = "none"
        torch.set_float32_matmul_precision("highest")
        yield
    finally:
        _backends._set_fp32_precision_state(previous_state)


@contextmanager
def _set_precision(operations: Sequence[str], precision: str) -> Iterator[None]:
    # The public getters resolve inheritance, so writing their values back would detach them from the global setting.
    state = _backends._get_fp32_precision_state(*operations)
    # Only differing values are set and restored, so that threads inside an outer block do not race.
    previous_state = {operation: value for operation, value in state.items() if value != precision}
    _backends._set_fp32_precision_state(dict.fromkeys(previous_state, precision))
    try:
        yield
    finally:
        _backends._set_fp32_precision_state(previous_state)
