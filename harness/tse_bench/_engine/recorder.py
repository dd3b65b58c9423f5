"""Writing runs into the database as they go."""

import json
import logging
import platform
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from .._config.overrides import format_label
from .._config.panels import Panel
from .._config.parts import Part
from .._config.systems import System
from .._database.cleanup import delete_runs
from .._database.connection import insert_rows, open_transaction
from .._database.locks import acquire_lock, get_run_lock_path
from .._database.runs import StoredRun, compute_recipe_id
from .._datasets.cues import hash_cues
from .._datasets.suites import LoadedSuite
from ..audio.samples import RATE
from ..errors import ClusterError
from ..utils.digests import compute_digest
from .inference import TrialRecord
from .metrics.resolution import ResolvedMetric

log = logging.getLogger("tse_bench")

_WRITE_INTERVAL_SECONDS = 10
_MAX_BUFFERED_TRIALS = 20_000
_LIBRARIES = ("tse-bench", "numpy", "torch", "transformers", "onnxruntime", "jiwer", "soundfile", "duckdb")

# The latest earlier run that the given run hides on its board, if it had other outputs.
_REPLACED_RUN_QUERY = """
    WITH earlier AS (
        SELECT other.run, other.provenance ->> 'recipe_file' AS recipe_file
        FROM runs AS this JOIN runs AS other USING (suite, panel, system, recipe_id)
        WHERE this.run = $run AND other.made < this.made ORDER BY other.made DESC, other.started DESC LIMIT 1
    )
    SELECT DISTINCT old.run, recipe_file FROM earlier JOIN outputs AS old USING (run) JOIN outputs AS new USING (trial)
    WHERE new.run = $run AND new.audio != old.audio
"""


@dataclass(frozen=True)
class Run:
    """One system on one suite, before it starts."""

    system: System
    rescored: StoredRun | None = None
    """The run whose outputs this one scores again. It then counts as no newer work than that run."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))


def add_channel_count(system: System, suite: LoadedSuite) -> System:
    """Only the reference channel is in the suite's fingerprint, so the recipe keeps arrays of two sizes apart."""
    if not system.has_all_channels:
        return system
    counts = (len(trial.channels.clips) for trial in suite.trials if trial.channels)
    return replace(system, recipe=system.recipe | {"channels": next(counts, None)})


