"""A model set maps roles to the weights that the parts of systems use."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from .._plugins.registry import Registry
from ..contracts.weights import Weights
from ..errors import InputError, build_unknown_name_error
from .toml_layers import NameOrFile, load_layers


@dataclass(frozen=True)
class ModelSet:
    """Weights by role. A role that the user must supply is a table: its default `path`, and a `missing` message."""

    name: str
    roles: dict[str, Any]

    @classmethod
    def load(cls, registry: Registry, reference: NameOrFile) -> Self:
        """Load the model set that `reference` names, or that is in that file or directory."""
        if reference not in registry.get_registrations("model") and Path(reference).is_dir():  # written by `train`
            reference = Path(reference, "models.toml")
        name, (roles, *overrides) = load_layers(registry, "model", reference)
        for override in overrides:
            if role := min(override.keys() - roles.keys(), default=None):
                raise build_unknown_name_error(f"role in the base of the model set '{name}' called", role, roles)
            roles |= override
        return cls(name, roles)

    def get_weights(self, role: str) -> Weights:
        """Raises `InputError`, with instructions for obtaining them, if the set has no weights for `role`."""
        source = self.roles.get(role, {})
        if isinstance(source, dict):
            if not (isinstance(path := source.get("path"), str) and Path(path).expanduser().exists()):
                raise InputError(f"The model set '{self.name}' has no {role} yet. {source.get('missing', '')}".strip())
            source = path
        if not isinstance(source, str):
            raise InputError(f"In the model set '{self.name}', the {role} must be a path or a hub id, got {source!r}.")
        return replace(Weights.locate(source), role=role)
