"""Exporting runs to one Parquet file for publication.

The file has a struct column for each table of the database, and each row fills one of them.
"""

import glob
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..utils.files import check_replaceable, write_atomically
from .connection import (
    MIGRATIONS,
    RUN_TABLES,
    SUITE_TABLES,
    encode_json_parameter,
    insert_rows,
    open_read_only,
    read_column_types,
)
from .path_redaction import redact_paths

log = logging.getLogger("tse_bench")

_VERSION_KEY = "tse_bench_schema"
# Settings, and the messages of errors and warnings. Tags, texts, names and choices are exported unchanged.
_REDACTED_COLUMNS = {
    "trials": ("notes",),
    "runs": ("judges", "recipe", "provenance"),
    "outputs": ("failure", "notes"),
    "scores": ("warning",),
    "profiles": ("inputs", "costs"),
}
_HAS_SLASH = r"regexp_matches({}::VARCHAR, '[/\\]')"


def export_runs(workspace: Path, run_ids: Sequence[str], profile_ids: Sequence[str], file: Path) -> None:
    """Write the runs `run_ids`, without their audio, and the profiles `profile_ids` to `file`."""
    if file.suffix != ".parquet":
        raise InputError(f"The name of an export must end in .parquet, got {file}.")
    if not run_ids and not profile_ids:
        raise InputError("There are no runs to export.")
    with open_read_only(workspace) as connection:
        check_replaceable(file, "an export of tse-bench", lambda path: read_export_version(connection, path))
        connection.execute("CREATE TEMP TABLE exported AS SELECT run, suite FROM runs WHERE run IN ?", [list(run_ids)])
        selections = {table: f"{table} SEMI JOIN exported USING (suite)" for table in SUITE_TABLES}
        selections |= {table: f"{table} SEMI JOIN exported USING (run)" for table in RUN_TABLES}
        connection.execute(
            "CREATE TEMP TABLE exported_profiles AS FROM profiles WHERE profile IN ?", [list(profile_ids)]
        )
        selections["profiles"] = "exported_profiles"
        _warn_of_paths(connection, selections)
        connection.execute("CREATE TEMP TABLE redactions (old_json VARCHAR, new_json VARCHAR)")
        tables = " UNION ALL BY NAME ".join(
            f"SELECT row AS {table} FROM ({_build_redacted_query(connection, table, rows)}) AS row"
            for table, rows in selections.items()
        )
        with write_atomically(file.resolve()) as temporary_path:
            connection.execute(
                f"COPY ({tables}) TO ? "
                f"(FORMAT parquet, COMPRESSION zstd, KV_METADATA {{{_VERSION_KEY}: '{len(MIGRATIONS)}'}})",
                [str(temporary_path.absolute())],
            )


def escape_glob(file: Path) -> str:
    """Return `file` as a literal pattern, since DuckDB expands globs in paths."""
    return glob.escape(str(file.absolute()))


def read_export_version(connection: Any, file: Path) -> int | None:
    """Return the schema version of the Parquet `file`, or None if it is not an export."""
    query = "SELECT decode(value)::INTEGER FROM parquet_kv_metadata(?) WHERE key = encode(?)"
    matches = connection.execute(query, [escape_glob(file), _VERSION_KEY]).fetchall()
    return matches[0][0] if matches else None


def _build_redacted_query(connection: Any, table: str, rows: str) -> str:
    """Return a query for `rows` of `table` that redacts its `_REDACTED_COLUMNS`, and add to the table `redactions`."""
    types, replacements = read_column_types(connection, table), []
    for column in _REDACTED_COLUMNS.get(table, ()):
        text = f"to_json({column})::VARCHAR"
        matches = connection.execute(f"SELECT DISTINCT {text} FROM {rows} WHERE {_HAS_SLASH.format(column)}").fetchall()
        insert_rows(connection, "redactions", [row for (old_json,) in matches if (row := _redact_json(old_json))])
        new_json = f"(SELECT any_value(new_json) FROM redactions WHERE old_json = {text})"
        replacements.append(f"coalesce(from_json({new_json}, '{json.dumps(types[column])}'), {column}) AS {column}")
    return f"SELECT * REPLACE ({', '.join(replacements)}) FROM {rows}" if replacements else f"FROM {rows}"


def _redact_json(text: str) -> dict[str, str] | None:
    """Return the row of `redactions` for the JSON `text`, or None if it contains no path."""
    redacted = redact_paths(value := json.loads(text))
    return None if redacted == value else {"old_json": text, "new_json": encode_json_parameter(redacted)}


def _warn_of_paths(connection: Any, selections: Mapping[str, str]) -> None:
    """Report the first absolute path in the texts that are exported unchanged."""
    texts = f"""
        SELECT unnest([trial, group_id] || map_values(tags)) AS text FROM {selections["trials"]}
        UNION SELECT unnest(map_values(tags)) FROM {selections["run_tags"]}
        UNION SELECT unnest([title, note]) FROM {selections["suites"]}
        UNION SELECT unnest([system, models, panel_name, panel_note, listed_as.note]) FROM {selections["runs"]}
        UNION SELECT unnest(choices ->> '$.*') FROM {selections["outputs"]}
    """
    for (text,) in connection.execute(f"FROM ({texts}) WHERE {_HAS_SLASH.format('text')}").fetchall():
        if redact_paths(text) != text:
            log.warning(f"The export's ids, tags, names, notes or choices hold absolute paths, such as {text}")
            return
