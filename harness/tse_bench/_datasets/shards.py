"""Splitting a suite among the jobs of a job array."""

import re
from dataclasses import dataclass

from ..contracts.suites import Suite
from ..errors import InputError


@dataclass(frozen=True)
class Shard:
    """Shard `number` of `count`, 1-based. Groups are assigned round-robin, which balances the shards."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str | None) -> Shard | None:
        if text is None:
            return None
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"shard must be I/N with 1 <= I <= N, got '{text}'.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def select_indices(self, suite: Suite) -> list[int]:
        index_by_group: dict[object, int] = {}
        group_indices = [
            index_by_group.setdefault(trial.group or trial.mixture, len(index_by_group)) for trial in suite.trials
        ]
        return [index for index, group_index in enumerate(group_indices) if group_index % self.count == self.number - 1]
