"""Opening ONNX models. They use a GPU only if `onnxruntime-gpu` is installed."""

import os
from importlib import metadata
from pathlib import Path
from typing import Any


def open_session(path: Path, device: str = "cpu") -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning would slow torch
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    providers: list[object] = ["CPUExecutionProvider"]
    if device.startswith("cuda") and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.partition(":")[2] or "0", "use_tf32": "0"}))
    return onnxruntime.InferenceSession(path, options, providers=providers)


def open_packaged_session(distribution: str, relative_path: str) -> Any:
    """Open a model that an installed `distribution` ships, without importing its package."""
    return open_session(Path(str(metadata.distribution(distribution).locate_file(relative_path))))
