"""Serialising feature frames for the judges' JSON cache, where lists of numbers would take 8 times the space."""

import base64
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray


class PackedFrames(TypedDict):
    count: int
    float16: str  # in Base64


def pack_frames(frames: NDArray[np.float32]) -> PackedFrames:
    """Serialise `frames`, which has one row per frame, as float16: about three significant digits."""
    return {"count": len(frames), "float16": base64.b64encode(frames.astype("<f2").tobytes()).decode()}


def unpack_frames(packed: PackedFrames) -> NDArray[np.float32]:
    """Deserialise `packed`, a result of `pack_frames`."""
    return np.frombuffer(base64.b64decode(packed["float16"]), "<f2").reshape(packed["count"], -1).astype(np.float32)
