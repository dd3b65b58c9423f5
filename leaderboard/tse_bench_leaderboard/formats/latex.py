"""LaTeX tables, for the packages booktabs and graphicx."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tse_bench import Report
from tse_bench.contracts.notes import Note
from tse_bench.contracts.tables import Cell, Column, Number, Table

from .column_selection import fold_constant_columns, format_detail_lines, select_columns, select_main_columns
from .latex_text import escape_latex, join_latex
from .wrapping import get_decimal_padding

_MARKS = {"*": "^{*}", "‡": r"^{\ddagger}"}
# For estimating whether a table fits a column, in points. A column of IEEE or Interspeech papers has 228 to 252.
_COLUMN_WIDTH = 260  # a table that is a little wider than its column is scaled down
_PAGE_WIDTH = 400  # allows for the wider padding of a table across the page, and for headings in capitals
_CHARACTER_WIDTH, _SMALL_CHARACTER_WIDTH, _PADDING = 4.2, 3.6, 3


def render_latex(report: Report) -> str:
    """Return each table of `report` as a LaTeX float, with its title as the caption and its notes underneath."""
    return "\n\n".join("\n".join(_render_float(table)) for table in report.tables)


def _render_float(table: Table) -> Iterator[str]:
    has_details = any(column.beneath for column in table.columns)
    detailed_table = _reduce_columns(table) if has_details and table.rows else table
    table = _drop_detail_columns(detailed_table, range(len(detailed_table.columns)))
    is_wide = table.width == "page" or (table.width is None and (has_details or _estimate_width(table) > _COLUMN_WIDTH))
    is_stretched = has_details and _estimate_width(table) <= _PAGE_WIDTH
    environment = "table*" if is_wide else "table"
    alignment = " ".join(_format_column_spec(table, index) for index in range(len(table.columns)))
    yield r"% Needs \usepackage{booktabs,graphicx}"
    yield rf"\begin{{{environment}}}[t]"
    yield r"\centering"
    yield rf"\caption{{{escape_latex(table.title)}}}"
    if table.label:
        yield rf"\label{{{table.label}}}"
    yield rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{_PADDING * (2 if is_wide else 1)}pt}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    if is_stretched:
        yield rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}\hspace{{\tabcolsep}}}}{alignment}}}"
    else:
        yield rf"\begin{{tabular}}{{{alignment}}}"
    yield r"\toprule"
    yield from _render_header(table.columns)
    yield from _render_body(table, detailed_table)
    yield r"\bottomrule"
    yield r"\end{tabular*}}" if is_stretched else r"\end{tabular}}"
    if table.notes:
        yield r"\par\smallskip\parbox{\linewidth}{\scriptsize"
        yield from map(escape_latex, table.note_lines)
        yield "}"
    yield rf"\end{{{environment}}}"


def _reduce_columns(table: Table) -> Table:
    """Return `table` with only its main columns, so that a table with detail lines needs no scaling."""
    table, subtitle = fold_constant_columns(table)
    visible_indices, notes = select_main_columns(
        table, lambda indices: _estimate_width(_drop_detail_columns(table, indices)) <= _PAGE_WIDTH
    )
    notes = [note for note in notes if not (isinstance(note, Note) and note.kind == "hint")]  # for the command line
    if subtitle:
        notes.insert(0, f"{subtitle}.")
    return replace(select_columns(table, sorted(visible_indices)), notes=notes)


def _drop_detail_columns(table: Table, indices: Sequence[int]) -> Table:
    return select_columns(table, [index for index in indices if not table.columns[index].beneath])


def _format_column_spec(table: Table, index: int) -> str:
    """Return the alignment of the column at `index`, with space on its right for the widest deviation or mark."""
    numbers = [cell for row in table.rows if isinstance(cell := row[index], Number)]
    widest_suffix = max(map(_format_deviation, numbers), key=len, default="")
    if not widest_suffix and any(number.mark for number in numbers):
        widest_suffix = _MARKS["*"]
    if widest_suffix:
        return rf"r@{{{_format_phantom(widest_suffix)}\hspace{{2\tabcolsep}}}}"
    return "r" if table.is_numeric(index) else "l"


def _render_header(columns: Sequence[Column]) -> Iterator[str]:
    """Yield the block headings, the labels, and the units. A separate line for units keeps the columns narrow."""
    if any(column.block for column in columns):
        cells, rules, first_column = [], [], 1
        for block, members in itertools.groupby(columns, lambda column: column.block):
            column_count = len(list(members))
            if block:
                cells.append(rf"\multicolumn{{{column_count}}}{{c}}{{{escape_latex(block)}}}")
                rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + column_count - 1}}}")
            else:
                cells += [""] * column_count
            first_column += column_count
        yield _format_row(cells)
        yield " ".join(rules)
    for line in filter(any, zip(*map(_split_heading, columns), strict=True)):
        yield _format_row(
            [
                rf"\multicolumn{{1}}{{c}}{{{escape_latex(text)}}}"
                if text and (column.direction or column.unit)
                else escape_latex(text)
                for column, text in zip(columns, line, strict=True)
            ]
        )


def _render_body(table: Table, detailed_table: Table) -> Iterator[str]:
    """Yield the rows of `table`, each followed by its detail lines from `detailed_table`.

    Intervals go on a line of their own, which ends in a comment so that it is easy to find and delete.
    """

    def render_details(details: Sequence[str]) -> Iterator[str]:
        """`rlap` gives each box zero width; otherwise it would stretch the last column."""
        box = r"\rlap{\quad\parbox[t]{0.95\linewidth}{\scriptsize\raggedright"
        return (rf"{box} {escape_latex(text)}\strut}}}} \\" for text in details)

    lines = zip(*map(_format_cells, zip(*table.rows, strict=True)), strict=True)
    for (title, section), detailed_section in zip(table.titled_sections, detailed_table.sections, strict=True):
        yield r"\midrule"
        if title:
            yield _format_row([rf"\multicolumn{{{len(table.columns)}}}{{l}}{{\textit{{{escape_latex(title)}}}}}"])
        shared_details, details = format_detail_lines(detailed_table, detailed_section)
        yield from render_details(shared_details)
        for row, row_details in zip(section, details, strict=True):
            yield _format_row(next(lines))
            if any(intervals := [_format_interval(cell) for cell in row]):
                yield f"{_format_row(intervals)} % 95% intervals"
            yield from render_details(row_details)


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _split_heading(column: Column) -> tuple[str, str]:
    """Return the two header lines of `column`. The direction arrow follows the unit, or else the label."""
    suffix = column.heading.removeprefix(column.label).strip()
    return (column.label, suffix) if column.unit or not suffix else (join_latex(column.label, " ", suffix), "")


def _format_cells(cells: Sequence[Cell]) -> list[str]:
    """Return a column's `cells`. Marks and deviations overlap the space that `_format_column_spec` reserves."""
    max_digits = max((cell.digits for cell in cells if isinstance(cell, Number)), default=0)
    return [_format_cell(cell, max_digits) for cell in cells]


