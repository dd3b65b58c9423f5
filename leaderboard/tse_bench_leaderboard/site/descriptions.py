"""How a system works and what it was trained on, from its recipe, its annotations and the plugins' registrations."""

import ast
import inspect
import itertools
import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import BaseModel

from tse_bench import Bench
from tse_bench.errors import format_count
from tse_bench.results import StoredRun

_WEIGHTS_DIGEST = re.compile("[0-9a-f]{32}")
# By recipe key, in order of execution: the kind of part, and what the stage does.
_STAGES = {
    "enhancer_before": ("enhancer", "Enhances the mixture"),
    "separator": ("separator", "Separates the talkers"),
    "candidates": ("extractor", "Extracts the target"),
    "selector": ("selector", "Keeps the best candidate"),
    "enhancer_after": ("enhancer", "Enhances the result"),
    "generator": ("generator", "Generates the speech anew, with that result as its evidence"),
    "grounding": ("grounding", "Holds the generator close to its evidence"),
    "gate": ("selector", "Chooses between the result and silence"),
}


class PartDescription(NamedTuple):
    """A part of a recipe. `options` holds `name = value` and its explanation, for all but the weights."""

    name: str
    summary: str
    options: list[tuple[str, str]]
    training_data: str


class Step(NamedTuple):
    action: str
    parts: list[PartDescription]


class Descriptions:
    """What the plugins of `bench` say about their registrations. An unknown name has empty texts."""

    def __init__(self, bench: Bench) -> None:
        self._registry = bench.registry

    def get_summary(self, kind: str, name: str | None) -> str:
        registration = self._find_registration(kind, name)
        return registration.summary if registration else ""

    def get_system_summary(self, run: StoredRun) -> str:
        return _get_annotation(run, "summary") or self.get_summary("system", run.base_system)

    def list_training_data(self, run: StoredRun) -> list[str]:
        """Return the run's annotation `training_data`, or else that of its system, extractors and model set."""
        if annotation := _get_annotation(run, "training_data"):
            return [annotation]
        registrations = self._find_registration("system", run.base_system), self._find_registration("model", run.models)
        texts = [part.training_data for step in self.list_steps(run) for part in step.parts]
        texts += [registration.training_data for registration in registrations if registration]
        return list(dict.fromkeys(filter(None, texts)))

    def list_steps(self, run: StoredRun) -> list[Step]:
        """Return the stages of the recipe of `run`. External outputs have none, or only a selector."""
        steps = []
        for key, (kind, action) in _STAGES.items():
            if not (settings := run.recipe.get(key)):
                continue
            if key != "candidates":
                steps.append(Step(action, [self._describe_part(kind, settings)]))
                continue
            action = action if len(settings) == 1 else f"Extracts {format_count(len(settings), 'candidate')}"
            if window := run.recipe.get("window"):
                action += f", in windows of {window:g} s"
            steps.append(Step(action, [self._describe_candidate(candidate) for candidate in settings.values()]))
        return steps

    def _describe_candidate(self, settings: Mapping[str, Any]) -> PartDescription:
        extractor = self._describe_part("extractor", settings)
        if "view" not in settings:
            return extractor
        view = self._describe_part("view", settings["view"])
        return extractor._replace(
            name=f"{extractor.name}, with the enrollment’s {view.name} view",
            summary=view.summary,
            options=extractor.options + view.options,
        )

    def _describe_part(self, kind: str, settings: Mapping[str, Any]) -> PartDescription:
        registration = self._find_registration(kind, settings["use"])
        explanations = _read_field_docs(registration.options) if registration and registration.options else {}
        options = [
            (f"{name} = {json.dumps(value, ensure_ascii=False)}", explanations.get(name, ""))
            for name, value in settings.items()
            if name not in ("use", "view") and value not in (None, []) and not _WEIGHTS_DIGEST.search(str(value))
        ]
        summary, training_data = (registration.summary, registration.training_data) if registration else ("", "")
        return PartDescription(settings["use"], summary, options, training_data)

    def _find_registration(self, kind: str, name: str | None) -> Any:
        registrations = self._registry.get_systems() if kind == "system" else self._registry.get_registrations(kind)
        return registrations.get(name or "")


def _get_annotation(run: StoredRun, name: str) -> str:
    value = run.provenance.get("annotations", {}).get(name)
    return value if isinstance(value, str) else ""


def _read_field_docs(options: type[BaseModel]) -> dict[str, str]:
    """Return each field's `description`, or else the string that follows it in the source of `options` or a base."""
    docs: dict[str, str] = {}
    for base in reversed(options.__mro__[: options.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError):  # a class without a source file, as in a notebook
            docs.update(_parse_field_docstrings(inspect.getsource(base)))
    return docs | {name: field.description for name, field in options.model_fields.items() if field.description}


def _parse_field_docstrings(class_source: str) -> Iterator[tuple[str, str]]:
    [definition] = ast.parse(textwrap.dedent(class_source)).body
    for statements in itertools.pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                yield name, docstring
