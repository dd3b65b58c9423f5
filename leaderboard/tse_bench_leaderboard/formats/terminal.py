"""Tables for the terminal. Text wraps between words, and columns that do not fit continue in a grid below."""

import itertools
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import click

from tse_bench import Report
from tse_bench.contracts.tables import Cell, Number, Table

from .column_selection import fold_constant_columns, format_detail_lines, select_main_columns
from .wrapping import get_decimal_padding, measure_width, replace_control_characters, split_words, wrap_text, wrap_words

_PREFERRED_WIDTH = 100  # of a table of main metrics and of notes, unless the terminal is narrower
_PIPED_WIDTH = 200
_COLUMN_GAP = 2
_MIN_TEXT_WIDTH = 18


class _TextColumn(NamedTuple):
    """A column's cells as text, and the widths that it can take."""

    block: str
    heading: list[str]  # split where it may wrap
    cells: list[list[str]]  # for each row, its value and perhaps its interval
    is_best: list[bool]
    is_numeric: bool
    suffix_width: int  # of the marks and deviations that follow the digits
    max_width: int
    min_width: int


def render_table(report: Report) -> str:
    """Return the tables of `report`, each with as many of its main metrics as fit the terminal or 100 columns."""
    return _render_report(report, all_columns=False)


def render_wide(report: Report) -> str:
    """Return the tables of `report` with every column."""
    return _render_report(report, all_columns=True)


def _render_report(report: Report, *, all_columns: bool) -> str:
    width = shutil.get_terminal_size((_PIPED_WIDTH, 0)).columns
    text = "\n\n".join("\n".join(_render_lines(table, width, all_columns)) for table in report.tables)
    return text if sys.stdout.isatty() else click.unstyle(text)


def _render_lines(table: Table, width: int, all_columns: bool) -> Iterator[str]:
    preferred_width, subtitle = min(width, _PREFERRED_WIDTH), ""
    is_reduced = not all_columns and bool(table.rows) and any(column.optional for column in table.columns)
    if is_reduced:
        table, subtitle = fold_constant_columns(table)
    columns = candidate_columns = _format_columns(table)
    if is_reduced:
        visible_indices, notes = select_main_columns(
            table,
            lambda indices: _can_fit(
                [candidate_columns[index] for index in indices if index in candidate_columns], preferred_width
            ),
        )
        table = replace(table, notes=notes)
        columns = {index: column for index, column in candidate_columns.items() if index in visible_indices}
        width = preferred_width if _can_fit(columns.values(), preferred_width) else width

    yield from (click.style(line, bold=True) for line in wrap_text(table.title, preferred_width))
    yield from wrap_text(subtitle, preferred_width)
    for grid_index, grid_columns in enumerate(_split_columns(table, columns, width) if table.rows else []):
        yield ""
        yield from _render_grid(table, grid_columns, width, with_details=grid_index == 0)
    note_lines = list(table.note_lines)
    if any(len(cell) > 1 for column in columns.values() for cell in column.cells):
        note_lines.insert(0, "Under each value is its 95% interval.")
    if note_lines:
        yield ""
        yield from (
            click.style(line, dim=True) for note in note_lines for line in wrap_text(note, preferred_width, indent="  ")
        )


def _format_columns(table: Table) -> dict[int, _TextColumn]:
    """Return the columns of `table` as text, by index, except those that are shown beneath their rows."""
    text_columns, rows = {}, table.rows
    for index, column in enumerate(table.columns):
        if column.beneath:
            continue
        is_numeric, column_cells = table.is_numeric(index), [row[index] for row in rows]
        cells, suffix_width = (
            _format_numbers(column_cells) if is_numeric else ([[_format_text(cell)] for cell in column_cells], 0)
        )
        heading = [
            *split_words(column.label),
            replace_control_characters(column.heading.removeprefix(column.label)).strip(),
        ]
        if not column.unit:  # an arrow alone stays with the last word
            heading[-2:] = [" ".join(heading[-2:]).strip()]
        lines = {*heading, *(line for cell in cells for line in cell)}
        max_width = min_width = max(map(measure_width, lines))
        if not is_numeric:
            max_width = max(max_width, measure_width(" ".join(heading)))
            word_widths = [measure_width(word) for line in lines for word in split_words(line)]
            min_width = min(max_width, max([_MIN_TEXT_WIDTH, *word_widths]))
        is_best = [isinstance(cell, Number) and cell.best for cell in column_cells]
        text_columns[index] = _TextColumn(
            block=column.block,
            heading=heading,
            cells=cells,
            is_best=is_best,
            is_numeric=is_numeric,
            suffix_width=suffix_width,
            max_width=max_width,
            min_width=min_width,
        )
    return text_columns


def _format_text(cell: Cell) -> str:
    return "–" if cell is None else replace_control_characters(str(cell))


def _format_numbers(cells: Sequence[Cell]) -> tuple[list[list[str]], int]:
    """Return the lines of each of `cells`, and the width to which suffixes are padded to align the digits."""
    numbers = [cell for cell in cells if isinstance(cell, Number)]
    max_digits = max((number.digits for number in numbers), default=0)
    suffixes = [_format_suffix(cell, max_digits) if isinstance(cell, Number) else "" for cell in cells]
    suffix_width = max(map(len, suffixes), default=0)
    separator = " to " if any(number.interval and number.interval[0].startswith("-") for number in numbers) else "–"
    cell_lines = []
    for cell, suffix in zip(cells, suffixes, strict=True):
        lines = [_format_text(cell) + suffix.ljust(suffix_width)]
        if isinstance(cell, Number) and cell.interval:
            lines.append(separator.join(cell.interval))
        cell_lines.append(lines)
    return cell_lines, suffix_width


