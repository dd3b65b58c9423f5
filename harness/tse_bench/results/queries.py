"""`Results`: queries of a workspace's runs, trials and per-trial values."""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._cache.file_cache import Cache
from .._database.connection import FILE_NAME, open_read_only
from .._database.locks import get_run_lock_path, is_locked
from .._database.profiles import Profile, get_profile_key, read_profiles
from .._database.runs import StoredMetric, StoredRun
from .._plugins.registry import Registry
from ..audio.samples import Audio
from ..errors import InputError, ResultNotFoundError
from .costs import add_costs
from .dataframes import create_data_frame
from .run_labels import label_runs
from .run_selection import Resolution, create_subset_views, resolve_name, select_run_views
from .run_views import RunView
from .trials import TrialIndex, read_trials
from .values import MetricCatalog, Values, read_values

PathLike = str | os.PathLike[str]


def find_workspace(workspace: PathLike | None) -> Path:
    return Path(workspace or os.environ.get("TSE_BENCH_WORKSPACE") or "tse-results").expanduser()


class Results:
    """The results that are stored in a `workspace`. Nothing here loads a model.

    `Bench.results` also passes its plugin `registry`, without which derived metrics such as `accuracy` are unknown.
    """

    def __init__(self, workspace: PathLike | None = None, registry: Registry | None = None) -> None:
        self.workspace = find_workspace(workspace)
        self._cache, self._catalog = Cache(self.workspace), MetricCatalog(registry)
        self._connection: Any = None

    def has_database(self) -> bool:
        return (self.workspace / FILE_NAME).exists()

    @contextmanager
    def open_connection(self) -> Iterator[Any]:
        """Keep the DuckDB connection open for several queries. Writers are blocked meanwhile."""
        if self._connection:
            yield self._connection
            return
        with open_read_only(self.workspace) as self._connection:
            try:
                yield self._connection
            finally:
                self._connection = None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """Run `sql`, with `parameters` for its question marks. Returns rows as dicts, with JSON columns parsed."""
        with self.open_connection() as connection:
            cursor = connection.execute(sql, parameters)
            names = [name for name, *_ in cursor.description]
            json_names = [name for name, kind, *_ in cursor.description if str(kind) == "JSON"]
            rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
        for row in rows:
            row.update({name: json.loads(row[name]) for name in json_names if row[name]})
        return rows

    def audio(self, digest: str) -> Audio | None:
        """Return the 16 kHz audio that a table names by its `digest`, or None if it is not in this workspace."""
        return self._cache.get_audio(digest) if self._cache.has_audio(digest) else None

    def runs(self, ids: Sequence[str] | None = None) -> list[StoredRun]:
        """Return every run, or those with these `ids`, in the order in which they were started."""
        condition, parameters = ("true", []) if ids is None else ("list_contains(?, run)", [list(ids)])
        metrics: dict[str, dict[str, StoredMetric]] = defaultdict(dict)
        with self.open_connection() as connection:
            profiles = read_profiles(connection)
            for row in self.query(f"FROM metrics WHERE {condition} ORDER BY position", parameters):
                display = self._catalog.get_display_traits(row["metric"])
                metrics[row["run"]][row["metric"]] = StoredMetric(**row, display=display)
            rows = self.query(f"FROM run_status WHERE {condition} ORDER BY started, run", parameters)
        runs = []
        for row in rows:
            is_running = not row["finished"] and is_locked(get_run_lock_path(self.workspace, row["run"]))
            run = StoredRun(**row, running=is_running, metrics=metrics[row["run"]], costs={})
            profile = profiles.get(get_profile_key(run))
            runs.append(replace(run, costs=profile.costs) if profile else run)
        return runs

    def profiles(self) -> list[Profile]:
        """Return the latest profile of each recipe, whether or not it has been run."""
        with self.open_connection() as connection:
            return list(read_profiles(connection).values())

    def find_run(self, run_id: str) -> StoredRun:
        """Return the one run whose id is `run_id`, or starts with it."""
        rows = self.query("SELECT run FROM runs WHERE starts_with(run, ?)", [run_id])
        runs = [run for run in self.runs([row["run"] for row in rows]) if run.has_id(run_id)]
        if len(runs) != 1:
            raise InputError(f"{len(runs)} runs have an id like '{run_id}'. `tse-bench runs` lists them.")
        return runs[0]

    def select_runs(
        self,
        *,
        suite: str | None = None,
        split: str | None = None,
        judges: str | None = None,
        systems: Sequence[str] = (),
    ) -> list[StoredRun]:
        """Return every run of some `systems` on a `suite` and `split` with a panel of `judges`.

        A suite or panel is given by its name, its file or the start of its fingerprint. What is not given does not
        filter, and a name that matches no run is an error.
        """
        return _filter_by_system(_filter_by_board(self.runs(), suite, split, judges), systems)

    def select_board_runs(
        self,
        *,
        suite: str | None = None,
        split: str | None = None,
        judges: str | None = None,
        systems: Sequence[str] = (),
        metrics: Sequence[str] = (),
        include_subsets: bool = True,
        prefer_complete: bool = False,
        run_id: str | None = None,
    ) -> list[RunView]:
        """Return the latest run of each row of each board. Its `outdated_reason` says if it no longer counts.

        Args:
            suite: Filters as in `select_runs`, and so do `split`, `judges` and `systems`.
            metrics: Names of derived metrics to add.
            include_subsets: Also list a run on each smaller board whose trials it has.
            prefer_complete: In place of an incomplete run, return the row's last complete one, marked as outdated.
            run_id: Return only the run whose id starts with this, even if it is not the latest.
        """
        with self.open_connection() as connection:
            stored_runs = self.runs()
            board_runs = _filter_by_board(stored_runs, suite, split, judges)
            runs = [run for run in board_runs if not systems or run.system in systems]
            subset_views = []
            if include_subsets:
                boards = {run.board: run for run in reversed(runs or board_runs)}
                system_runs = [run for run in stored_runs if not systems or run.system in systems]
                subset_views = create_subset_views(connection, list(boards.values()), system_runs)
            views = select_run_views(
                connection, stored_runs, runs, subset_views, prefer_complete=prefer_complete, run_id=run_id
            )
        _filter_by_system([*board_runs, *views], systems)  # raises for a name that matches nothing
        return self.add_derived_metrics(label_runs(views), metrics)

    def resolve_names(self, names: Sequence[str], views: Sequence[RunView], **filters: Any) -> Resolution:
        """Return the runs that `names` stand for: systems' names, rows' labels or run ids. No names means every row.

        `views` is the result of `select_board_runs(**filters)`. A run that is named by its id is never outdated.
        """
        resolutions = [] if names else [resolve_name(None, views)]
        for name in dict.fromkeys(names):
            resolution = resolve_name(name, views)
            if not resolution.all_runs:
                resolution = Resolution(self.select_board_runs(run_id=name, **filters), [])
            if not resolution.all_runs:
                raise ResultNotFoundError.from_name("", name, {view.label for view in views})
            resolutions.append(resolution)
        return Resolution(
            [run for resolution in resolutions for run in resolution.runs],
            [outdated for resolution in resolutions for outdated in resolution.outdated_runs],
        )

    def add_derived_metrics[Run: StoredRun](self, runs: Sequence[Run], metrics: Sequence[str] = ()) -> list[Run]:
        """Return `runs` with the derived metrics that are in `metrics` or in another run, if they have the source.

        The costs that `metrics` names are added to the runs that have a profile.
        """
        return add_costs(self._catalog.add_derived_metrics(runs, metrics), metrics)

    def read_trials(self, suite: str, runs: Sequence[StoredRun] = ()) -> TrialIndex:
        """Return the trials of the suite whose fingerprint is `suite`, with the tags of the lists of `runs`.

        By default `runs` are the latest run of each row on that suite. If several lists have a tag, the latest holds.
        """
        with self.open_connection() as connection:
            return read_trials(connection, suite, [run.run for run in runs])

    def read_common_trials(self, runs: Sequence[StoredRun]) -> TrialIndex:
        """Return the trials that the suites of all `runs` hold with the same id, audio and text.

        They have the order of the smallest suite, and tags as in `read_trials`.
        """
        smallest, *others = dict.fromkeys(run.suite for run in sorted(runs, key=lambda run: run.expected))
        with self.open_connection() as connection:
            trials = read_trials(connection, smallest, [run.run for run in runs], others)
        if not trials.ids:
            description = " and ".join(dict.fromkeys(f"{run.label} on {run.suite_title}" for run in runs))
            raise InputError(f"{description} have no trial in common.")
        return trials

    def read_values(self, run: StoredRun, trials: TrialIndex | None = None) -> Values:
        """Return each metric's values and weights in `run`, for the `trials` given or else all those of its suite.

        NaN marks a trial without a value.
        """
        return self.read_values_by_run([run], trials)[0]

    def read_values_by_run(self, runs: Sequence[StoredRun], trials: TrialIndex | None = None) -> list[Values]:
        """Return `read_values(run, trials)` for each of `runs`, with far fewer queries."""
        values = []
        with self.open_connection() as connection:
            for suite, suite_runs in itertools.groupby(runs, lambda run: trials.suite if trials else run.suite):
                values += read_values(connection, list(suite_runs), suite, trials, self._catalog)
        return values

    def to_pandas(self, runs: Sequence[StoredRun] | None = None) -> Any:
        """Return a pandas DataFrame with a row for each trial of `runs`, and a column for each metric and tag.

        By default the runs are those that the boards show. A tag that has another column's name gets `tag_` before it.
        """
        query = """
            SELECT position, to_json(run_tags.tags) AS tags, trial, group_id AS mixture, failure, choices
            FROM outputs JOIN run_tags USING (run, trial) JOIN trials USING (trial)
            WHERE run = ? AND suite = ? ORDER BY position
        """
        records, tags = [], []
        with self.open_connection():
            runs = self.select_board_runs(include_subsets=False, prefer_complete=True) if runs is None else runs
            for run, run_values in zip(runs, self.read_values_by_run(runs), strict=True):
                for row in self.query(query, [run.run, run.suite]):
                    position = row.pop("position")
                    tags.append(row.pop("tags"))
                    trial_values = {name: values.item(position) for name, (values, _) in run_values.items()}
                    records.append({"suite": run.suite_title, "run": run.run, "system": run.label} | row | trial_values)
        return create_data_frame(records, tags)


