"""A store of recent training examples, for a stage whose examples cost as much to make as to train on."""

from collections.abc import Sequence

import torch
from torch import Tensor


class ReplayBuffer:
    """The latest `capacity` examples, on their device. A batch is one tensor for each field, with one row per example.

    Its tensors keep their addresses, so a CUDA graph can capture `get_batch`.
    """

    def __init__(self, first_batch: Sequence[Tensor], capacity: int, batch_size: int) -> None:
        self._capacity, self._added_count = capacity, 0
        self._fields = [field.new_empty(capacity, *field.shape[1:]) for field in first_batch]
        self._indices = first_batch[0].new_zeros(batch_size, dtype=torch.long)
        self.add_batch(first_batch)

    def add_batch(self, batch: Sequence[Tensor]) -> None:
        """Add `batch`, in place of the oldest examples if the buffer is full."""
        indices = (self._added_count + torch.arange(len(batch[0]), device=self._indices.device)) % self._capacity
        for stored_field, field in zip(self._fields, batch, strict=True):
            stored_field[indices] = field
        self._added_count += len(indices)

    def select_batch(self) -> None:
        """Draw the examples that `get_batch` returns, without replacement."""
        permutation = torch.randperm(min(self._added_count, self._capacity), device=self._indices.device)
        self._indices.copy_(permutation[: len(self._indices)])

    def get_batch(self) -> list[Tensor]:
        return [field[self._indices] for field in self._fields]
