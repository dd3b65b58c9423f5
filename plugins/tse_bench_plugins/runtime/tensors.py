"""Conversion from the harness's arrays to the networks' tensors."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_batch(array: NDArray[Any], device: str) -> Tensor:
    """`array` as a batch of one on `device`."""
    return torch.from_numpy(array)[None].to(device)
