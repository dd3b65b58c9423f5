"""Rendering tables as HTML for notebooks."""

from collections.abc import Iterable
from html import escape

from ..contracts.tables import Cell, Number, Table


def render_html(table: Table) -> str:
    """Return `table` with all text escaped. The CSS classes stop Jupyter from typesetting text between `$` signs."""
    alignments = ["right" if table.is_numeric(index) else "left" for index in range(len(table.columns))]

    def render_row(tag: str, cells: Iterable[str]) -> str:
        elements = (
            f'<{tag} style="text-align: {alignment}">{cell}</{tag}>'
            for alignment, cell in zip(alignments, cells, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>"

    head = render_row("th", [escape(column.heading) for column in table.columns])
    bodies = ("".join(render_row("td", map(_render_cell, cells)) for cells in section) for section in table.sections)
    return "".join(
        [
            f'<div class="tex2jax_ignore mathjax_ignore"><table><caption>{escape(table.title)}</caption>',
            f"<thead>{head}</thead>",
            *(f"<tbody>{body}</tbody>" for body in bodies),
            "</table>",
            *(f"<p><small>{escape(note)}</small></p>" for note in table.note_lines),
            "</div>",
        ]
    )


def _render_cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return escape(cell or "–")
    text = f"<b>{cell}</b>" if cell.best else str(cell)
    return f"{text} <small>({', '.join(cell.interval)})</small>" if cell.interval else text
