"""Isolating `tse_bench.measure` from the global state of the calling program, such as a training loop."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


@contextmanager
def isolate_global_state() -> Iterator[None]:
    """Run the block with the global settings of a new process, and restore the caller's state on exit."""
    with ExitStack() as stack:
        stack.callback(_restore_environment, dict(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if "torch" in sys.modules:  # otherwise the caller has no torch state, and importing torch takes seconds
            stack.enter_context(_isolate_torch_state())
        yield


@contextmanager
def _isolate_torch_state() -> Iterator[None]:
    import torch

    from .precision import disable_all_autocast, use_default_precision

    gpu_count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=range(gpu_count), device_type="cuda"))
        stack.enter_context(use_default_precision())
        stack.enter_context(disable_all_autocast())
        # Weights that are loaded in inference mode could never be used outside it.
        stack.enter_context(torch.inference_mode(False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # a device context slows every torch call
            stack.enter_context(torch.device("cpu"))
        thread_count = torch.get_num_threads()
        try:
            yield
        finally:
            if torch.get_num_threads() != thread_count:
                torch.set_num_threads(thread_count)


def _restore_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
