"""Naming schemes of output files: the default, those of known toolkits, and the user's pattern."""

import itertools
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ...audio.directories import normalise_name
from ...contracts.suites import Source, Trial
from ...errors import InputError, build_unknown_name_error
from ..input_files import make_file_names
from . import toolkit_names
from .toolkit_names import SourcesByName, get_mixture_name, get_talker_number, group_by_mixture

log = logging.getLogger("tse_bench")

NamesByTrial = dict[str, list[str]]
"""For each trial id, the names that its output may have."""

_FIELD = re.compile(r"\{([^{}]*)\}")


def get_default_names(trials: Sequence[Trial]) -> NamesByTrial:
    """Return each trial's file name from `inputs`, and its id."""
    return {id_: list(dict.fromkeys([name, normalise_name(id_)])) for id_, name in make_file_names(trials).items()}


def generate_namings(
    outputs: Path, files: SourcesByName, default_names: NamesByTrial, trials: Sequence[Trial]
) -> Iterator[NamesByTrial]:
    """Yield the naming schemes to try, the most likely first."""
    yield default_names

    def name_by_mixture(layout: re.Pattern[str], field: str, get_value: Callable[[Trial], str | None]) -> NamesByTrial:
        groups = group_by_mixture(files, layout, field)
        return {
            trial.id: groups.get(normalise_name(get_mixture_name(trial)), {}).get(get_value(trial) or "", [])
            for trial in trials
        }

    yield name_by_mixture(toolkit_names.WESEP, "speaker", toolkit_names.get_speaker_id)
    if outputs.name == "spk1.scp":
        yield name_by_mixture(toolkit_names.BY_SOURCE, "source", get_talker_number)

    espnet = group_by_mixture(files, toolkit_names.ESPNET, "source")
    if all(len(talkers) == 1 for talkers in espnet.values()):  # it ran on our `inputs`, with one output a trial
        yield {
            id_: [match for name in default_names[id_] for match in espnet.get(name, {}).get("1", [])]
            for id_ in default_names
        }
    if any((names_by_talker := name_by_mixture(toolkit_names.ESPNET, "source", get_talker_number)).values()):
        log.warning(
            "Taking ESPnet's first output as the first talker's, and so on, as its extraction recipes write them. "
            "If this is a blind separator, add --separated."
        )
        yield names_by_talker

    mixtures = {trial.id: normalise_name(get_mixture_name(trial)) for trial in trials}
    if len(set(mixtures.values())) == len(mixtures):  # TSELM and LauraTSE, whose lists have one trial a mixture
        yield {id_: [name] for id_, name in mixtures.items()}


def generate_separator_namings(
    files: SourcesByName, trials: Sequence[Trial], excluded_trials: Sequence[Trial], pattern: str | None
) -> Iterator[dict[str, Mapping[str, list[str]]]]:
    """As `generate_namings`, with each trial's names by the number of the output."""
    all_trials = [*trials, *excluded_trials]
    if pattern:
        templates = expand_pattern(pattern, trials, excluded_trials, source="{source}")
        yield _match_source_numbers(files, {id_: names[0] for id_, names in templates.items() if names}, all_trials)
        return
    default_names, mixtures = get_default_names(all_trials), dict[str, set[Source]]()
    for trial in trials:
        mixtures.setdefault(normalise_name(get_mixture_name(trial)), set()).add(trial.mixture)
    for layout in toolkit_names.SEPARATOR_LAYOUTS:
        groups = group_by_mixture(files, layout, "source")
        yield {
            id_: next((groups[name] for name in names if name in groups), {}) for id_, names in default_names.items()
        }
        if ambiguous_names := [name for name, sources in mixtures.items() if len(sources) > 1 and name in groups]:
            raise InputError(
                f"Several mixtures of this suite are called '{ambiguous_names[0]}'. Tell them apart with --pattern."
            )
        yield {trial.id: groups.get(normalise_name(get_mixture_name(trial)), {}) for trial in all_trials}


def _match_source_numbers(
    files: SourcesByName, templates: Mapping[str, str], trials: Sequence[Trial]
) -> dict[str, Mapping[str, list[str]]]:
    """Return each trial's file names by source number: those that equal its template with digits for `{source}`."""
    numbers_by_prefix = {template.partition("{source}")[0]: set[str]() for template in templates.values()}
    for name in files:
        for match in re.finditer(r"(?=([0-9]+))", name):  # the digits from each position on
            if (prefix := name[: match.start()]) in numbers_by_prefix:
                numbers_by_prefix[prefix].update(itertools.accumulate(match[1]))
    names_by_trial: dict[str, Mapping[str, list[str]]] = {trial.id: {} for trial in trials}
    mixture_by_name: dict[str, Source] = {}
    for trial in trials:
        if template := templates.get(trial.id):
            numbers = numbers_by_prefix[template.partition("{source}")[0]]
            names = {number: name for number in numbers if (name := template.replace("{source}", number)) in files}
            for name in template, *names.values():
                if mixture_by_name.setdefault(name, trial.mixture) != trial.mixture:
                    raise InputError(f"'{name}' matches more than one mixture. The pattern must tell them apart.")
            names_by_trial[trial.id] = {number: [name] for number, name in names.items()}
    return names_by_trial


def expand_pattern(
    pattern: str, trials: Sequence[Trial], excluded_trials: Sequence[Trial], **overrides: str
) -> NamesByTrial:
    """Substitute each trial's values for the fields of `pattern`. `overrides` apply to all trials."""
    all_trials, pieces = [*trials, *excluded_trials], _FIELD.split(pattern.replace("\\", "/"))
    default_names, names_by_trial = make_file_names(all_trials) if "name" in pieces[1::2] else {}, {}
    for index, trial in enumerate(all_trials):
        fields = {"mixture": get_mixture_name(trial), "talker": get_talker_number(trial)} | trial.tags
        fields |= {"id": trial.id, "name": default_names.get(trial.id, "")} | overrides
        values = [fields.get(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
        if None in values and index < len(trials):
            known_fields = [field for field, value in fields.items() if value is not None]
            raise build_unknown_name_error(
                f"tag of the trial '{trial.id}' called", pieces[values.index(None)], known_fields
            )
        names_by_trial[trial.id] = [] if None in values else [normalise_name("".join(map(str, values)))]
    return names_by_trial
