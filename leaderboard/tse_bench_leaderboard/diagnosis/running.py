"""Getting the runs that a diagnosis reports on: by running systems, or from the workspace."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tse_bench import RATE, Bench, InputError, Suite, load_audio
from tse_bench.results import StoredRun
from tse_bench.results.run_selection import Resolution

from .findings import SUITE
from .grid import UNCHANGED
from .look_ahead import ANNOTATION, LookAhead, measure_look_ahead

PROBE_SECONDS = 6


def run_systems(
    bench: Bench, systems: Sequence[str], *, models: str | None = None, judges: str | None = None, **options: Any
) -> list[StoredRun]:
    """Run and score each system on the suite `diagnose`, and store its look-ahead with its run.

    Args:
        bench: The workspace and its plugins.
        systems: Names or recipe files.
        models: The systems' model set, if it is not the default.
        judges: The panel of judges, if it is not the default.
        options: The suite's options: `data`, `split` and `mixtures`.
    """
    suite = bench.suite(SUITE, **options)
    # The probes are quick and load every system, so a misspelt name is found before the long runs.
    probes = {system: _probe_look_ahead(bench, suite, system, models) for system in dict.fromkeys(systems)}
    run_ids = []
    for system, probe in probes.items():  # one by one, so that only resynthesised audio is given to the recogniser
        [run] = bench.run(system, suite=suite, models=models, judges=judges).runs
        bench.annotate(run.run, ANNOTATION, asdict(probe))
        run_ids.append(run.run)
    labelled_runs = {run.run: run for run in bench.results.select_board_runs(suite=SUITE, include_subsets=False)}
    return [labelled_runs[run_id] for run_id in run_ids if run_id in labelled_runs]


def select_stored_runs(
    bench: Bench, systems: Sequence[str], split: str | None, mixtures: int | None, judges: str | None
) -> tuple[list[StoredRun], list[str]]:
    """The stored runs to report on, and a note on each that is left out for being outdated or on another board.

    The arguments choose among the runs of `bench`; None and no `systems` mean any. Of the remaining boards, the one
    with the most systems is selected, and the newest breaks ties.
    """
    results = bench.results
    if not results.has_database() or not any(run.suite_name == SUITE for run in results.runs()):
        raise InputError("No run of the suite 'diagnose' is stored. To make one, give --system, --split and --data.")
    filters: dict[str, Any] = {"suite": SUITE, "split": split, "judges": judges, "include_subsets": False}
    resolution = results.resolve_names(systems, results.select_board_runs(**filters), **filters)
    runs, outdated = resolution.runs, resolution.outdated_runs
    if mixtures is not None:
        suites = {run.suite for run in resolution.all_runs}
        mixture_counts = {suite: len(set(results.read_trials(suite).groups)) for suite in suites}
        if mixtures not in mixture_counts.values():
            stored_counts = " or ".join(map(str, sorted(set(mixture_counts.values()))))
            raise InputError(f"No stored run has {mixtures} mixtures, only {stored_counts}. To make one, give --data.")
        runs = [run for run in runs if mixture_counts[run.suite] == mixtures]
        outdated = [entry for entry in outdated if mixture_counts[entry.run.suite] == mixtures]
    Resolution(runs, outdated).require_runs()
    board = max(runs, key=lambda run: (sum(other.board == run.board for other in runs), run.started)).board
    notes = [
        f"Left out: {run.label} on {run.suite_title}, {run.panel_name} judges. "
        "Choose it with --system, --split, --mixtures or --judges."
        for run in runs
        if run.board != board
    ]
    notes += [f"Left out an outdated run of {entry}" for entry in outdated if entry.run.board == board]
    return [run for run in runs if run.board == board], notes


def _probe_look_ahead(bench: Bench, suite: Suite, system: str, models: str | None) -> LookAhead:
    trials = [trial for trial in suite.trials if trial.tags["axis"] == UNCHANGED[0]][:10]
    trial = max(trials, key=lambda trial: len(load_audio(trial.mixture)))
    mixture, enrollment = load_audio(trial.mixture)[: PROBE_SECONDS * RATE], load_audio(trial.sources["enrollment"])
    [loaded_system] = bench.load_systems(system, models=models)
    bench.progress.print_message(f"Probing the look-ahead of {system}")
    return measure_look_ahead(lambda changed: loaded_system.extract(changed, enrollment).output.audio, mixture)