def _filter_by_board(
    runs: list[StoredRun], suite: str | None, split: str | None, judges: str | None
) -> list[StoredRun]:
    """Runs that listed the same trials under another name are on the same board, so they match too."""
    suite_runs = _filter_by_name(runs, "suite", suite, lambda run: (run.suite_name, run.suite_title, run.suite))
    suites = {run.suite for run in _filter_by_name(suite_runs, "split", split, lambda run: (run.split,))}
    runs = [run for run in runs if run.suite in suites]
    return _filter_by_name(runs, "panel", judges, lambda run: (run.panel_name, run.panel))


def _filter_by_system(runs: list[StoredRun], systems: Sequence[str]) -> list[StoredRun]:
    known_names = {run.system for run in runs}
    if unknown_names := [name for name in systems if name not in known_names]:
        raise ResultNotFoundError.from_name("system", unknown_names[0], known_names)
    return [run for run in runs if not systems or run.system in systems]


def _filter_by_name(
    runs: list[StoredRun], kind: str, name: str | None, get_names: Callable[[StoredRun], tuple[str | None, ...]]
) -> list[StoredRun]:
    """Return the runs for which `name` is one of `get_names(run)`, a path to one, or a prefix of the last one."""
    if name is None:
        return runs
    name_variants = {name, Path(name).name, Path(name).name.removesuffix(".toml")}
    matching_runs = [
        run
        for run in runs
        if name_variants & set(get_names(run)) or (len(name) >= 6 and (get_names(run)[-1] or "").startswith(name))
    ]
    if not matching_runs:
        raise ResultNotFoundError.from_name(kind, name, set(filter(None, (get_names(run)[0] for run in runs))))
    return matching_runs
