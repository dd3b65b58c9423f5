"""Validating exports and adding their runs to a workspace."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..contracts.costs import COSTS
from ..errors import InputError, format_list
from .cleanup import REFERENCED_AUDIO, delete_runs
from .connection import (
    RUN_TABLES,
    SUITE_TABLES,
    apply_migrations,
    check_schema_version,
    connect_database,
    open_transaction,
)
from .exporting import escape_glob, read_export_version
from .fingerprints import IDENTIFYING_COLUMNS, compute_suite_fingerprint
from .shard_joining import JOINED_SHARDS_QUERY, join_shards

_SUITE_NAMES = "{'name': name, 'split': split, 'title': title, 'note': note} AS names"


def _build_duplicate_query(table: str, key: str) -> str:
    return f"SELECT {key} FROM {table} GROUP BY ALL HAVING count(*) > 1"


# Each query finds rows that a real run could not have written.
_INTEGRITY_CHECKS = {
    "a run lacks its suite": "FROM runs ANTI JOIN suites USING (suite)",
    "a run's description is malformed": """
        FROM runs WHERE NOT regexp_full_match(run, '[0-9a-f]{12}') OR NOT regexp_full_match(panel, '[0-9a-f]{32}')
        OR made IS NULL OR recipe_id IS NULL OR NOT regexp_full_match(shard, '[1-9][0-9]*/[1-9][0-9]*')
        OR [json_type(recipe), json_type(judges), json_type(provenance)] != ['OBJECT', 'OBJECT', 'OBJECT']""",
    "a suite's count of trials is wrong": """
        FROM suites WHERE trials != (SELECT count(DISTINCT trial) FROM trials WHERE trials.suite = suites.suite)""",
    "a metric's description is malformed": """
        FROM metrics WHERE direction NOT IN ('higher', 'lower') OR digits NOT BETWEEN 0 AND 12""",
    "a metric is repeated": _build_duplicate_query("metrics", "run, metric"),
    "a trial is repeated": _build_duplicate_query("outputs", "run, trial"),
    "a trial's position is wrong": """
        SELECT suite FROM trials GROUP BY suite HAVING list_sort(list(position)) != range(count(*))""",
    "a score is repeated": _build_duplicate_query("scores", "run, trial, metric"),
    "a trial's tags are repeated": _build_duplicate_query("run_tags", "run, trial"),
    "a trial's tags are missing": "FROM runs JOIN trials USING (suite) ANTI JOIN run_tags USING (run, trial)",
    "a row belongs to no run": " UNION ALL ".join(
        f"SELECT run FROM {table} ANTI JOIN runs USING (run)" for table in RUN_TABLES[1:]
    ),
    "an output belongs to no trial": "FROM outputs JOIN runs USING (run) ANTI JOIN trials USING (suite, trial)",
    "a score belongs to no output": """
        FROM scores ANTI JOIN (FROM outputs WHERE failure IS NULL) USING (run, trial)""",
    "a score is missing": """
        FROM (FROM outputs JOIN metrics USING (run) WHERE meaningful AND failure IS NULL)
        ANTI JOIN scores USING (run, trial, metric)""",
    "a score is out of range": """
        FROM scores LEFT JOIN metrics USING (run, metric) WHERE is_rate IS NULL OR value IS NOT NULL
        AND NOT coalesce(isfinite(value) AND isfinite(weight) AND weight >= 0
            AND (NOT is_rate OR value IN (0, 100)), false)""",
    "a cost is malformed": f"""
        FROM (SELECT unnest(costs) AS cost FROM profiles) WHERE NOT coalesce(cost.name IN {tuple(COSTS)}, false)
        OR NOT isfinite(cost.value) OR cost.value < 0
        OR cost.is_declared IS NULL OR cost.is_offline IS NULL OR cost.note IS NULL""",
    "an audio digest is malformed": f"FROM ({REFERENCED_AUDIO}) WHERE NOT regexp_full_match(audio, '[0-9a-f]{{32}}')",
}


class ImportSummary(NamedTuple):
    """Run ids, by what an import did with them."""

    added: list[str]
    known: list[str]  # already in the workspace
    joined: list[str]  # created by joining shards
    waiting: list[str]  # shards that could not be joined yet
    profiles: list[str]  # the ids of the profiles that were added


def import_runs(workspace: Path, paths: Sequence[Path]) -> ImportSummary:
    """Import the exports at `paths`, which are files or directories. All are validated before any is added."""
    files = [file for path in paths for file in _list_exports(path)]
    added, known, profiles = [], [], []
    with tempfile.TemporaryDirectory() as directory:
        staging_paths = [Path(directory, f"incoming_{index}.duckdb") for index in range(len(files))]
        for file, staging_path in zip(files, staging_paths, strict=True):
            _stage_export(file, staging_path)
        with open_transaction(workspace) as connection:
            for path in staging_paths:
                connection.execute(f"""ATTACH '{str(path).replace("'", "''")}' AS {path.stem} (READ_ONLY)""")
                new_ids = _copy_runs(connection, path.stem)
                rows = connection.execute(f"SELECT run FROM {path.stem}.runs").fetchall()
                added += new_ids
                known += [run_id for (run_id,) in rows if run_id not in new_ids]
                query = f"INSERT INTO profiles FROM {path.stem}.profiles ANTI JOIN profiles AS known USING (profile)"
                profiles += [row[0] for row in connection.execute(f"{query} RETURNING profile").fetchall()]
            joined = join_shards(connection)
            query = f"SELECT run FROM runs WHERE shard IS NOT NULL AND run NOT IN ({JOINED_SHARDS_QUERY})"
            waiting = [run_id for (run_id,) in connection.execute(query).fetchall()]
    return ImportSummary(added, known, joined, waiting, profiles)


