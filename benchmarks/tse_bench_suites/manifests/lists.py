"""Reading the rows of a CSV, JSON Lines or Parquet file. Every value stays a string."""

import csv
import glob
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tse_bench import InputError
from tse_bench.utils.text_files import read_text

type _Record = tuple[int, Iterable[str], Iterable[str]]  # line number, column names, values


def read_rows(path: Path, required_columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each non-empty row with its line number. Column names are in lower case, and empty values are omitted."""
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".csv" | ".tsv" | ".txt" | "":
            records = _parse_csv(path, required_columns)
        case ".jsonl" | ".ndjson" | ".json":
            records = _parse_json_lines(path, read_text(path).split("\n"), required_columns)
        case ".parquet":
            records = _parse_json_lines(path, _read_parquet_as_json(path), required_columns)
        case suffix:
            raise InputError(f"{path} is a {suffix} file; expected .csv, .jsonl or .parquet. Save it as CSV UTF-8.")
    for line_number, header, values in records:
        columns = [column.strip().lower() for column in header]
        if duplicates := [column for column, count in Counter(columns).items() if column and count > 1]:
            raise InputError(f"{path} has more than one column called '{duplicates[0]}'.")
        cells = zip(columns, map(str.strip, values), strict=False)
        if row := {column: value for column, value in cells if column and value}:
            yield line_number, row


def _parse_csv(path: Path, required_columns: Sequence[str]) -> Iterator[_Record]:
    lines = io.StringIO(read_text(path)).readlines()
    header_line, delimiter, header = _find_header(path, lines, required_columns)
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        number = header_line + reader.line_num
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {number}, has more cells than the header. Quote values with {delimiter!r}.")
        if any("\n" in cell and cell.count(delimiter) >= len(header) - 1 for cell in cells):
            raise InputError(f"{path} has an unclosed quote before line {number}.")
        yield number, header, cells


def _find_header(path: Path, lines: Sequence[str], required_columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the number, the delimiter and the cells of the first line that has `required_columns`."""
    for number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t|":
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if {column.strip().lower() for column in header} >= set(required_columns):
                return number, delimiter, header
    detail = f"It begins: {lines[0].strip()[:200]}" if lines else "It is empty."
    raise InputError(f"{path} needs a header with the columns {', '.join(required_columns)}. {detail}")


def _parse_json_lines(path: Path, lines: Iterable[str], required_columns: Sequence[str]) -> Iterator[_Record]:
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line.strip() or "{}", parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except ValueError as error:
            raise InputError(f"{path}, line {number}, is not one JSON object, as JSON Lines needs: {error}") from error
        if not isinstance(row, dict):
            raise InputError(f"{path}, line {number}, is not a JSON object. JSON Lines has one on each line.")
        if nested := [column for column in required_columns if isinstance(row.get(column), dict)]:
            raise InputError(f"{path}, line {number}, has an object for {nested[0]}; expected a file path.")
        row = {column: value for column, value in row.items() if value is not None}
        yield number, row, [value if isinstance(value, str) else json.dumps(value) for value in row.values()]


def _read_parquet_as_json(path: Path) -> list[str]:
    import duckdb

    query = "SELECT to_json(parquet_row) FROM read_parquet(?, hive_partitioning = false) AS parquet_row"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")  # DuckDB prints it to standard output
        return [line for (line,) in connection.execute(query, [glob.escape(str(path.absolute()))]).fetchall()]
