"""The Python API. The command line is a thin layer over it."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from .._cache.file_cache import Cache
from .._config.input_checks import check_inputs
from .._config.model_sets import ModelSet
from .._config.overrides import Overrides, expand_sweep
from .._config.panels import Panel
from .._config.parts import PartFactory
from .._config.suite_resolution import limit_trials, resolve_suite
from .._config.systems import System
from .._config.toml_layers import NameOrFile
from .._database.cleanup import acquire_workspace_lock, clean_workspace, delete_runs
from .._database.connection import encode_json_parameter, open_transaction
from .._database.exporting import export_runs
from .._database.importing import ImportSummary, import_runs
from .._database.profiles import get_profile_key
from .._database.runs import StoredRun
from .._datasets.preparation import prepare_downloads
from .._datasets.shards import Shard
from .._datasets.sources import SourceReader
from .._datasets.suites import LoadedSuite, add_channels, load_input, read_suite
from .._engine.external_outputs import ExternalAudio, ExternalOutputs, Outputs, find_outputs, read_outputs
from .._engine.job import Job
from .._engine.metrics.resolution import collect_references, select_metrics
from .._engine.recorder import Run, add_channel_count
from .._engine.rescoring import restore_run, select_rescorable_runs
from .._engine.runner import ComputeSettings, run_job
from .._plugins.registry import KINDS, Registry
from ..audio.samples import NARROW_RATE, RATE
from ..contracts.cues import Cue
from ..contracts.suites import Suite
from ..contracts.systems import ExtractorInput, Output
from ..contracts.weights import Weights
from ..errors import InputError, build_unknown_name_error, format_count, format_list, get_device_hint
from ..io.input_files import make_file_names, write_inputs
from ..loaded_system import LoadedSystem
from ..reports.boards import Board, SliceOrder, build_boards
from ..results.queries import PathLike, Results, find_workspace
from ..utils.progress import Progress
from ..utils.text import as_list

log = logging.getLogger("tse_bench")

_DEFAULT = ""  # stands for the default model set or panel in `prepare`, where None means to download none


class Listing(NamedTuple):
    """One registration, as `Bench.available` lists it."""

    kind: str
    name: str
    plugin: str
    summary: str


class Bench:
    """Runs and scores systems, and keeps the results in a workspace.

    Where a method takes `suite`, `models` or `judges`, each is a name or a file, and None is the default that the
    plugins set. A `suite` may also be a directory of Kaldi lists or a `Suite`. Where the command line would exit with
    status 2, methods raise `InputError`.

    Args:
        workspace: The directory for results and the cache. By default `$TSE_BENCH_WORKSPACE` or `./tse-results`.
        plugins: Files, modules or objects to load besides the installed plugins.
        device: Where models run: `cpu`, `cuda`, `cuda:1` and so on. `auto` takes a GPU if there is one.
        workers: How many processes run the models, each on its own GPU or share of the cores.
        scheduler: The address of a running Dask scheduler, whose workers then do the work.
        progress: Whether to show progress on standard error.
    """

    def __init__(
        self,
        workspace: PathLike | None = None,
        *,
        plugins: Iterable[object] = (),
        device: str = "auto",
        workers: int = 1,
        scheduler: str | None = None,
        progress: bool = True,
    ) -> None:
        self.workspace = find_workspace(workspace)
        self.registry = Registry([plugins] if isinstance(plugins, str | os.PathLike) else plugins)
        self.compute = ComputeSettings(device, workers, scheduler)
        self.progress = Progress(is_enabled=progress)

    def run(
        self,
        *systems: NameOrFile,
        overrides: Mapping[str, object] | None = None,
        suite: NameOrFile | Suite | None = None,
        limit: int | None = None,
        metrics: Sequence[str] = (),
        models: NameOrFile | None = None,
        judges: NameOrFile | None = None,
        shard: str | None = None,
        resume: bool = False,
        channel: int | None = None,
        **suite_options: Any,
    ) -> Board:
        """Run and score systems, store every trial, and return their board.

        Args:
            systems: Each the name of a system, or a recipe file.
            overrides: Values for keys of every recipe, as in `{"grounding.strength": [0, 0.5]}`. A list gives one
                system for each of its values, and several lists give their product.
            suite: The trials to run.
            limit: Run only this many trials, from the start of the suite.
            metrics: The names of the metrics, of which the first ranks, or `all`. Without any, the default ones.
            models: The model set that gives the systems their weights.
            judges: The panel that gives the metrics their judges.
            shard: Run only part I of N, written as `"I/N"`.
            resume: Continue each system's latest interrupted run, if it reproduces that run's first outputs.
            channel: Which channel to take from files that have several, counted from 1.
            suite_options: The suite's own options, such as `data` and `split`, and `language` for any suite.
        """
        if any(isinstance(system, list | tuple) for system in systems):
            raise InputError("Give each system as an argument of its own: run('a', 'b'), or run(*systems).")
        if not systems:
            raise InputError("Name at least one system.")
        parts, model_set = self._create_part_factory(), self._load_model_set(models)
        variants = _list_variants(systems, overrides)
        loaded_systems = [System.load(parts, model_set, *variant) for variant in variants]
        recipes = [recipe for recipe, _ in variants]
        selected_suite = self.suite(suite, limit=limit, **suite_options)
        for system in loaded_systems:
            check_inputs(system, selected_suite, channel)
        job = self._create_job(
            parts, loaded_systems, selected_suite, metrics, judges=judges, models=models, recipes=recipes
        )
        with acquire_workspace_lock(self.workspace):
            reader = self._create_reader(channel)
            loaded_suite = read_suite(selected_suite, reader, Shard.parse(shard))
            if any(system.has_all_channels for system in loaded_systems):
                loaded_suite = add_channels(loaded_suite, reader)
            runs = self._execute_job(job, loaded_suite, reader.cache, resume=resume)
        return self._build_boards(runs, metrics)[0]

    def score(
        self,
        outputs: Outputs,
        name: str,
        *,
        pattern: str | None = None,
        resynthesised: bool = False,
        separated: bool = False,
        selector: str | None = None,
        models: NameOrFile | None = None,
        suite: NameOrFile | Suite | None = None,
        limit: int | None = None,
        metrics: Sequence[str] = (),
        judges: NameOrFile | None = None,
        channel: int | None = None,
        copy: bool = True,
        **suite_options: Any,
    ) -> Board:
        """Score audio that was made elsewhere, store every trial, and return the system's board.

        Args:
            outputs: A directory, a Kaldi `wav.scp`, or a dict from each trial id to its output: a NumPy array
                or torch tensor at 16 kHz, a `Recording` of one at another rate, or a file.
            name: What to call the system in tables.
            pattern: How the files are named, from a trial's tags: `"s{talker}/{mixture}"`.
            resynthesised: The system generates its waveform anew, so leave out waveform metrics such as SI-SDR.
            separated: The outputs are a blind separator's: several for each mixture, in no fixed order. In a dict,
                each trial has a list of them.
            selector: With `separated`, the selector that picks the target's output. Without one, the clean
                references pick it, and the row is marked as an oracle.
            models: The model set that gives the selector its weights.
            copy: Keep a copy of the audio files in the workspace, which `rescore` and the listening page need.
            suite: As for `run`, and so are `limit`, `metrics`, `judges`, `channel` and `suite_options`.
        """
        if not isinstance(outputs, str | os.PathLike | Mapping):
            raise InputError("Give the outputs as a directory, a wav.scp, or a dict from each trial id to its audio.")
        if not name.strip():
            raise InputError("The system's name must not be empty.")
        if selector and not separated:
            raise InputError("A selector chooses among a separator's outputs, so --selector needs --separated.")
        whole_suite = self.suite(suite, **suite_options)
        selected_suite = limit_trials(whole_suite, limit)
        sources = find_outputs(
            outputs, selected_suite.trials, whole_suite.trials[len(selected_suite.trials) :], pattern, separated
        )
        parts, system = self._create_part_factory(), System(name, None, {}, resynthesised=resynthesised)
        if separated:
            system = System.from_external_separator(
                parts, self._load_model_set(models), name, selector, resynthesised=resynthesised
            )
        check_inputs(system, selected_suite, channel)
        job = self._create_job(parts, [system], selected_suite, metrics, judges=judges, models=models)
        with acquire_workspace_lock(self.workspace):
            reader = self._create_reader(channel, copy)
            external_outputs = read_outputs(sources, reader, name, separated)
            runs = self._execute_job(job, read_suite(selected_suite, reader), reader.cache, external_outputs)
        return self._build_boards(runs, metrics)[0]

    def rescore(
        self,
        *systems: str,
        suite: str | None = None,
        split: str | None = None,
        metrics: Sequence[str] = (),
        judges: NameOrFile | None = None,
    ) -> list[Board]:
        """Score stored audio again with other judges or metrics, and return the boards. No system is run.

        Args:
            systems: Only the systems of these names. Without any, all.
            suite: Only runs on this suite, by name or fingerprint.
            split: Only runs on this split.
            metrics: As for `run`, and so is `judges`.
        """
        parts, reader, runs = self._create_part_factory(), self._create_reader(), []
        source_runs = select_rescorable_runs(self.results, reader.cache, suite=suite, split=split, systems=systems)
        with acquire_workspace_lock(self.workspace):
            for run in source_runs:
                system, stored_suite, external_outputs = restore_run(self.results, run, reader)
                job = self._create_job(parts, [system], stored_suite, metrics, judges=judges)
                runs += self._execute_job(job, stored_suite, reader.cache, external_outputs, rescored=run)
        return self._build_boards(runs, metrics)

    def inputs(
        self,
        folder: PathLike,
        *,
        suite: NameOrFile | Suite | None = None,
        limit: int | None = None,
        channel: int | None = None,
        all_channels: bool = False,
        **suite_options: Any,
    ) -> Path:
        """Write a suite's mixtures, enrollments and cues for a system that runs elsewhere, and return their manifest.

        No reference is written. An 8 kHz suite is written at 8 kHz, and any other at 16 kHz.

        Args:
            folder: A new or empty directory.
            all_channels: Write all channels of each mixture, and the cue `reference_index`.
            suite: As for `run`, and so are `limit`, `channel` and `suite_options`.
        """
        whole_suite = self.suite(suite, **suite_options)
        names = make_file_names(whole_suite.trials)
        with acquire_workspace_lock(self.workspace):
            reader = self._create_reader(channel, copy=False)
            loaded_suite = read_suite(limit_trials(whole_suite, limit), reader)
            if all_channels:
                loaded_suite = add_channels(loaded_suite, reader)
            trials = [trial for trial in loaded_suite.trials if not trial.error_message]
            rate = NARROW_RATE if all(trial.rate == NARROW_RATE for trial in trials) else RATE

            def read_inputs() -> Iterator[tuple[str, ExtractorInput]]:
                for trial in trials:
                    with ExitStack() as copies:
                        yield names[trial.id], load_input(trial, reader.cache, rate, copies)
                    self.progress.advance(1)

            with self.progress.track_task("Writing", len(trials), "trials"):
                return write_inputs(Path(folder), read_inputs(), rate=rate)

    def prepare(
        self,
        *,
        suite: str | None = None,
        split: str | None = None,
        data: PathLike | None = None,
        models: NameOrFile | None = _DEFAULT,
        judges: NameOrFile | None = _DEFAULT,
        archives: Sequence[PathLike] = (),
    ) -> None:
        """Download what a suite, a model set and a panel need, so that later runs work offline.

        Args:
            suite: The suite to download, if any.
            split: Which split of it.
            data: The directory to put it in.
            models: The model set to download. Here None means no model set.
            judges: The panel to download. Here None means no panel.
            archives: Files that are already downloaded, to use in place of fetching them.
        """
        models = self.registry.get_default_name("model") if models == _DEFAULT else models
        judges = self.registry.get_default_name("panel") if judges == _DEFAULT else judges
        prepare_downloads(
            self._create_part_factory(),
            self.progress,
            suite=suite,
            split=split,
            data=None if data is None else Path(data),
            models=models,
            judges=judges,
            archives=list(map(Path, archives)),
        )

    def extract(
        self,
        mixture: PathLike | Any,
        enrollment: PathLike | Any,
        system: NameOrFile,
        *,
        models: NameOrFile | None = None,
        channel: int | None = None,
        cues: Mapping[str, Cue] | None = None,
    ) -> Output:
        """Run one system on one mixture, and return its 16 kHz audio with its choices. Nothing is stored.

        Args:
            mixture: A file, an array or tensor at 16 kHz, or a `Recording` of one at another rate.
            enrollment: A recording of the speaker to extract, likewise, or None.
            cues: Numbers, texts and the `Path`s of files, by name.
            system: The name of a system, or a recipe file.
            models: As for `run`, and so is `channel`.

        Raises:
            SystemFailure: If the system gives no usable output.
        """
        [loaded_system] = self.load_systems(system, models=models)
        return loaded_system.extract(mixture, enrollment, cues=cues, channel=channel).output

    def load_systems(
        self, *systems: NameOrFile, overrides: Mapping[str, object] | None = None, models: NameOrFile | None = None
    ) -> list[LoadedSystem]:
        """Return systems for repeated calls of `extract`, with the arguments of `run`. Each loads on first use."""
        model_set = self._load_model_set(models)
        definitions = [
            System.load(self._create_part_factory(), model_set, *variant)
            for variant in _list_variants(systems, overrides)
        ]
        return [LoadedSystem(system, self.workspace, self.compute.device, self.progress) for system in definitions]

    def available(self, *kinds: str) -> list[Listing]:
        """What the plugins have registered, of some `kinds` (`"system"`, `"metric"` and so on) or of all."""
        listings = []
        for kind in kinds or KINDS:
            if kind not in KINDS:
                raise build_unknown_name_error("kind", kind, KINDS)
            entries = self.registry.get_systems() if kind == "system" else self.registry.get_registrations(kind)
            listings += [Listing(kind, entry.name, entry.plugin, entry.summary) for entry in entries.values()]
        return listings

    def suite(self, suite: NameOrFile | Suite | None = None, *, limit: int | None = None, **options: Any) -> Suite:
        """Return a suite's trials without reading their audio. `load_audio` reads a trial's clips.

        Args:
            suite: As for `run`, and so is `limit`.
            options: The suite's own options, such as `data` and `split`.
        """
        return limit_trials(resolve_suite(self.registry, suite, options), limit)

    def options(self, kind: str, name: str, *, models: NameOrFile | None = None, **values: object) -> Any:
        """The options that the part `name` of a `kind` would get: `values`, and weights from the set `models`."""
        return self._create_part_factory().get_part(kind, {"use": name, **values}, self._load_model_set(models)).options

    def weights(self, role: str, models: NameOrFile | None = None) -> Weights:
        """The weights that fill a `role`, such as `"extractor"`, in the model set `models`."""
        return self._load_model_set(models).get_weights(role)

    @property
    def results(self) -> Results:
        """The workspace's runs and their per-trial values."""
        return Results(self.workspace, self.registry)

    def leaderboard(
        self,
        *,
        suite: str | None = None,
        split: str | None = None,
        judges: str | None = None,
        systems: Sequence[str] = (),
        metrics: Sequence[str] = (),
        by: Sequence[str] = (),
        where: Mapping[str, str] | None = None,
        sort: SliceOrder = "tag",
    ) -> list[Board]:
        """Return one board for each stored suite and panel, with each row's latest complete run.

        Args:
            suite: Only this suite, by its name, its file or the start of its fingerprint.
            split: Only this split.
            judges: Only this panel.
            systems: Only these systems.
            metrics: Only these metrics. The first one ranks.
            by: Add a slice for each value of these tags.
            where: Only the trials that have these values of tags.
            sort: Order the slices by their `"tag"`, or by their `"score"` with the best first.
        """
        systems, metrics, by = map(as_list, (systems, metrics, by))
        with (results := self.results).open_connection():
            runs = results.select_board_runs(
                suite=suite, split=split, judges=judges, systems=systems, prefer_complete=True
            )
            return build_boards(results, runs, metrics=metrics, by=by, where=where, sort=sort)

    def export_runs(
        self, file: PathLike, *runs: str, systems: Sequence[str] = (), suite: str | None = None
    ) -> list[str]:
        """Write runs, without their audio, and their profiles to the Parquet `file`. Return the ids of both.

        These are the `runs` whose ids are given, or else all runs of some `systems` on a `suite`. Without `runs` and
        `suite`, the profiles of systems that were not run are written too.
        """
        results, systems = self.results, as_list(systems)
        profiles = results.profiles()
        if runs or suite:
            selected_runs = [results.find_run(run) for run in runs] or results.select_runs(suite=suite, systems=systems)
            keys = set(map(get_profile_key, selected_runs))
            profiles = [profile for profile in profiles if profile.key in keys]
        else:
            profiles = [profile for profile in profiles if not systems or profile.system in systems]
            if unprofiled_names := [name for name in systems if all(name != item.system for item in profiles)]:
                results.select_runs(systems=unprofiled_names)  # raises for an unknown name
            selected_runs = [run for run in results.runs() if not systems or run.system in systems]
        run_ids, profile_ids = [run.run for run in selected_runs], [profile.profile for profile in profiles]
        export_runs(self.workspace, run_ids, profile_ids, Path(file))
        return run_ids + profile_ids

    def import_runs(self, *files: PathLike) -> ImportSummary:
        """Add the new runs in `files`, which are exports or their directories. Complete sets of shards are joined."""
        return import_runs(self.workspace, [Path(file) for file in files])

    def annotate(self, run: str, name: str, value: object) -> None:
        """Keep a `value` that JSON can hold with the `run` of that id, as `provenance["annotations"][name]`."""
        run_id = self.results.find_run(run).run
        with open_transaction(self.workspace) as connection:
            # Two patches, since one would merge a dict into the earlier value.
            connection.execute(
                "UPDATE runs SET provenance = json_merge_patch(provenance, ?, ?) WHERE run = ?",
                [*(encode_json_parameter({"annotations": {name: patch}}) for patch in (None, value)), run_id],
            )

    def delete(self, *runs: str) -> None:
        """Remove the `runs` with these ids. Their audio stays until `clean`."""
        stored_runs = [self.results.find_run(run) for run in runs]
        for run in stored_runs:
            if run.running:
                raise InputError(f"The run {run.run} of {run.system} is still running. Stop it before you delete it.")
        with open_transaction(self.workspace) as connection:
            delete_runs(connection, [run.run for run in stored_runs])

    def clean(self, *, everything: bool = False) -> int:
        """Delete audio that no run refers to, and with `everything` all cached work. Returns the bytes freed."""
        return clean_workspace(self.workspace, everything=everything)

    @property
    def device(self) -> str:
        """The device that parts are given, with `auto` decided."""
        return self._create_part_factory().resolve_device()

    def _create_part_factory(self) -> PartFactory:
        return PartFactory(self.registry, self.compute.device)

    def _load_model_set(self, models: NameOrFile | None) -> ModelSet:
        return ModelSet.load(self.registry, models or self.registry.get_default_name("model"))

    def _create_reader(self, channel: int | None = None, copy: bool = True) -> SourceReader:
        return SourceReader(Cache(self.workspace), self.progress, channel, copy)

    def _create_job(
        self,
        parts: PartFactory,
        systems: Sequence[System],
        suite: Suite | LoadedSuite,
        metrics: Sequence[str],
        *,
        judges: NameOrFile | None,
        models: NameOrFile | None = None,
        recipes: Sequence[NameOrFile] = (),
    ) -> Job:
        if not metrics and isinstance(suite, Suite):  # a suite may replace the default metrics
            metrics = suite.metrics
            if any(system.resynthesised for system in systems):
                metrics += suite.resynthesis_metrics
        judges = judges or self.registry.get_default_name("panel")
        models = models or self.registry.get_default_name("model")
        panel = Panel.load(parts, judges)
        selected_metrics = select_metrics(parts, panel, metrics, collect_references(suite.trials))
        return Job(parts, systems, panel, selected_metrics, judges=judges, models=models, recipes=recipes)

    def _execute_job(
        self,
        job: Job,
        suite: LoadedSuite,
        cache: Cache,
        external_outputs: ExternalAudio | None = None,
        *,
        rescored: StoredRun | None = None,
        resume: bool = False,
    ) -> list[StoredRun]:
        """Run and store `job`. Log each run's failures, unless all were logged when `external_outputs` was read."""
        logged_count = len(external_outputs.error_messages) if isinstance(external_outputs, ExternalOutputs) else 0
        new_runs = [Run(add_channel_count(system, suite), rescored=rescored) for system in job.systems]
        run_job(job, new_runs, suite, external_outputs, cache, self.compute, self.progress, resume=resume)
        with (results := self.results).open_connection():
            runs = results.runs([run.id for run in new_runs])
            for run in runs:
                if run.failed > logged_count:
                    rows = results.query("SELECT trial, failure FROM failures WHERE run = ? ORDER BY trial", [run.run])
                    heading = f"{run.system} failed on {run.failed:,} of {format_count(run.done, 'trial')}:"
                    message = format_list(heading, [f"{row['trial']}: {row['failure']}" for row in rows], max_lines=10)
                    if run.failed == run.done:
                        message += get_device_hint((row["failure"] for row in rows), self.compute.device)
                    log.warning(message)
        return runs

    def _build_boards(self, runs: Sequence[StoredRun], metrics: Sequence[str]) -> list[Board]:
        return build_boards(self.results, runs, named_metrics=bool(metrics))


def _list_variants(
    systems: Sequence[NameOrFile], sweep: Mapping[str, object] | None
) -> list[tuple[NameOrFile, Overrides]]:
    """Pair each distinct recipe in `systems` with each combination of the values in `sweep`."""
    recipes = list(dict.fromkeys(systems))
    return list(itertools.product(recipes, expand_sweep(sweep or {}, len(recipes))))
