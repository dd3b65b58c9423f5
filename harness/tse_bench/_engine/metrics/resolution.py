"""Selecting the metrics of a run, and resolving the judges and references that they need."""

import difflib
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import ValidationError

from ..._config.panels import Panel
from ..._config.parts import Part, PartFactory
from ..._config.systems import System
from ..._datasets.suites import CLIPS, LoadedSuite, LoadedTrial
from ...audio.samples import NARROW_RATE
from ...contracts.scoring import MetricTraits
from ...contracts.suites import Trial
from ...errors import InputError, format_validation_error
from ...utils.digests import compute_digest

log = logging.getLogger("tse_bench")

ABSENT_TARGETS = "trial whose target is absent"
_OPTIONAL_REFERENCES = {"text", ABSENT_TARGETS}  # so a default metric that lacks them is omitted with no warning


@dataclass(frozen=True, eq=False)
class ResolvedMetric:
    """A metric, with the judges and references that it needs."""

    part: Part
    traits: MetricTraits
    judges: dict[str, Part] = field(default_factory=dict)  # by role
    judge_inputs: list[tuple[str, str]] = field(default_factory=list)  # each a judge's role and the name of a clip
    references: set[str] = field(default_factory=set)
    source: ResolvedMetric | None = None  # the metric that this one is derived from
    is_narrowband: bool = False  # it measures part of the suite at 8 kHz
    language_versions: tuple[tuple[str, str], ...] = ()  # the items of `traits.language_versions` that the suite uses

    @property
    def name(self) -> str:
        return self.part.name

    @cached_property
    def fingerprint(self) -> str:
        """Stored as the metric's definition. Values may share a column only if this is equal."""
        if self.source:
            return compute_digest(self.part.fingerprint, self.source.fingerprint)
        judges = {role: judge.fingerprint for role, judge in self.judges.items()}
        rates = [NARROW_RATE] if self.is_narrowband else []
        return compute_digest(self.part.fingerprint, judges, *rates, *self.language_versions)

    @property
    def is_worker_safe(self) -> bool:
        """A worker process can import an installed package, but not a plugin file and its neighbours."""
        return self.traits.parallel and not self.part.registration.scope.plugin_file

    def is_applicable(self, system: System) -> bool:
        return not (system.resynthesised and self.traits.aligned)

    def bind_suite(self, suite: LoadedSuite) -> ResolvedMetric:
        """Return this metric with the sample rates and languages of `suite`, which enter its fingerprint."""
        languages = {trial.language or "en" for trial in suite.trials}
        versions = sorted(item for item in self.traits.language_versions.items() if item[0] in languages)
        return replace(
            self,
            is_narrowband=self.traits.native_rate and any(trial.rate == NARROW_RATE for trial in suite.trials),
            language_versions=tuple(versions),
            source=self.source and self.source.bind_suite(suite),
        )


class _MissingJudgeError(InputError):
    """The panel lacks a metric's judge. A metric that was not asked for by name is then omitted with no warning."""


def collect_references(trials: Sequence[Trial | LoadedTrial]) -> set[str]:
    """The clips and other references that at least one of `trials` has."""
    available = {name for trial in trials for name in (trial.sources if isinstance(trial, Trial) else trial.clips)}
    available |= {"text"} if any(trial.text is not None for trial in trials) else set()
    return available | ({ABSENT_TARGETS} if any(trial.target_absent for trial in trials) else set())


def select_metrics(
    parts: PartFactory, panel: Panel, names: Sequence[str], available: Collection[str], *, strict: bool = False
) -> list[ResolvedMetric]:
    """The metrics in `names`, or else the default ones. Those that need what is not `available` are left out.

    A warning says so. If `strict`, a named one is refused instead, and nothing is said of a default one.
    """
    if isinstance(names, str):
        raise InputError(f"Give the metrics as a list: ['{names}'].")
    requested_names = [name for name in names if name != "all"]
    if not names or "all" in names:
        requested_names += _list_default_metrics(parts, available, include_all=bool(names))
    selected_metrics = []
    omitted_by_reference: dict[str, list[str]] = {}
    for name in dict.fromkeys(requested_names):
        try:
            metric = resolve_metric(parts, panel, name)
            for role in metric.judges.keys() - panel.judges.keys():  # its own judge may not be downloadable
                _ = [weights.path for weights in metric.judges[role].weights]
        except InputError as error:
            if name in names:
                raise
            if not isinstance(error, _MissingJudgeError):
                log.warning(f"The metric '{name}' was left out: {error}")
            continue
        required = metric.references | ({ABSENT_TARGETS} if metric.traits.target_absent else set())
        if not (missing := required - set(available)):
            selected_metrics.append(metric)
        elif strict and name in names:
            raise InputError(f"The metric '{name}' needs a {' and a '.join(sorted(missing))}.")
        elif name in names or not (strict or missing <= _OPTIONAL_REFERENCES):
            omitted_by_reference.setdefault(" or ".join(sorted(missing)), []).append(name)
    reasons = [
        f"The suite has no {missing}, so these metrics are left out: {', '.join(omitted_names)}."
        for missing, omitted_names in omitted_by_reference.items()
    ]
    if not selected_metrics:
        raise InputError(" ".join([*reasons, "Nothing is left to measure."]))
    for reason in reasons:
        log.warning(reason)
    if "target" not in available:
        selected_metrics.sort(key=lambda metric: _get_priority_without_references(metric, names))
    return selected_metrics


