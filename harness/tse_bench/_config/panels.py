"""A panel maps roles to the judges that metrics use."""

from dataclasses import dataclass
from typing import Self

from ..errors import build_unknown_name_error
from ..utils.digests import compute_digest
from .parts import Part, PartFactory
from .toml_layers import Document, NameOrFile, load_layers, merge_specs


@dataclass(frozen=True)
class Panel:
    """Judges by role. Results from different panels never share a ranking."""

    name: str
    note: str
    judges: dict[str, Part]

    @classmethod
    def load(cls, parts: PartFactory, reference: NameOrFile) -> Self:
        """Load the panel that `reference` names, or that is in that file. No judge is loaded."""
        name, layers = load_layers(parts.registry, "panel", reference)
        note, specs = "", dict[str, Document]()
        for layer in layers:
            note = str(layer.pop("note", note))
            for role, spec in layer.items():
                if not isinstance(spec, dict):
                    spec = {"weights": spec}
                if role not in specs and "use" not in spec:
                    raise build_unknown_name_error(f"role in the base of the panel '{name}' called", role, specs)
                specs[role] = merge_specs(specs.get(role), spec)
        return cls(name, note, {role: parts.get_part("judge", spec) for role, spec in specs.items()})

    @property
    def fingerprint(self) -> str:
        return compute_digest({role: judge.fingerprint for role, judge in self.judges.items()})
