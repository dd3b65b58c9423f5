"""Process-wide settings that the command line applies and the Python API must not."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..utils.allocator import retain_freed_memory
from ..utils.signals import interrupt_on_termination


@contextmanager
def configure_process() -> Iterator[None]:
    """Tune memory management, handle termination signals, and reserve standard output for results.

    Child processes and C libraries write to descriptor 1, some only at exit. That descriptor is redirected to
    standard error, and only `sys.stdout` writes to the original standard output.
    """
    os.environ["TSE_BENCH_OWNS_PROCESS"] = "1"  # lets plugins change process-wide settings, such as the allocator's
    # Importing torch and transformers creates millions of objects, which each collection would traverse.
    # gc.freeze would shorten the exit, but frozen cycles are never finalised, and nanobind reports them as leaks.
    gc.set_threshold(100_000)
    retain_freed_memory(2**25)

    sys.stdout.flush()
    # UTF-8, since a pipe on Windows could not carry the tables' arrows otherwise.
    sys.stdout = result_stream = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    try:
        with interrupt_on_termination():
            yield
    finally:
        sys.stdout = sys.stderr
        with suppress(BrokenPipeError):
            result_stream.close()
