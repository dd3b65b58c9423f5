"""The HTML layout of a `Table`: the text and CSS classes of each cell."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tse_bench.contracts.tables import Cell, Column, Number, Table
from tse_bench.results import StoredMetric


@dataclass(frozen=True)
class CaptionedNumber(Number):
    """A number that pages never show without its `caption`."""

    caption: str = ""


class HeaderCell(NamedTuple):
    column: Column
    detail: str  # the unit and the direction arrow
    classes: str


class BodyCell(NamedTuple):
    """`detail` is a second line in a smaller font, and `value` is the sort key."""

    name: str  # the column's name
    label: str  # the column's full heading, for stacked layouts without a header row
    text: str
    detail: str = ""
    value: float | None = None
    classes: str = ""
    caption: str = ""


class TableLayout(NamedTuple):
    headers: list[HeaderCell]
    sections: list[list[list[BodyCell]]]


def lay_out_table(
    table: Table, *, extra: Collection[str] = (), details: Mapping[str, str] | None = None
) -> TableLayout:
    """Return the layout of `table`.

    Args:
        table: The table to show.
        extra: The names of the columns that are hidden by default.
        details: By the name of a column, the column whose values become its second line.
    """
    index_by_name = {column.name: index for index, column in enumerate(table.columns)}
    detail_indices = {
        index_by_name[name]: index_by_name[detail_name]
        for name, detail_name in (details or {}).items()
        if {name, detail_name} <= index_by_name.keys()
    }
    pinned_index = index_by_name.get("system", 0)
    headers = {}
    for index, column in enumerate(table.columns):
        if index in detail_indices.values():
            continue
        if index in detail_indices:
            detail = table.columns[detail_indices[index]].label.lower()
        else:
            detail = column.heading.removeprefix(column.label)
        flags = {"number": table.is_numeric(index), "pinned": index == pinned_index, "extra": column.name in extra}
        headers[index] = HeaderCell(column, detail.strip(), " ".join(name for name, is_set in flags.items() if is_set))

    def lay_out_row(row: Sequence[Cell]) -> list[BodyCell]:
        return [
            _lay_out_cell(header, row[index], row[detail_indices[index]] if index in detail_indices else None)
            for index, header in headers.items()
        ]

    return TableLayout(list(headers.values()), [[lay_out_row(row) for row in section] for section in table.sections])


def format_signed(number: object) -> str:
    """Return `number` as text, with a minus sign in place of a hyphen."""
    return str(number).replace("-", "−")


def format_with_unit(value: float, metric: StoredMetric) -> str:
    """Return `value` with the decimals and unit of `metric`."""
    return f"{format_signed(Number(value, metric.digits))} {metric.unit}".replace(" %", "%").strip()


def format_cell(cell: Cell, metric: StoredMetric) -> str:
    """Return a `cell` of `metric` for use in a sentence, with its unit and caption."""
    if not isinstance(cell, Number):
        return f"({cell or 'undefined'})"
    text = format_with_unit(cell.value, metric)
    return f"{text} (at {cell.caption})" if isinstance(cell, CaptionedNumber) else text


def _lay_out_cell(header: HeaderCell, cell: Cell, detail_cell: Cell) -> BodyCell:
    name, label = header.column.name, f"{header.column.label} {header.detail}".strip()
    detail = "" if detail_cell is None else str(detail_cell)
    if isinstance(cell, Number):
        text = f"{cell.value:,}" if isinstance(cell.value, int) else format_signed(cell)
        text += cell.mark
        if cell.interval:
            detail = format_signed(" to ".join(cell.interval))
        classes = f"{header.classes} best" if cell.best else header.classes
        caption = cell.caption if isinstance(cell, CaptionedNumber) else ""
        return BodyCell(name, label, text, detail, value=cell.value, classes=classes.strip(), caption=caption)
    is_absent = cell is None or "number" in header.classes
    classes = f"{header.classes} absent" if is_absent else header.classes
    return BodyCell(name, label, cell or "–", detail, classes=classes.strip())
