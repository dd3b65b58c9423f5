"""JSON, CSV and Markdown."""

import csv
import io
import json
import re
from collections.abc import Sequence

import click

from tse_bench import Report
from tse_bench.contracts.tables import Cell, Number, Table

from .wrapping import replace_control_characters

_NUMERAL = re.compile(r"[+-]?\d+(\.\d+)?")
_CSV_SUFFIXES = ("low", "high", "sd", "mark")  # of a number's additional columns, as in `wer_low`


def render_json(report: Report) -> str:
    """Return the data of `report` as JSON."""
    return json.dumps(report.data, indent=2, default=str)


def render_csv(report: Report) -> str:
    """Return `format_csv(report)`, and print the notes, which CSV cannot hold, to standard error."""
    for table in report.tables:
        if table.notes:
            click.echo(
                "\n  ".join(map(replace_control_characters, [f"Notes on {table.title}:", *table.note_lines])), err=True
            )
    return format_csv(report)


def format_csv(report: Report) -> str:
    """Return all tables of `report` as one, at full precision, with columns for intervals, deviations and marks."""
    records, headers = [], _build_csv_headers(report.tables)
    for table in report.tables:
        names = _list_unique_names(table)
        for title, section in table.titled_sections:
            for row in section:
                record: dict[str, object] = {"section": _escape_formula(title)} if table.section_titles else {}
                for name, cell in zip(names, row, strict=True):
                    record |= _build_csv_fields(headers[name], cell)
                records.append(record | {"table": _escape_formula(table.title)})
    fields = dict.fromkeys(name for record in sorted(records, key=len, reverse=True) for name in record)
    fields = fields or dict.fromkeys(headers.values())
    text = io.StringIO()
    writer = csv.DictWriter(text, list(fields), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def _list_unique_names(table: Table) -> list[str]:
    """Return the column names of `table`. A duplicate, such as a metric named `rank`, gets a trailing underscore."""
    names = [column.name for column in table.columns]
    return [name + "_" * names[:index].count(name) for index, name in enumerate(names)]


def _build_csv_headers(tables: Sequence[Table]) -> dict[str, str]:
    """Return a unique header for each column name. A tag that collides, such as `system`, becomes `tag_system`."""
    names = dict.fromkeys(name for table in tables for name in _list_unique_names(table))
    reserved_headers, headers = {"table", *("section" for table in tables if table.section_titles)}, {}
    for name in sorted(names, key=lambda name: name.startswith("tag:")):
        header = name.removeprefix("tag:")
        while header in reserved_headers:
            header = f"tag_{header}" if name.startswith("tag:") else f"{header}_"
        reserved_headers |= {header, *(f"{header}_{suffix}" for suffix in _CSV_SUFFIXES if not name.startswith("tag:"))}
        headers[name] = _escape_formula(header)
    return headers


def _build_csv_fields(header: str, cell: Cell) -> dict[str, object]:
    if not isinstance(cell, Number):
        return {header: cell and _escape_formula(cell)}
    if cell.low is None and cell.deviation is None and not cell.mark:
        return {header: cell.value}
    extra_fields = zip(_CSV_SUFFIXES, (cell.low, cell.high, cell.deviation, cell.mark or None), strict=True)
    return {header: cell.value} | {f"{header}_{name}": value for name, value in extra_fields if value is not None}


def _escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMERAL.fullmatch(text)
    return f"'{text}" if is_formula else text


def render_markdown(report: Report) -> str:
    """Return the tables of `report` in GitHub's Markdown, with their titles and notes."""
    blocks = []
    for table in report.tables:
        lines = [
            [_escape_markdown(": ".join(filter(None, [column.block, column.heading]))) for column in table.columns],
            ["--:" if table.is_numeric(index) else "---" for index in range(len(table.columns))],
        ]
        for title, section in table.titled_sections:
            if title:
                lines.append([f"*{_escape_markdown(title)}*", *[""] * (len(table.columns) - 1)])
            lines += [[_format_markdown_cell(cell) for cell in row] for row in section]
        if table.title:
            blocks.append(f"**{_escape_markdown(table.title)}**")
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        if table.notes:
            blocks.append("\n".join(f"- {_escape_markdown(note)}" for note in table.note_lines))
    return "\n\n".join(blocks)


def _format_markdown_cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return "–" if cell is None else _escape_markdown(cell)
    text = f"**{cell}**" if cell.best else str(cell)
    text += ("" if cell.deviation is None else f" ± {cell.format_value(cell.deviation)}") + _escape_markdown(cell.mark)
    return f"{text} ({', '.join(cell.interval)})" if cell.interval else text


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))
