"""Tables as plain data, which every `--format` can print."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .notes import Note, format_notes
from .scoring import Direction


@dataclass(frozen=True)
class Number:
    """A number in a table. `str` gives it rounded, while CSV keeps its full precision."""

    value: float
    digits: int = 0
    """How many decimals to show."""
    low: float | None = None
    high: float | None = None
    """With `low`, the ends of its 95% interval."""
    best: bool = False
    """It is the best in its column, and is shown in bold."""
    deviation: float | None = None
    """A standard deviation, to show after ±."""
    mark: str = ""
    """A symbol such as `*`, which a note under the table explains."""

    def __str__(self) -> str:
        return self.format_value(self.value)

    @property
    def interval(self) -> tuple[str, str] | None:
        """The ends of the interval, rounded, if it has one."""
        if self.low is None or self.high is None:
            return None
        return self.format_value(self.low), self.format_value(self.high)

    def format_value(self, value: float) -> str:
        """Return `value` with this number's decimals, and never as minus zero."""
        return f"{value:z.{self.digits}f}"


Cell = str | Number | None


@dataclass(frozen=True)
class Column:
    """A column of a table. `name` is for programs, as in CSV, and `label` is for people.

    A column that shows a tag is named `tag:NAME`, so that it cannot be mistaken for another column.
    """

    name: str
    label: str
    unit: str = ""
    direction: Direction | None = None
    optional: bool = False
    """The terminal may omit it: a metric that does not fit, or a value that all rows share, which it prints once.

    A metric that the user asked for is never optional.
    """
    block: str = ""
    """A heading above this column and its neighbours of the same block."""
    beneath: bool = False
    """The terminal and LaTeX print its cell on a line under the row. This suits long text, such as a transcript."""
    priority: int | None = 0
    """For an `optional` column of a metric: the metric's `column_priority`."""

    @property
    def heading(self) -> str:
        """The label, the unit and an arrow for the better direction: `WER (%) ↓`."""
        arrow = {"higher": "↑", "lower": "↓", None: ""}[self.direction]
        return " ".join(filter(None, [self.label, self.unit and f"({self.unit})", arrow]))


@dataclass(frozen=True)
class Table:
    """A table with a title above and notes below. Its rows come in sections, with a line between them."""

    title: str
    columns: Sequence[Column]
    sections: Sequence[Sequence[Sequence[Cell]]]
    notes: Sequence[Note | str] = ()
    """A plain string suits a legend, which concerns no particular system or metric."""
    section_titles: Sequence[str] = ()
    """A heading for each section, if any has one."""
    label: str = ""
    """The key by which a LaTeX document refers to the table."""
    width: Literal["column", "page"] | None = None
    """How much of a two-column page it takes in LaTeX. With None, one column if it fits there."""

    @property
    def rows(self) -> list[Sequence[Cell]]:
        return [row for section in self.sections for row in section]

    @property
    def note_lines(self) -> list[str]:
        """The notes as sentences."""
        return format_notes(self.notes)

    @property
    def titled_sections(self) -> list[tuple[str, Sequence[Sequence[Cell]]]]:
        """Each section's heading, which may be empty, and its rows."""
        return list(zip(self.section_titles or [""] * len(self.sections), self.sections, strict=True))

    def is_numeric(self, column: int) -> bool:
        """Whether the column with the index `column` holds numbers, and so is aligned to the right."""
        is_metric = bool(self.columns[column].direction or self.columns[column].unit)
        return is_metric or any(isinstance(row[column], Number) for row in self.rows)


@dataclass(frozen=True)
class Report:
    """A command's result: `tables`, and `data` for `--format json`. Unless it is `ok`, the command exits with 1."""

    tables: Sequence[Table]
    data: dict[str, Any]
    ok: bool = True


def build_columns(*labels: str) -> list[Column]:
    """Return a plain column for each of `labels`, with a name made from the label."""
    return [Column(label.lower().replace(" ", "_"), label) for label in labels]
