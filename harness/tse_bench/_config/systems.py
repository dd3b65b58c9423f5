"""A system is a recipe of parts. `contracts.systems` shows the order in which they run."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..contracts.costs import COSTS, OFFLINE, Cost
from ..errors import InputError, build_unknown_name_error
from .model_sets import ModelSet
from .overrides import Overrides, format_system_name
from .parts import Part, PartFactory
from .toml_layers import Document, NameOrFile, attach_base_directory, is_file_reference, load_layers, merge_specs

# The recipe keys that name one part, with the kind of that part.
STAGES = {
    "enhancer_before": "enhancer",
    "separator": "separator",
    "selector": "selector",
    "enhancer_after": "enhancer",
    "generator": "generator",
    "grounding": "grounding",
    "gate": "selector",
}
_FLAGS = ("resynthesised", "oracle")
_ORACLE_NEEDS_ALIGNMENT = "An oracle chooses by SI-SDR, which means nothing for resynthesised audio."


@dataclass(frozen=True)
class CandidateSpec:
    """The extractor that produces one candidate, and the view of the enrollment that it receives."""

    extractor: Part
    view: Part | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.extractor.settings | ({"view": self.view.settings} if self.view else {})


@dataclass(frozen=True)
class System:
    name: str
    models: str | None  # the model set's name, if any part takes weights from it
    candidates: dict[str, CandidateSpec]
    selector: Part | None = None
    generator: Part | None = None
    grounding: Part | None = None
    separator: Part | None = None
    enhancer_before: Part | None = None
    enhancer_after: Part | None = None
    gate: Part | None = None  # a selector that chooses between the output and silence
    window: float | None = None  # the extractors receive windows of this many seconds
    recipe: dict[str, Any] = field(default_factory=dict)  # the parts with all their options, as stored with results
    resynthesised: bool = False  # its waveform is not aligned with the mixture's
    oracle: bool = False  # the references choose its output, so it is not ranked with the others
    file: str = ""  # the absolute path of its recipe, if that was given as a file
    overrides: Overrides = field(default_factory=dict)
    base_name: str = ""  # the name without `overrides`
    declared_costs: dict[str, Cost] = field(default_factory=dict)  # not in `recipe`, so they change no id

    @classmethod
    def load(
        cls, parts: PartFactory, models: ModelSet, reference: NameOrFile, overrides: Overrides | None = None
    ) -> Self:
        """Load the system that `reference` names, or whose recipe is in that file. No model is loaded.

        Relative paths in `overrides` start from the working directory.
        """
        if not is_file_reference(reference) and reference not in (systems := parts.registry.get_systems()):
            raise build_unknown_name_error("system", str(reference), systems)
        overrides = overrides or {}
        recipe_overrides = attach_base_directory(overrides, Path.cwd())
        base_name, layers = load_layers(parts.registry, "system", reference, recipe_overrides.pop("base", None))
        if not str(recipe_overrides.pop("name", base_name)).strip():
            raise InputError("The system's name must not be empty.")
        name = format_system_name(base_name, overrides)
        try:
            merged = _MergedRecipe()
            for layer in layers:
                merged.costs = {}  # those of a base describe another system
                merged.apply_layer(layer)
            if any(key.partition(".")[0] != "costs" for key in recipe_overrides):
                merged.costs = {}
            merged.apply_overrides(recipe_overrides)
            merged.validate()
            candidates = {label: _build_candidate(parts, spec, models) for label, spec in merged.candidates.items()}
            stages = {
                key: parts.get_part(STAGES[key], merged.stages[key], models) for key in STAGES if key in merged.stages
            }
        except InputError as error:
            raise InputError(f"The system '{name}' cannot be built. {error}") from error
        recipe: dict[str, Any] = {"candidates": {label: spec.settings for label, spec in candidates.items()}}
        recipe |= {key: part.settings for key, part in stages.items()}
        if is_oracle := merged.flags.get("oracle", False):
            recipe["oracle"] = True
        if merged.window:
            recipe["window"] = merged.window
        return cls(
            name,
            models=None,
            candidates=candidates,
            window=merged.window,
            recipe=recipe,
            resynthesised=merged.flags.get("resynthesised", "generator" in stages),
            oracle=is_oracle,
            file=os.path.realpath(reference) if is_file_reference(reference) else "",
            overrides=overrides,
            base_name=base_name,
            declared_costs=merged.costs,
            **stages,
        )._attach_model_set(models)

    @classmethod
    def from_external_separator(
        cls, parts: PartFactory, models: ModelSet, name: str, selector: str | None, *, resynthesised: bool = False
    ) -> Self:
        """Build the system `name`, whose separated talkers are external outputs.

        `selector` names the part that selects among them. With None, the best permutation does, which is an oracle.
        """
        if selector is None:
            if resynthesised:
                raise InputError(f"{_ORACLE_NEEDS_ALIGNMENT} Name a selector.")
            return cls(name, None, {}, oracle=True)
        part = parts.get_part("selector", {"use": selector}, models)
        system = cls(name, None, {}, selector=part, recipe={"selector": part.settings}, resynthesised=resynthesised)
        return system._attach_model_set(models)

    @property
    def parts(self) -> list[Part]:
        candidate_parts = [part for spec in self.candidates.values() for part in (spec.view, spec.extractor)]
        return list(dict.fromkeys(filter(None, [*candidate_parts, *(getattr(self, key) for key in STAGES)])))

    @property
    def has_all_channels(self) -> bool:
        return any(part.has_all_channels for part in self.parts)

    def _attach_model_set(self, models: ModelSet) -> Self:
        uses_model_set = any(weights.role for part in self.parts for weights in part.weights)
        return replace(self, models=models.name) if uses_model_set else self


@dataclass
class _MergedRecipe:
    """The result of applying the layers of a recipe in order."""

    candidates: dict[str, Document] = field(default_factory=dict)
    stages: dict[str, Document] = field(default_factory=dict)
    flags: dict[str, bool] = field(default_factory=dict)
    window: float | None = None
    costs: dict[str, Cost] = field(default_factory=dict)

    def apply_layer(self, layer: Document) -> None:
        has_extractors = "extractor" in layer or "candidates" in layer
        if layer.get("separator") and has_extractors:
            raise InputError("It has both a `separator` and extractors. Keep one of the two.")
        # A separator excludes extractors, and a selector excludes an oracle. The layer's choice replaces its base's.
        if layer.get("separator"):
            self.candidates = {}
        if has_extractors:
            self.stages.pop("separator", None)
        if layer.get("selector"):
            self.flags.pop("oracle", None)
        if layer.get("oracle"):
            self.stages.pop("selector", None)
        if layer.get("generator") and self.flags.get("resynthesised") is False:
            del self.flags["resynthesised"]

        for key, value in layer.items():
            if key == "candidates":
                if not isinstance(value, dict):
                    raise InputError('[candidates] must be a table, with a line such as `full = "my-model"` for each.')
                self.candidates = {
                    label: merge_specs(self.candidates.get(label), _normalise_spec(spec))
                    for label, spec in value.items()
                }
            elif key == "extractor":
                candidates = self.candidates or {"full": {}}
                self.candidates = {
                    label: _replace_extractor(spec, _normalise_spec(value)) for label, spec in candidates.items()
                }
            elif key in _FLAGS:
                if not isinstance(value, bool):
                    raise InputError(f"`{key}` must be true or false, without quotes, got {value!r}.")
                self.flags[key] = value
            elif key == "window":
                if value is not False and not (type(value) in (int, float) and 1 <= value < math.inf):
                    raise InputError(f"`window` must be a number of seconds from 1 up, or false, got {value!r}.")
                self.window = float(value) or None
            elif key == "costs":
                self.costs |= _parse_costs(value)
            elif key not in STAGES:
                known_keys = ["name", "base", "extractor", "[candidates]", "[costs]", "window", *STAGES, *_FLAGS]
                raise build_unknown_name_error("recipe key", key, known_keys)
            elif value is False:
                self.stages.pop(key, None)
            else:
                self.stages[key] = merge_specs(self.stages.get(key), _normalise_spec(value))

    def apply_overrides(self, overrides: Overrides) -> None:
        """Apply the top-level keys as a last layer. Each dotted key then replaces one value, and keeps all others."""
        self.apply_layer({key: value for key, value in overrides.items() if "." not in key})
        for dotted_key in sorted(key for key in overrides if "." in key):
            (key, *path), value = dotted_key.split("."), overrides[dotted_key]
            if key == "extractor" and self.candidates:
                self.candidates = {label: _replace_value(spec, path, value) for label, spec in self.candidates.items()}
            elif key == "candidates":
                label, *option_path = path
                if label not in self.candidates:
                    raise build_unknown_name_error("candidate", label, self.candidates)
                self.candidates[label] = _normalise_spec(_replace_value(self.candidates[label], option_path, value))
            elif key in self.stages:
                self.stages[key] = _replace_value(self.stages[key], path, value)
            elif key in ("extractor", *STAGES):
                raise InputError(f"It has no {key} for '{dotted_key}' to change. Add one with --set {key}=NAME.")
            else:
                self.apply_layer({key: _replace_value({}, path, value)})

    def validate(self) -> None:
        has_separator, has_generator = "separator" in self.stages, "generator" in self.stages
        is_oracle = self.flags.get("oracle")
        if not self.candidates and not has_separator:
            raise InputError("It needs an `extractor`, a `separator` or a [candidates] table.")
        if (has_separator or len(self.candidates) > 1) and "selector" not in self.stages and not is_oracle:
            raise InputError("It has several candidates, so it needs a `selector`, or else `oracle = true`.")
        if is_oracle and "selector" in self.stages:
            raise InputError("It has both a `selector` and `oracle = true`. Keep one of the two.")
        if is_oracle and not has_separator and len(self.candidates) == 1:
            raise InputError("It has `oracle = true`, but only one candidate to choose from.")
        if is_oracle and (has_generator or self.flags.get("resynthesised")):
            raise InputError(_ORACLE_NEEDS_ALIGNMENT)
        if self.window and has_separator:
            raise InputError("It has a `window`, but a `separator` may order its talkers differently in each one.")
        if "grounding" in self.stages and not has_generator:
            raise InputError("It has a `grounding` but no `generator` to steer.")
        if has_generator and self.flags.get("resynthesised") is False:
            raise InputError(
                "It has `resynthesised = false`, but a `generator` synthesises a new waveform. "
                "A stage that keeps the samples aligned is an enhancer: use `enhancer_after`."
            )


def _parse_costs(table: object) -> dict[str, Cost]:
    if not isinstance(table, dict):
        raise InputError(f"[costs] must be a table, with lines such as `parameters = 5.1`, got {table!r}.")
    costs = {}
    for name, value in table.items():
        if name not in COSTS:
            raise build_unknown_name_error("cost", name, COSTS)
        if (name, value) == ("look-ahead", OFFLINE):
            costs[name] = Cost(name, is_declared=True, is_offline=True)
        elif type(value) in (int, float) and 0 <= value < math.inf:
            costs[name] = Cost(name, float(value), is_declared=True)
        else:
            unit = COSTS[name].unit or "seconds per second"
            raise InputError(f"`costs.{name}` must be a non-negative number in {unit}, got {value!r}.")
    return costs


def _build_candidate(parts: PartFactory, spec: Document, models: ModelSet) -> CandidateSpec:
    view = spec.pop("view", None)
    extractor = parts.get_part("extractor", spec, models)
    return CandidateSpec(extractor, parts.get_part("view", _normalise_spec(view), models) if view else None)


def _replace_extractor(candidate: Document, extractor: Document) -> Document:
    view = {"view": candidate["view"]} if "view" in candidate else {}
    return view | merge_specs(candidate, extractor)


def _replace_value(table: object, path: list[str], value: object) -> Any:
    """Return a copy of the nested `table` that has `value` at `path`. A string in its place names a part."""
    if not path:
        return value
    entries = {} if table is None else _normalise_spec(table)
    return entries | {path[0]: _replace_value(entries.get(path[0]), path[1:], value)}


def _normalise_spec(value: object) -> Document:
    """Return a part's spec as a table. A string is short for `{ use = "name" }`."""
    return dict(value) if isinstance(value, dict) else {"use": value}
