"""Connections to results.duckdb: lock retries, schema migrations and bulk parameters."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..utils.files import write_atomically
from .runs import compute_recipe_id

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

FILE_NAME = "results.duckdb"
MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
RUN_TABLES = ("runs", "metrics", "run_tags", "outputs", "scores", "candidates", "candidate_scores", "transcripts")
SUITE_TABLES = ("suites", "trials")
LOCK_TIMEOUT_SECONDS = 30.0

_BLOCK_SIZE = 16_384  # DuckDB's default of 256 kB makes a file of megabytes out of a few rows
_DAMAGE_MESSAGE = re.compile(
    "not a valid DuckDB|Could not read (enough|all) bytes|corrupt|checksum|deserialize", re.IGNORECASE
)


@contextmanager
def open_transaction(workspace: Path) -> Iterator[Connection]:
    """Open one transaction. DuckDB locks the whole file meanwhile, so keep it short."""
    import duckdb

    path = workspace / FILE_NAME
    try:
        with _open_writable(path) as file, _open_connection(file, read_only=False) as connection:
            connection.begin()
            check_schema_version(path, version := _read_schema_version(connection))
            if version < len(MIGRATIONS):
                apply_migrations(connection)
                connection.commit()  # DuckDB cannot alter a table and then delete from it in one transaction
                connection.begin()
            yield connection
            connection.commit()
    except duckdb.Error as error:
        _check_query_error(path, error)
        if isinstance(error, duckdb.IOException | duckdb.TransactionException | duckdb.FatalException):
            raise OSError(f"Could not write {path}: {error}") from error
        raise


@contextmanager
def open_read_only(workspace: Path) -> Iterator[Connection]:
    import duckdb

    path = workspace / FILE_NAME
    if not path.exists():
        raise InputError(f"There are no results in {workspace}. Run a system first, or pass --workspace.")
    try:
        with _open_connection(path, read_only=True) as connection:
            check_schema_version(path, version := _read_schema_version(connection))
            if version == len(MIGRATIONS):
                yield connection
                return
    except duckdb.Error as error:
        _check_query_error(path, error)
        raise
    with open_transaction(workspace) as connection:
        yield connection


def connect_database(path: Path, **options: Any) -> Connection:
    """Call `duckdb.connect`, and disable the progress bar that DuckDB prints to standard output."""
    import duckdb

    connection = duckdb.connect(path.absolute(), **options)
    connection.execute("SET enable_progress_bar = false")
    return connection


def encode_json_parameter(value: object) -> str:
    """Encode many values as one query parameter, which is far faster than binding each."""
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace").decode()


def build_rows_query(**types: str) -> str:
    """Return a query whose parameter is `encode_json_parameter(rows)`. `types` names the columns of those tuples."""
    columns = ", ".join(f"row[{index}]::{kind} AS {name}" for index, (name, kind) in enumerate(types.items(), 1))
    return f"""SELECT {columns} FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS row)"""


def read_column_types(connection: Connection, table: str) -> dict[str, str]:
    return {name: str(kind) for name, kind, *_ in connection.execute(f"FROM {table} LIMIT 0").description}


def insert_rows(connection: Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows` into `table`. A column that a row lacks is NULL."""
    if rows:
        connection.execute(
            f"INSERT INTO {table} SELECT row.* FROM (SELECT unnest(from_json(?, ?)) AS row)",
            [encode_json_parameter(rows), json.dumps([read_column_types(connection, table)])],
        )


def apply_migrations(connection: Connection, target_version: int | None = None) -> None:
    """Migrate the database to `target_version`, by default the latest."""
    current_version = _read_schema_version(connection)
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY, name VARCHAR)")
    for version, script in enumerate(MIGRATIONS[current_version:target_version], current_version + 1):
        connection.execute(script.read_text(encoding="utf-8"))
        if version == 2:  # the script cannot compute the column that it adds
            for run_id, recipe in connection.execute("SELECT run, recipe FROM runs").fetchall():
                recipe_id = compute_recipe_id(json.loads(recipe))
                connection.execute("UPDATE runs SET recipe_id = ? WHERE run = ?", [recipe_id, run_id])
        connection.execute("INSERT INTO migrations VALUES (?, ?)", [version, script.stem])


