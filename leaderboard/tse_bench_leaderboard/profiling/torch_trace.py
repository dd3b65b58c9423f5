"""Observing what torch computes while a system runs: its MACs, parameters and tensor memory."""

import gc
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from .operators import get_flop_formulas, is_mac_free

# Python packages and functions through which a model computes without torch's dispatcher.
_OPAQUE_PACKAGES = {"onnxruntime", "openvino", "jax", "tensorflow", "ctranslate2", "tensorrt", "triton", "subprocess"}
_OPAQUE_FUNCTIONS = {"CUDAGraph.replay": "a CUDA graph (use --device cpu)"}
# Kinds of part that are not expected to have a network.
_KINDS_WITHOUT_NETWORK = ("view",)


class TorchTrace(TorchDispatchMode):
    """The totals over all calls that are made inside `record`. `instances` are the system's loaded parts."""

    supports_higher_order_operators = True

    def __init__(self, instances: Iterable[object]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.mac_count = 0
        self.uncounted_operators: set[str] = set()
        self._unobserved_work: list[str] = []
        self._modules = set(_find_modules(instances))
        self._parameters: dict[int, Tensor] = {}
        self._counter = FlopCounterMode(display=False, custom_mapping=get_flop_formulas(), skip_unsupported=True)
        self._operator_counts: dict[str, int] = {}
        self._stage = ""
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._resident_bytes = self._retained_bytes = self._live_bytes = self._peak_bytes = 0

    @property
    def unobserved_work(self) -> list[str]:
        """Reasons why the trace is incomplete. If there is one, none of its totals holds."""
        return self._unobserved_work + [
            f"its {stage} does not use torch"
            for stage, count in self._operator_counts.items()
            if not count and stage.partition(" ")[0] not in _KINDS_WITHOUT_NETWORK
        ]

    @property
    def parameter_count(self) -> int:
        """The parameters that the parts hold, and any others that they used. Shared ones count once."""
        held = {id(parameter): parameter for module in self._modules for parameter in module.parameters()}
        return sum(parameter.numel() for parameter in (held | self._parameters).values())

    @property
    def peak_bytes(self) -> int:
        """The size of weights and buffers, plus the peak size of the tensors that operators returned."""
        self._track_resident(tensor for module in self._modules for tensor in (*module.parameters(), *module.buffers()))
        return self._resident_bytes + self._peak_bytes

    def begin_stage(self, stage: str) -> None:
        """Attribute the following operators to `stage`, which is a part's kind and name."""
        self._stage = stage
        self._operator_counts.setdefault(stage, 0)

    @contextmanager
    def record(self) -> Iterator[None]:
        """Trace one call. It gets one thread, since dispatch modes are thread-local."""
        self._retained_bytes = self._live_bytes  # what parts have cached of earlier calls
        thread = threading.current_thread()

        def add_module(module: nn.Module, _inputs: object) -> None:
            self._modules.add(module)
            if threading.current_thread() is not thread:
                self._unobserved_work.append(f"its {self._stage} computes in another thread")

        with ExitStack() as stack:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            # The fast path of attention layers is one fused operator, which has no formula.
            stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(add_module))
            stack.enter_context(self._watch_opaque_calls())
            # The counter decomposes what it can, and this mode gets the operators that remain.
            with self, self._counter:
                yield
        self.mac_count += self._counter.get_total_flops() // 2
        self.uncounted_operators.update(self._counter.get_unsupported_ops())

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = tree_leaves((args, kwargs))
        if isinstance(operator, torch._ops.HigherOrderOperator):
            self.uncounted_operators.add(str(operator))
        elif operator.namespace != "profiler" and any(isinstance(item, torch.ScriptObject) for item in inputs):
            self._unobserved_work.append(f"the weights of {operator.overloadpacket} are opaque")
        elif operator.overloadpacket not in self._counter.flop_registry and not is_mac_free(operator):
            self.uncounted_operators.add(str(operator.overloadpacket))
        self._operator_counts[self._stage] = self._operator_counts.get(self._stage, 0) + 1
        self._parameters |= {id(item): item for item in inputs if isinstance(item, nn.Parameter)}
        # `lift_fresh` receives a tensor that was just made from Python's data, and returns it.
        if operator is not torch.ops.aten.lift_fresh.default:
            self._track_resident(inputs)
        output = operator(*args, **(kwargs or {}))
        for storage in self._select_new_storages(tree_leaves(output)):
            self._live_bytes += (size := storage.nbytes())
            weakref.finalize(storage, self._release_bytes, size)
        self._peak_bytes = max(self._peak_bytes, self._live_bytes - self._retained_bytes)
        return output

    def _track_resident(self, values: Iterable[object]) -> None:
        """Count the tensors among `values` that existed before the trace, until they are freed."""
        for storage in self._select_new_storages(values):
            self._resident_bytes += (size := storage.nbytes())
            weakref.finalize(storage, self._release_resident_bytes, size)

    def _release_bytes(self, size: int) -> None:
        self._live_bytes -= size

    def _release_resident_bytes(self, size: int) -> None:
        self._resident_bytes -= size

    def _select_new_storages(self, values: Iterable[object]) -> Iterator[torch.UntypedStorage]:
        for value in values:
            if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_meta:
                continue
            if (storage := value.untyped_storage()) not in self._storages:
                self._storages.add(storage)
                yield storage

    @contextmanager
    def _watch_opaque_calls(self) -> Iterator[None]:
        """Inspect each Python function on its first call, in every thread."""
        monitoring = sys.monitoring

        def inspect_function(code: CodeType, _offset: int) -> object:
            package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            if name := package if package in _OPAQUE_PACKAGES else _OPAQUE_FUNCTIONS.get(code.co_qualname):
                self._unobserved_work.append(f"its {self._stage} uses {name}")
            return monitoring.DISABLE

        tool_id = next(tool_id for tool_id in (4, 3, monitoring.PROFILER_ID) if not monitoring.get_tool(tool_id))
        monitoring.use_tool_id(tool_id, "tse-bench profile")
        try:
            monitoring.register_callback(tool_id, monitoring.events.PY_START, inspect_function)
            monitoring.set_events(tool_id, monitoring.events.PY_START)
            monitoring.restart_events()
            yield
        finally:
            monitoring.free_tool_id(tool_id)


def _find_modules(roots: Iterable[object]) -> Iterator[nn.Module]:
    """Yield the networks that `roots` refer to, without following classes or global variables."""
    pending, visited_ids = list(roots), set()
    while pending:
        if id(item := pending.pop()) in visited_ids:
            continue
        visited_ids.add(id(item))
        if issubclass(type(item), nn.Module):
            yield item  # type: ignore[misc]
        elif type(item) is FunctionType:
            pending += item.__closure__ or ()
        elif not issubclass(type(item), type | ModuleType):
            pending += gc.get_referents(item)
