"""CUDA graphs: capturing a function's GPU work once, to replay it without Python."""

import logging
from collections.abc import Callable
from typing import Any

import torch

log = logging.getLogger("tse_bench")

GRAPH_DEVICE_TYPE = "cuda"
WARMUP_CALLS = 2

_has_capture_failed = False


def is_graph_supported(device: torch.device) -> bool:
    """Whether to use graphs on `device`. After a failed capture, this is false for the rest of the process."""
    return device.type == GRAPH_DEVICE_TYPE and not _has_capture_failed


def capture_graph[Value](
    function: Callable[[], Value], device: torch.device, memory_pool: Any = None
) -> Callable[[], Value]:
    """Warm up `function`, capture it, and return a function that replays it on the same tensors.

    If the capture fails, log a warning and return `function` itself. An error during the warm-up is raised, since
    those calls are eager already.

    Graphs with the same `memory_pool`, from `torch.cuda.graph_pool_handle`, share their working memory.
    The result of one is then valid only until another is replayed.
    """
    global _has_capture_failed
    with torch.cuda.device(device):
        side_stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(WARMUP_CALLS):
                function()
        torch.cuda.current_stream().wait_stream(side_stream)
        try:
            with torch.cuda.graph(graph, memory_pool, side_stream, capture_error_mode="thread_local"):
                result = function()
        except RuntimeError as error:
            _has_capture_failed = True
            reason = str(error).strip().partition("\n")[0]
            log.warning("CUDA graph capture failed on %s; continuing eagerly, which is slower: %s", device, reason)
            return function

    def replay() -> Value:
        graph.replay()
        return result

    return replay