def _format_suffix(number: Number, max_digits: int) -> str:
    deviation = "" if number.deviation is None else f" ± {number.format_value(number.deviation)}"
    return deviation + number.mark + " " * len(get_decimal_padding(number, max_digits))


def _split_columns(table: Table, columns: dict[int, _TextColumn], width: int) -> Iterator[list[_TextColumn]]:
    """Yield groups of `columns` that fit `width`. Each repeats the leading text columns, which identify the row."""
    leading_indices = itertools.takewhile(
        lambda index: not table.columns[index].direction and all(len(cell) == 1 for cell in columns[index].cells),
        columns,
    )
    key_columns = [
        columns[index]
        for index in leading_indices
        if not columns[index].is_numeric and not table.columns[index].optional
    ]
    while len(key_columns) > 1 and not _can_fit(key_columns, 2 * width // 3):
        key_columns.pop()
    units: list[list[_TextColumn]] = []  # a block stays together if it can
    for block, members in itertools.groupby(columns.values(), lambda column: column.block):
        block_columns = list(members)
        units += (
            [block_columns]
            if block and _can_fit(key_columns + block_columns, width)
            else [[column] for column in block_columns]
        )
    group: list[_TextColumn] = []
    for unit in units:
        repeated_columns = [column for column in group if any(column is key_column for key_column in key_columns)]
        if len(group) > len(repeated_columns) > 0 and not _can_fit(group + unit, width):
            yield group
            group = repeated_columns
        group = group + unit
    yield group


def _render_grid(table: Table, columns: list[_TextColumn], width: int, *, with_details: bool) -> Iterator[str]:
    widths = [column.max_width for column in columns]
    while _sum_widths(widths) > width and (
        shrinkable_indices := [index for index, column in enumerate(columns) if widths[index] > column.min_width]
    ):
        widths[max(shrinkable_indices, key=widths.__getitem__)] -= 1
    yield from _render_header(columns, widths)

    row_indices, preferred_width = itertools.count(), min(width, _PREFERRED_WIDTH)
    for title, section in table.titled_sections:
        yield "─" * _sum_widths(widths)
        yield from (click.style(line, italic=True) for line in wrap_text(title, preferred_width))
        shared_details, details = format_detail_lines(table, section) if with_details else ([], [[] for _ in section])
        yield from _indent_lines(shared_details, preferred_width)
        for row_details, row_index in zip(details, row_indices, strict=False):
            cells = [
                _render_cell(column, row_index, column_width)
                for column, column_width in zip(columns, widths, strict=True)
            ]
            yield from _join_columns(cells, widths)
            yield from _indent_lines(row_details, preferred_width)


def _render_header(columns: list[_TextColumn], widths: list[int]) -> Iterator[str]:
    if any(column.block for column in columns):
        blocks = itertools.groupby(zip(columns, widths, strict=True), lambda pair: pair[0].block)
        spans = [(title, _sum_widths(column_width for _, column_width in members)) for title, members in blocks]
        span_widths = [column_width for _, column_width in spans]
        yield from _join_columns(
            [[line.center(column_width) for line in wrap_text(title, column_width)] for title, column_width in spans],
            span_widths,
        )
        yield from _join_columns(
            [[("─" if title else " ") * column_width] for title, column_width in spans], span_widths
        )
    headings = [wrap_words(column.heading, column_width) for column, column_width in zip(columns, widths, strict=True)]
    height = max(map(len, headings))
    cells = []
    for lines, column, column_width in zip(headings, columns, widths, strict=True):
        inset = " " * min(
            column.suffix_width, column_width - max(map(measure_width, lines))
        )  # aligns the heading with the digits
        cells.append(
            [
                _pad_text(line + inset, column_width, align_right=column.is_numeric)
                for line in [""] * (height - len(lines)) + lines
            ]
        )
    yield from _join_columns(cells, widths)


def _render_cell(column: _TextColumn, row: int, column_width: int) -> list[str]:
    """Return a cell's lines, padded to `column_width`. The best value is bold, and an interval is dim."""
    value, *interval = column.cells[row]
    if not column.is_numeric:
        return [
            _pad_text(line, column_width, align_right=False)
            for line in ([value] if measure_width(value) <= column_width else wrap_text(value, column_width))
        ]
    value = _pad_text(value, column_width, align_right=True)
    return [
        value.replace(value.strip(), click.style(value.strip(), bold=True)) if column.is_best[row] else value,
        *(click.style(_pad_text(line, column_width, align_right=True), dim=True) for line in interval),
    ]


def _indent_lines(texts: list[str], width: int) -> Iterator[str]:
    return (f"  {line}" for text in texts for line in wrap_text(text, width - 2, indent="  "))


def _join_columns(cells: Sequence[Sequence[str]], widths: Sequence[int]) -> Iterator[str]:
    for texts in itertools.zip_longest(*cells):
        yield (
            (" " * _COLUMN_GAP)
            .join(text or " " * column_width for text, column_width in zip(texts, widths, strict=True))
            .rstrip()
        )


def _pad_text(text: str, column_width: int, *, align_right: bool) -> str:
    padding = " " * (column_width - measure_width(text))
    return padding + text if align_right else text + padding


def _can_fit(columns: Iterable[_TextColumn], width: int) -> bool:
    return _sum_widths(column.min_width for column in columns) <= width


def _sum_widths(widths: Iterable[int]) -> int:
    return sum(width + _COLUMN_GAP for width in widths) - _COLUMN_GAP
