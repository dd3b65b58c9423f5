"""Reducing a table to its main columns, so that it fits the width of a terminal or a page."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tse_bench.contracts.notes import Note, select_notes
from tse_bench.contracts.tables import Cell, Number, Table

from .main_metrics import select_main_metrics

_COUNT_COLUMNS = ("rank", "trials", "mixtures", "failed")  # columns of numbers that are not metrics
_TEST_DETAIL_COLUMNS = ("fixed", "broken", "p", "mcnemar_p")  # shown by `compare` if they fit, in this order


def fold_constant_columns(table: Table) -> tuple[Table, str]:
    """Remove the optional and tag columns that are constant in `table`, or within each of its sections.

    Returns the table, with the sections' constants in their titles, and a subtitle with the table's constants.
    """
    table_constants, section_constants, rows = [], [], table.rows
    for index, column in enumerate(table.columns):
        if column.beneath or _is_metric(table, index) or not (column.optional or column.name.startswith("tag:")):
            continue
        if len(_collect_distinct_values(rows, index)) <= 1:
            table_constants.append(index)
        elif len(rows) > len(table.sections) and all(
            len(_collect_distinct_values(section, index)) == 1 for section in table.sections
        ):
            section_constants.append(index)

    def describe_values(rows: Sequence[Sequence[Cell]], indices: list[int]) -> list[str]:
        return [
            f"{table.columns[index].label}: {_format_plain_value(value)}"
            for index in indices
            for value in _collect_distinct_values(rows, index)
        ]

    titles = [
        " · ".join(filter(None, [title, *describe_values(section, section_constants)]))
        for title, section in table.titled_sections
    ]
    visible_indices = [index for index in range(len(table.columns)) if index not in table_constants + section_constants]
    title_items = {f"Mixtures: {part.split()[0]}" for part in table.title.split(" · ") if part.endswith(" mixtures")}
    subtitle = " · ".join(item for item in describe_values(rows, table_constants) if item not in title_items)
    return replace(select_columns(table, visible_indices), section_titles=titles), subtitle


def select_main_columns(table: Table, fits: Callable[[list[int]], bool]) -> tuple[list[int], list[Note | str]]:
    """Return the indices of the columns of `table` to show, and its notes with one on the others.

    An optional metric is hidden if it is empty, is not a main metric, or does not fit. `fits` returns whether the
    columns with the given indices fit the available width.
    """
    optional_indices = [
        index for index, column in enumerate(table.columns) if column.optional and _is_metric(table, index)
    ]
    visible_indices, rows = [index for index in range(len(table.columns)) if index not in optional_indices], table.rows
    index_by_name = {
        table.columns[index].name: index
        for index in optional_indices
        if any(isinstance(row[index], Number) for row in rows)
    }
    if optional_indices and not index_by_name and not any(_is_metric(table, index) for index in visible_indices):
        return list(range(len(table.columns))), list(table.notes)

    is_ranked = table.columns[0].name == "rank"
    ranking_index = next((index for index, column in enumerate(table.columns) if is_ranked and column.direction), None)
    detail_names = [name for name in _TEST_DETAIL_COLUMNS if name in index_by_name and not is_ranked]
    main_names = select_main_metrics(
        table.columns[index] for name, index in index_by_name.items() if name not in detail_names
    )
    visible_indices += [
        index
        for name, index in index_by_name.items()
        if index == ranking_index or (name in main_names and table.columns[index].priority == 0)
    ]
    for name in main_names + detail_names:
        if index_by_name[name] not in visible_indices and fits([*visible_indices, index_by_name[name]]):
            visible_indices.append(index_by_name[name])

    note_metrics = {name for note in table.notes if isinstance(note, Note) for name in note.metrics}
    hidden_metrics = {table.columns[index].name for index in optional_indices if index not in visible_indices}
    notes = select_notes(table.notes, note_metrics - hidden_metrics)
    if hidden_names := [
        table.columns[index].label if name in detail_names else name
        for name, index in index_by_name.items()
        if index not in visible_indices
    ]:
        command_hint = " here or to `tse-bench leaderboard`" if is_ranked else ""
        notes.append(Note("hidden-columns", f"Not shown: {', '.join(hidden_names)}."))
        notes.append(Note("hint", f"To see them, add `--format wide`{command_hint}."))
    return visible_indices, notes


def format_detail_lines(table: Table, section: Sequence[Sequence[Cell]]) -> tuple[list[str], list[list[str]]]:
    """Return the `beneath` cells of `section` as lines: those that all rows share, and the rest for each row."""
    lines = [_format_row_details(table, row) for row in section]
    shared_lines = (
        [line for line in lines[0] if all(line in row_lines for row_lines in lines)] if len(section) > 1 else []
    )
    return shared_lines, [[line for line in row_lines if line not in shared_lines] for row_lines in lines]


def _format_row_details(table: Table, row: Sequence[Cell]) -> list[str]:
    """Return a line for each `beneath` cell of `row`. The cells of one block share a line."""
    lines: dict[str, list[str]] = {}
    for column, cell in zip(table.columns, row, strict=True):
        if column.beneath and cell is not None:
            text = f"{column.label}={cell}" if column.block else str(cell) or "(nothing)"
            lines.setdefault(column.block or column.label, []).append(text)
    return [f"{label}: {', '.join(texts)}" for label, texts in lines.items()]


def _is_metric(table: Table, index: int) -> bool:
    column = table.columns[index]
    return column.name not in _COUNT_COLUMNS and not column.beneath and table.is_numeric(index)


def _collect_distinct_values(rows: Sequence[Sequence[Cell]], index: int) -> set[Cell]:
    return {row[index] for row in rows} - {None}


def select_columns(table: Table, indices: Sequence[int]) -> Table:
    """Return `table` with only the columns at `indices`."""
    sections = [[[row[index] for index in indices] for row in section] for section in table.sections]
    return replace(table, columns=[table.columns[index] for index in indices], sections=sections)


def _format_plain_value(cell: Cell) -> str:
    return f"{cell.value:,.{cell.digits}f}" if isinstance(cell, Number) else str(cell)