def _format_cell(cell: Cell, max_digits: int) -> str:
    if not isinstance(cell, Number):
        return "--" if cell is None else escape_latex(cell)
    text = rf"$\mathbf{{{cell}}}$" if cell.best else f"${cell}$"
    mark = cell.mark and _MARKS.get(cell.mark, rf"^{{\mbox{{{escape_latex(cell.mark)}}}}}")
    if suffix := mark + _format_deviation(cell):
        text += rf"\rlap{{${suffix}$}}"
    return text + _format_phantom(get_decimal_padding(cell, max_digits))


def _format_deviation(number: Number) -> str:
    return "" if number.deviation is None else rf"_{{\pm{number.format_value(number.deviation)}}}"


def _format_phantom(formula: str) -> str:
    return formula and rf"\hphantom{{${formula}$}}"


def _format_interval(cell: Cell) -> str:
    return rf"{{\scriptsize $[{', '.join(cell.interval)}]$}}" if isinstance(cell, Number) and cell.interval else ""


def _estimate_width(table: Table) -> float:
    def estimate_cell_width(cell: Cell) -> float:
        if not isinstance(cell, Number):
            return _CHARACTER_WIDTH * len(cell or "")
        suffix_length = len(cell.mark) if cell.deviation is None else 1 + len(cell.format_value(cell.deviation))
        interval_length = len(", ".join(cell.interval)) + 2 if cell.interval else 0
        return max(
            _CHARACTER_WIDTH * len(str(cell)) + _SMALL_CHARACTER_WIDTH * suffix_length,
            _SMALL_CHARACTER_WIDTH * interval_length,
        )

    return sum(
        2 * _PADDING + max(map(estimate_cell_width, (*_split_heading(column), *(row[index] for row in table.rows))))
        for index, column in enumerate(table.columns)
    )
