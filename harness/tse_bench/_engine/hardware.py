"""Identifying the hardware on which a part ran, since timings are comparable only on the same model."""

import functools
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

from .._config.parts import Part


def get_hardware_name(part: Part) -> str:
    """The name of the GPU that `part` was given as its `device`, or else the CPU model."""
    device = part.factory.device if part.takes_device else "cpu"
    if device == "cpu":
        return _read_cpu_model()
    with suppress(KeyError, AttributeError, RuntimeError, AssertionError, ValueError):
        return str(sys.modules["torch"].cuda.get_device_name(device))  # the harness never imports torch itself
    return f"{device} beside {_read_cpu_model()}"


def describe_gpu_environment() -> list[object]:
    """The host, environment variables, device files and driver that determine which GPUs a process can use."""
    driver_file = Path("/proc/driver/nvidia/version")
    return [
        platform.node(),
        {name: value for name, value in os.environ.items() if name.endswith("_VISIBLE_DEVICES")},
        sorted(path.name for pattern in ("nvidia*", "kfd", "dxg") for path in Path("/dev").glob(pattern)),
        driver_file.is_file() and driver_file.read_text(),
    ]


@functools.cache
def _read_cpu_model() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.processor() or platform.machine()
