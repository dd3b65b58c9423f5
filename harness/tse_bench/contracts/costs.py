"""What a system costs: the values of a profile, and their columns."""

from dataclasses import dataclass
from typing import NamedTuple


class CostTraits(NamedTuple):
    """How tables show one kind of cost."""

    label: str
    unit: str
    digits: int


COSTS = {
    "parameters": CostTraits("Parameters", "M", 2),
    "macs": CostTraits("MACs", "G/s", 2),
    "peak-memory": CostTraits("Peak memory", "MB", 0),
    "look-ahead": CostTraits("Look-ahead", "ms", 1),
    "warm-rtf": CostTraits("Warm RTF", "", 3),
}
OFFLINE = "offline"
DECLARED_MARK = "§"


@dataclass(frozen=True)
class Cost:
    """One cost of a system. `name` is a key of `COSTS`, which gives the unit of `value`."""

    name: str
    value: float | None = None
    is_declared: bool = False
    """The recipe states it, and it was not measured."""
    is_offline: bool = False
    """The look-ahead has no bound, and so no `value`."""
    note: str = ""
    """Why it is not known, or the conditions under which it holds."""

    @property
    def is_known(self) -> bool:
        return self.value is not None or self.is_offline

    def __str__(self) -> str:
        if not self.is_known:
            return "not measured"
        _, unit, digits = COSTS[self.name]
        text = OFFLINE if self.is_offline else f"{self.value:.{digits}f} {unit}".rstrip()
        return f"{text} (declared)" if self.is_declared else text
