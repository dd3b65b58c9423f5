"""Matching output files to trials, and reporting missing, duplicate and unused files."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...contracts.suites import Source, Trial
from ...errors import InputError, format_count, format_list
from ..file_lists import format_source
from . import toolkit_names
from .listing import FALLBACK_EXTENSIONS, list_outputs
from .naming_schemes import (
    NamesByTrial,
    expand_pattern,
    generate_namings,
    generate_separator_namings,
    get_default_names,
)
from .toolkit_names import SourcesByName, get_mixture_name, group_by_mixture

log = logging.getLogger("tse_bench")


def match_outputs(
    outputs: Path, trials: Sequence[Trial], pattern: str | None, excluded_trials: Sequence[Trial] = ()
) -> dict[str, Source | None]:
    """Return each trial's output, or None. A warning lists the files that belong to no trial.

    Args:
        outputs: A directory, or a Kaldi list.
        trials: The trials to be scored.
        pattern: How the files are named, as in `s{talker}/{mixture}`. Without it, the default names and those of
            known toolkits are tried.
        excluded_trials: The suite's other trials. Their outputs are ignored without a warning.
    """
    files, all_trials = list_outputs(outputs), [*trials, *excluded_trials]
    if pattern and "{source}" in pattern and "source" not in trials[0].tags:
        raise InputError("{source} in a pattern is for a separator's outputs, which need --separated.")
    expected_names = expand_pattern(pattern, trials, excluded_trials) if pattern else get_default_names(all_trials)
    for names in [expected_names] if pattern else generate_namings(outputs, files, expected_names, all_trials):
        use_counts = Counter(name for trial in trials for name in names[trial.id])
        if ambiguous_names := [name for name, count in use_counts.items() if count > 1]:
            advice = "The pattern must tell them all apart." if pattern else "Describe your names with --pattern."
            raise InputError(f"More than one trial would be scored on '{ambiguous_names[0]}'. {advice}")
        if any(name in files for name in use_counts):
            matches = _select_unique_sources(files, {trial.id: names[trial.id] for trial in trials})
            _warn_of_unused_files(files, (name for trial_names in names.values() for name in trial_names))
            return matches
    expected_name = expected_names[trials[0].id][0]
    advice = "Check --suite, or describe your names with --pattern."
    if not pattern and any(group_by_mixture(files, layout, "source") for layout in toolkit_names.SEPARATOR_LAYOUTS):
        advice += " If these are a separator's outputs, whose talkers come in no fixed order, add --separated."
    raise _make_no_match_error(outputs, files, f"The first trial's output should be called '{expected_name}'", advice)


def match_separated(
    outputs: Path, trials: Sequence[Trial], pattern: str | None, excluded_trials: Sequence[Trial] = ()
) -> dict[str, list[Source]]:
    """Return a blind separator's outputs for each trial's mixture. The list is empty if one of them is missing.

    The arguments are those of `match_outputs`, but a pattern needs `{source}` for the output's number.
    """
    files, all_trials = list_outputs(outputs), [*trials, *excluded_trials]
    if pattern and "{source}" not in pattern:
        raise InputError("A separator's pattern needs {source} for the output's number, as in s{source}/{mixture}.")
    for names_by_number in generate_separator_namings(files, trials, excluded_trials, pattern):
        if source_count := max(len(names_by_number[trial.id]) for trial in trials):
            break
    else:
        example = pattern or f"s1/{get_mixture_name(trials[0])}"
        advice = "Check --suite, or describe your names with a --pattern that has {source}."
        raise _make_no_match_error(outputs, files, f"A separator's output should have a name like '{example}'", advice)
    if source_count == 1:
        raise InputError(f"{outputs} has only one output for each mixture, and a separator gives at least two.")

    names_by_output = {
        f"{trial.id}, output {number}": names for trial in trials for number, names in names_by_number[trial.id].items()
    }
    sources, matches = _select_unique_sources(files, names_by_output), {}
    for trial in trials:
        trial_sources = [
            source
            for number in sorted(names_by_number[trial.id], key=int)
            if (source := sources[f"{trial.id}, output {number}"])
        ]
        required_count = min(source_count, 2 + len(trial.other_interferers))
        matches[trial.id] = trial_sources if len(trial_sources) >= required_count else []
    used_names = {name for trial in all_trials for names in names_by_number[trial.id].values() for name in names}
    _warn_of_unused_files(files, used_names)
    return matches


def _select_unique_sources(files: SourcesByName, names: NamesByTrial) -> dict[str, Source | None]:
    matches = {
        id_: [source for name in trial_names for source in files.get(name, [])] for id_, trial_names in names.items()
    }
    duplicates = [
        f"{id_}: {', '.join(map(format_source, sources))}"
        for id_, sources in matches.items()
        if len(sources) > 1 and len({os.path.realpath(format_source(source)) for source in sources}) > 1
    ]
    if duplicates:
        raise InputError(format_list("Some trials have more than one output:", duplicates, 20))
    return {id_: sources[0] if sources else None for id_, sources in matches.items()}


def _warn_of_unused_files(files: SourcesByName, used_names: Iterable[str]) -> None:
    unused_names = sorted(
        name
        for name in files.keys() - set(used_names)
        if not all(isinstance(source, Path) and source.suffix.lower() in FALLBACK_EXTENSIONS for source in files[name])
    )
    if unused_names:
        heading = f"Ignoring {format_count(len(unused_names), 'output')} that the suite does not list:"
        log.warning(format_list(heading, unused_names, 20))


def _make_no_match_error(outputs: Path, files: SourcesByName, expected: str, advice: str) -> InputError:
    actual = f"it has '{min(files)}'" if files else "it has no audio"
    if not files and outputs.is_dir() and any(outputs.glob("*.ark")):
        actual, advice = "it has a Kaldi archive", "Give the scp list that points into it."
    return InputError(f"Nothing in {outputs} belongs to this suite. {expected}, but {actual}. {advice}")