def get_utc_time() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Recorder:
    """Collects trials' results, and writes them every few seconds so that a killed run shows how far it got.

    From `begin` until the `with` block ends, other commands see the runs as running.
    """

    def __init__(self, workspace: Path, runs: Sequence[Run]) -> None:
        self._workspace, self._runs = workspace, runs
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._last_write_time, self._locks = time.monotonic(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._locks:
            if kind is KeyboardInterrupt and "runs" not in self._rows:
                self.write()
            elif kind is ClusterError:  # keep the progress, but no run without a result
                with self._flush_rows() as connection:
                    query = "SELECT run FROM runs ANTI JOIN outputs USING (run) WHERE run IN ?"
                    rows = connection.execute(query, [[run.id for run in self._runs]]).fetchall()
                    delete_runs(connection, [run_id for (run_id,) in rows])

    def begin(self, suite: LoadedSuite, panel: Panel, metrics: Sequence[ResolvedMetric]) -> None:
        libraries = {name: package.version for name in _LIBRARIES for package in metadata.distributions(name=name)}
        environment = {"python": platform.python_version(), "platform": platform.platform(), "libraries": libraries}
        judges = [judge for metric in metrics for judge in metric.judges.values()]
        for run in self._runs:
            self._locks.enter_context(acquire_lock(get_run_lock_path(self._workspace, run.id)))
            row = _build_run_row(run, suite, panel, environment | _collect_provenance(run, judges))
            # Two files in one command are two systems, even if they differ only in their directories.
            duplicate_files = sorted(
                other.system.file for other in self._runs if _get_variant_key(other) == _get_variant_key(run)
            )
            if number := duplicate_files.index(run.system.file):
                row["recipe_id"] = compute_recipe_id({"recipe": run.system.recipe, "twin": number})
            self._rows["runs"].append(row)
            self._rows["metrics"] += [
                _build_metric_row(run, metric, position) for position, metric in enumerate(metrics)
            ]
        with open_transaction(self._workspace) as connection:
            listed_as = _store_suite(connection, suite)
            # This is the latest work even if the clock has been set back, or an imported run's clock was ahead.
            [(latest,)] = connection.execute("SELECT max(made) FROM runs").fetchall()
            made = max(get_utc_time(), (latest or datetime.min) + timedelta(microseconds=1))
            for run, row in zip(self._runs, self._rows["runs"], strict=True):
                row.update(listed_as=listed_as, made=run.rescored.made if run.rescored else made)
            self._insert_buffered_rows(connection)
            connection.execute(
                "INSERT INTO run_tags SELECT run, trial, tags FROM runs JOIN trials USING (suite) WHERE run IN ?",
                [[run.id for run in self._runs]],
            )
        self._rows.clear()

    def add(self, run: Run, records: Iterable[TrialRecord]) -> None:
        for record in records:
            self._buffer_record(run, record)
        if (
            time.monotonic() - self._last_write_time > _WRITE_INTERVAL_SECONDS
            or len(self._rows["outputs"]) > _MAX_BUFFERED_TRIALS
        ):
            self.write()

    def write(self) -> None:
        with self._flush_rows():
            self._last_write_time = time.monotonic()

    def finish(self, device: str | None) -> None:
        """Mark the runs as finished. `device` is None if no part asked for one, as when all results were cached."""
        with self._locks, self._flush_rows() as connection:
            for run in self._runs:
                connection.execute(
                    "UPDATE runs SET finished = ?, provenance = json_merge_patch(provenance, ?) WHERE run = ?",
                    [get_utc_time(), json.dumps({"device": device}), run.id],
                )
                if not run.rescored:
                    _warn_if_replacing(connection, run)

    @contextmanager
    def _flush_rows(self) -> Iterator[Any]:
        """A transaction that starts by inserting the buffered rows. They stay buffered if the block is interrupted."""
        with open_transaction(self._workspace) as connection:
            self._insert_buffered_rows(connection)
            yield connection
            self._rows.clear()

    def _insert_buffered_rows(self, connection: Any) -> None:
        for table, rows in self._rows.items():
            insert_rows(connection, table, rows)

    def _buffer_record(self, run: Run, record: TrialRecord) -> None:
        key, rows = {"run": run.id, "trial": record.trial.id}, self._rows
        output: dict[str, Any] = key | {
            "failure": record.failure,
            "choices": record.choices,
            "timings": record.timings,
            "notes": record.notes,
            "narrow": record.clip and record.clip.narrowband_digest,
        }
        if clip := record.clip:
            output |= {"audio": clip.digest, "seconds": clip.length / RATE, "rate": record.rate, "silent": clip.silent}
        rows["outputs"].append(output)
        if record.failure:
            return
        for metric, measurement in record.measurements.items():
            rows["scores"].append(key | {"metric": metric} | (vars(measurement) if measurement else {}))
        for (judge, name), judge_output in record.judge_outputs.items():
            if isinstance(judge_output, str):
                rows["transcripts"].append(key | {"judge": judge, "clip": name, "text": judge_output})
        for position, candidate in enumerate(record.candidates):
            candidate_key = key | {"candidate": candidate.name}
            audio = {"audio": candidate.clip.digest, "narrow": candidate.clip.narrowband_digest}
            rows["candidates"].append(candidate_key | {"position": position} | audio | {"score": candidate.score})
            for metric, measurement in candidate.measurements.items():
                rows["candidate_scores"].append(
                    candidate_key | {"metric": metric} | (vars(measurement) if measurement else {})
                )


def _warn_if_replacing(connection: Any, run: Run) -> None:
    """Only their names tell apart outputs that were made elsewhere, or equal recipes in two directories."""
    system = run.system
    is_external = system.recipe.keys() <= {"selector"}
    if not is_external and not system.file:
        return
    for earlier_run_id, recipe_file in connection.execute(_REPLACED_RUN_QUERY, {"run": run.id}).fetchall():
        description = f"'{system.name}' (run {earlier_run_id}, which stays in the workspace). To see both on the board,"
        if is_external:
            log.warning(
                f"These outputs replace others that were scored as {description} score each under its own --name."
            )
        elif recipe_file not in (None, _hash_path(system.file)):
            log.warning(
                f"This run replaces that of another recipe file called {description} give each recipe its own `name`."
            )


def _hash_path(path: str) -> str:
    """Distinguishes paths without revealing them in an export."""
    return compute_digest(path)[:8]


def _get_variant_key(run: Run) -> tuple[object, ...]:
    return run.system.name, run.system.models, run.system.recipe


def _build_run_row(run: Run, suite: LoadedSuite, panel: Panel, provenance: dict[str, Any]) -> dict[str, Any]:
    return {
        "run": run.id,
        "started": get_utc_time(),
        "rescored": run.rescored and run.rescored.run,
        "suite": suite.fingerprint,
        "shard": suite.shard and str(suite.shard),
        "panel": panel.fingerprint,
        "panel_name": panel.name,
        "panel_note": panel.note,
        "judges": {role: judge.settings for role, judge in panel.judges.items()},
        "system": run.system.name,
        "models": run.system.models,
        "recipe": run.system.recipe,
        "recipe_id": run.rescored.recipe_id if run.rescored else compute_recipe_id(run.system.recipe),
        "resynthesised": run.system.resynthesised,
        "oracle": run.system.oracle,
        "provenance": provenance,
    }


def _build_metric_row(run: Run, metric: ResolvedMetric, position: int) -> dict[str, Any]:
    parts = [metric.part, (metric.source or metric).part, *metric.judges.values()]
    return metric.traits.model_dump(
        include={"label", "unit", "direction", "digits", "target_absent", "derived_from"}
    ) | {
        "run": run.id,
        "metric": metric.name,
        "position": position,
        "definition": metric.fingerprint,
        "minimum": metric.traits.value_range[0],
        "maximum": metric.traits.value_range[1],
        "is_rate": metric.traits.binary,
        "meaningful": metric.is_applicable(run.system),
        "judged": bool(metric.judges),
        "is_run_specific": not all(part.registration.cache for part in parts),
    }


def _collect_provenance(run: Run, judges: Sequence[Part]) -> dict[str, Any]:
    """Where the run's parts came from, and the names of its weights' files, without their directories."""
    parts = {
        str(part): {
            "plugin": part.registration.plugin,
            "version": part.registration.version,
            "fingerprint": part.fingerprint,
        }
        for part in (*run.system.parts, *judges)
    }
    if source := run.rescored:
        inherited = {key: source.provenance.get(key, {}) for key in ("files", "sources", "annotations", "sweep")}
        return inherited | {"parts": source.parts | parts}
    weights = [weights for part in run.system.parts for weights in part.weights]
    provenance: dict[str, Any] = {
        "parts": parts,
        "files": {item.digest: Path(item.source).name for item in weights if item.local},
    }
    provenance["sources"] = {name: value for part in run.system.parts for name, value in part.sources.items()}
    if run.system.overrides:
        values = {
            key: value if isinstance(value, int | float) else format_label(value)
            for key, value in run.system.overrides.items()
            if key != "name"
        }
        provenance["sweep"] = {"base": run.system.base_name, "overrides": values}
    return provenance | ({"recipe_file": _hash_path(run.system.file)} if run.system.file else {})


def _store_suite(connection: Any, suite: LoadedSuite) -> dict[str, str | None] | None:
    """Add the suite, or give its stored trials this list's tags. Returns the list's names if they are others."""
    names = {key: getattr(suite.suite, key) for key in ("name", "split", "title", "note")}
    details = compute_digest([(trial.id, trial.tags, trial.notes) for trial in suite.trials])
    query = "SELECT details, {'name': name, 'split': split, 'title': title, 'note': note} FROM suites WHERE suite = ?"
    stored_row = connection.execute(query, [suite.fingerprint]).fetchone()
    if not stored_row:
        row = names | {"suite": suite.fingerprint, "trials": len(suite.trials), "details": details}
        insert_rows(connection, "suites", [row])
        _insert_trials(connection, "trials", suite)
        return None
    if stored_row[0] != details:
        connection.execute("CREATE TEMP TABLE listed AS FROM trials LIMIT 0")
        _insert_trials(connection, "listed", suite)
        connection.execute(
            """
            UPDATE trials SET
                tags = listed.tags,
                narrow = map_concat(trials.narrow, listed.narrow),
                notes = listed.notes
            FROM listed WHERE listed.suite = trials.suite AND listed.trial = trials.trial;
            DROP TABLE listed
            """
        )
        connection.execute("UPDATE suites SET details = ? WHERE suite = ?", [details, suite.fingerprint])
    return None if stored_row[1] == names else names


def _insert_trials(connection: Any, table: str, suite: LoadedSuite) -> None:
    for start in range(0, len(suite.trials), _MAX_BUFFERED_TRIALS):
        rows = [
            {
                "suite": suite.fingerprint,
                "trial": trial.id,
                "position": position,
                "group_id": trial.group,
                "seconds": trial.length / RATE,
                "rate": trial.rate,
                "text": trial.text,
                "tags": trial.tags,
                "target_absent": trial.target_absent,
                "language": trial.language,
                "notes": trial.notes,
                "narrow": {
                    name: clip.narrowband_digest for name, clip in trial.clips.items() if clip.narrowband_digest
                },
                "other_interferers": trial.other_interferers,
                "cues": hash_cues(trial.cues),
                **trial.digests,
            }
            for position, trial in enumerate(suite.trials[start : start + _MAX_BUFFERED_TRIALS], start)
        ]
        insert_rows(connection, table, rows)