def resolve_metric(parts: PartFactory, panel: Panel, name: str) -> ResolvedMetric:
    """Load the metric `name`, check its traits, and find its judges in `panel`."""
    part = parts.get_part("metric", {"use": name})
    traits = _load_traits(part)
    if traits.derived_from:
        if _load_traits(parts.get_part("metric", {"use": traits.derived_from})).derived_from:
            raise InputError(f"The {part} is derived from '{traits.derived_from}', which is itself derived.")
        source = resolve_metric(parts, panel, traits.derived_from)
        inherited = source.traits.model_dump(include={"aligned", "target_absent"})
        return replace(source, part=part, traits=traits.model_copy(update=inherited), source=source)

    judges, judge_inputs, references = {}, [], set()
    for need in traits.needs:
        role, _, clip = need.rpartition(":")
        if clip not in ("output", *CLIPS) and need != "text":
            raise InputError(f"The {part} needs '{need}', which is not a clip, 'text' or 'judge:clip'.")
        references |= {clip} - {"output"}
        if role:
            if role not in panel.judges and role not in parts.registry.get_registrations("judge"):
                raise _MissingJudgeError(f"The {part} needs the judge '{role}', which the panel '{panel.name}' lacks.")
            judges[role] = panel.judges.get(role) or parts.get_part("judge", {"use": role})
            judge_inputs.append((role, clip))
    for trait in "per_candidate", "parallel":
        if judge_inputs and getattr(traits, trait):
            raise InputError(f"The {part} needs a judge, so it cannot be `{trait}`.")
    return ResolvedMetric(part, traits, judges, judge_inputs, references)


def _list_default_metrics(parts: PartFactory, available: Collection[str], *, include_all: bool) -> Iterator[str]:
    is_included = {
        True: True,
        False: include_all,
        "without-references": include_all or "target" not in available,
        "with-absent-targets": ABSENT_TARGETS in available,
    }
    return (name for name, entry in parts.registry.get_registrations("metric").items() if is_included[entry.default])


def _get_priority_without_references(metric: ResolvedMetric, names: Sequence[str]) -> int:
    """The first metric ranks, so it must depend on who speaks: predicted quality is as high for the interferer."""
    if metric.name in names:
        return 0
    if "text" in metric.references:
        return 1
    if metric.traits.target_absent:  # a system that is always silent is best at these
        return 3
    return 2 if metric.part.registration.default == "without-references" else 4


def _load_traits(part: Part) -> MetricTraits:
    try:
        traits = MetricTraits.model_validate(part.instance, from_attributes=True)
    except ValidationError as error:
        raise InputError(f"The {part}: {format_validation_error(error)}.") from error
    _check_trait_spelling(part, MetricTraits.model_fields.keys() - traits.model_fields_set)
    if traits.binary and traits.silence not in (None, 0, 100):
        raise InputError(f"The {part} is `binary`, so its `silence` must be 0 or 100.")
    return traits.model_copy(update={"label": traits.label or part.name})


def _check_trait_spelling(part: Part, unset: Collection[str]) -> None:
    """Reject an attribute whose name is close to a trait in `unset`, and whose value is valid for that trait."""
    for attribute in dir(part.instance):
        if attribute.startswith("_") or attribute.isupper() or attribute in MetricTraits.model_fields:
            continue
        for trait in difflib.get_close_matches(attribute.lower(), unset, 1, 0.8):
            value = getattr(part.instance, attribute, None)
            try:
                MetricTraits.model_validate({trait: tuple(value) if isinstance(value, list) else value}, strict=True)
            except ValidationError:
                continue
            if value is not None:
                raise InputError(f"The {part} has the unknown attribute '{attribute}'. Did you mean '{trait}'?")