def check_schema_version(path: Path, version: int) -> None:
    if version > len(MIGRATIONS):
        raise InputError(f"{path} was written by a newer tse-bench (schema version {version}). Please upgrade.")


def _read_schema_version(connection: Connection) -> int:
    if not connection.execute("SELECT 1 FROM duckdb_tables() WHERE table_name = 'migrations'").fetchall():
        return 0
    return len(connection.execute("FROM migrations").fetchall())


@contextmanager
def _open_writable(path: Path) -> Iterator[Path]:
    """Yield the file that DuckDB should write in order to update `path`.

    That is a temporary copy if the database is new, so that creation is atomic, or if `path` contains `?`, which
    DuckDB parses as the start of a URL's query when it names its write-ahead log.
    """
    from filelock import FileLock

    if not path.exists() or "?" in str(path.resolve()):
        with FileLock(path.parent / "locks" / "create"), tempfile.TemporaryDirectory() as directory:
            if not path.exists() or "?" in str(path.resolve()):  # another process may have created it meanwhile
                copy = Path(directory, FILE_NAME)
                if path.exists():
                    shutil.copyfile(path, copy)
                else:
                    connect_database(copy, config={"default_block_size": _BLOCK_SIZE}).close()
                yield copy
                with write_atomically(path) as temporary_path:
                    shutil.copyfile(copy, temporary_path)
                return
    yield path


@contextmanager
def _open_connection(path: Path, *, read_only: bool) -> Iterator[Connection]:
    """DuckDB replaces a `KeyboardInterrupt` during a query with a `RuntimeError` that has no cause. Restore it."""
    with _connect_with_retries(path, read_only=read_only) as connection:
        try:
            yield connection
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            connection.interrupt()  # DuckDB's threads continue the query, and closing would wait for them
            raise KeyboardInterrupt from None


def _connect_with_retries(path: Path, *, read_only: bool) -> Connection:
    """Retry on every error but corruption: the message of a lock conflict depends on the platform and locale."""
    import duckdb

    if not path.is_file() or not os.access(path, os.R_OK if read_only else os.W_OK):
        raise InputError(f"{path} is not a file that you may {'read' if read_only else 'write'}.")
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return connect_database(path, read_only=read_only)
        except (duckdb.Error, UnicodeDecodeError) as error:  # Windows encodes messages in the user's code page
            _raise_if_damaged(path, error)
            if time.monotonic() > deadline:
                raise InputError(
                    f"{path} could not be opened for {LOCK_TIMEOUT_SECONDS:.0f} s. Close the DuckDB shell or notebook "
                    f"that has it locked, and run again: finished work is cached. DuckDB says: {error}"
                ) from error
            time.sleep(0.05)


def _check_query_error(path: Path, error: Exception) -> None:
    """Detect corruption only in generic errors. An error in the SQL has a subclass, and may quote any text."""
    import duckdb

    if type(error) in (duckdb.Error, duckdb.SerializationException, duckdb.FatalException):
        _raise_if_damaged(path, error)


def _raise_if_damaged(path: Path, error: Exception) -> None:
    """DuckDB has no exception class for corruption: it raises `Error` or `IOException`, as for other causes."""
    if _DAMAGE_MESSAGE.search(re.sub(r'"[^"]*"', "", str(error))):  # not in the path, which DuckDB quotes
        raise InputError(
            f"{path} is damaged, or was copied only in part. Restore it, or move it away and run again: finished "
            f"work is cached. DuckDB says: {str(error).splitlines()[0]}"
        ) from error