def _list_exports(path: Path) -> list[Path]:
    if not (files := sorted(path.glob("[!.]*.parquet")) if path.is_dir() else [path]):
        raise InputError(f"{path} holds no exports, whose names end in .parquet.")
    return files


def _stage_export(file: Path, staging_path: Path) -> None:
    """Load `file` into a database of its schema version at `staging_path`, then migrate and validate that."""
    import duckdb

    if not file.is_file():
        raise InputError(f"{file} does not exist.")
    with connect_database(staging_path) as connection:
        try:
            if (version := read_export_version(connection, file)) is None:
                raise InputError(f"{file} was not written by `tse-bench export`.")
            check_schema_version(file, version)
            apply_migrations(connection, version)
            query = "SELECT table_name FROM duckdb_tables() WHERE table_name != 'migrations'"
            for (table,) in connection.execute(query).fetchall():
                connection.execute(
                    f"INSERT INTO {table} BY NAME SELECT {table}.* FROM read_parquet(?) WHERE {table} IS NOT NULL",
                    [escape_glob(file)],
                )
            apply_migrations(connection)
            violations = list(_find_violations(connection))
        except duckdb.Error as error:
            raise InputError(f"{file} is damaged, or is not an export: {str(error).splitlines()[0]}") from error
    if violations:
        raise InputError(format_list(f"{file} cannot be imported:", violations))


def _find_violations(connection: Any) -> Iterator[str]:
    for message, query in _INTEGRITY_CHECKS.items():
        if connection.execute(f"FROM ({query}) LIMIT 1").fetchall():
            yield message
    for suite, title in connection.execute("SELECT suite, title FROM suites").fetchall():
        trials = connection.execute(f"SELECT {IDENTIFYING_COLUMNS} FROM trials WHERE suite = ?", [suite]).fetchall()
        if compute_suite_fingerprint(trials) != suite:
            yield f"the trials of '{title}' do not match its fingerprint"


def _copy_runs(connection: Any, source: str) -> list[str]:
    """Copy the runs of the database `source` that are new, or whose stored copy is unfinished. Return their ids."""
    rows = connection.execute(
        f"""
        SELECT run FROM {source}.runs AS incoming LEFT JOIN runs AS existing USING (run)
        WHERE (existing.started IS NULL OR (existing.finished IS NULL AND incoming.finished IS NOT NULL))
        AND run NOT IN ({JOINED_SHARDS_QUERY} WHERE complete)
        """
    ).fetchall()
    run_ids = [run_id for (run_id,) in rows]
    delete_runs(connection, run_ids)
    for table in RUN_TABLES:
        connection.execute(f"INSERT INTO {table} FROM {source}.{table} WHERE list_contains(?, run)", [run_ids])
    # An existing suite keeps its names, and `listed_as` keeps those that the new runs used.
    connection.execute(
        f"""
        UPDATE runs SET listed_as = nullif(coalesce(listed_as, incoming.names), existing.names)
        FROM (SELECT suite, {_SUITE_NAMES} FROM {source}.suites) AS incoming
        JOIN (SELECT suite, {_SUITE_NAMES} FROM suites) AS existing USING (suite)
        WHERE runs.suite = existing.suite AND list_contains(?, run)
        """,
        [run_ids],
    )
    for table in reversed(SUITE_TABLES):
        connection.execute(
            f"INSERT INTO {table} FROM {source}.{table} "
            "WHERE suite IN (SELECT suite FROM runs) AND suite NOT IN (SELECT suite FROM suites)"
        )
    return run_ids
