"""Resolution of `--device auto` and `--device cuda`."""

import os

import torch

from tse_bench import InputError


def select_auto_device() -> str:
    """A CUDA GPU that torch can compute on, or else the CPU. Never Apple's MPS: the synthesisers need float64."""
    try:
        return select_cuda_device()
    except InputError:
        return "cpu"


def select_cuda_device() -> str:
    """Assign GPUs to a machine's workers round-robin, skipping those on which torch cannot run a kernel."""
    if not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device. Use --device cpu, or install a torch build that fits the driver")
    worker_index, device_count = int(os.environ.get("TSE_BENCH_WORKER", "0")), torch.cuda.device_count()
    for index in range(worker_index, worker_index + device_count):
        try:
            _run_test_kernel(device := f"cuda:{index % device_count}")
        except RuntimeError as error:
            reason = str(error).strip().partition("\n")[0]
        else:
            return device
    raise InputError(
        f"torch {torch.__version__} cannot compute on this machine's GPU: {reason}. "
        "Use --device cpu, or install a torch build that supports the card"
    )


def _run_test_kernel(device: str) -> None:
    """Raise RuntimeError if torch has no kernels for `device`, which `torch.cuda.is_available` does not check."""
    torch.ones(1, device=device).item()
