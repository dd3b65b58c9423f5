"""The TOML specification of a table. docs/tables.md explains each key."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationError, model_validator

from tse_bench import InputError, Options
from tse_bench.errors import format_validation_error
from tse_bench.utils.text_files import read_text, read_toml

from ..formats.latex_text import WithLatex


def _parse_text(value: object) -> str:
    match value:
        case str():
            return value
        case {"latex": str(latex), **rest} if not rest:
            return WithLatex(latex, latex)
        case {"latex": str(latex), "text": str(text), **rest} if not rest:
            return WithLatex(text, latex)
    raise ValueError(f"expected a string, or LaTeX as {{ latex = '...', text = '...' }}, got {value!r}")


def _parse_reported(value: object) -> str | dict[str, Any]:
    if not isinstance(value, str | dict):
        raise ValueError(f"expected the name of a reported result, or values by metric or by block, got {value!r}")
    return value


Text = Annotated[str, PlainValidator(_parse_text)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Tags = dict[str, Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, Decimal) else value)]]
Digits = Annotated[int, Field(ge=0, le=10)]


class ColumnFilter(Options):
    """The metrics and trials of a block of columns. The top-level keys are the defaults of every block."""

    metrics: Names = []
    suite: str | None = None
    split: str | None = None
    judges: str | None = None
    where: Tags = {}
    by: str | None = None


class BlockSpec(ColumnFilter):
    """A block of columns."""

    label: Text = ""
    runs: dict[str, str] = {}  # for a name in a row's `systems`: the run id or other system to take in this block

    def get_system_names(self, row: RowSpec) -> list[str]:
        """Return the names or run ids from which this block fills `row`."""
        return [self.runs.get(name, name) for name in row.systems]


class RowSpec(Options):
    """One system, several seeds of one, or values that are quoted from a paper."""

    label: Text = ""
    group: Text = ""
    systems: Names = []
    reported: Annotated[str | dict[str, Any], PlainValidator(_parse_reported)] = {}
    source: Text = ""

    @model_validator(mode="after")
    def _validate_row(self) -> Self:
        if bool(self.systems) == bool(self.reported):
            raise ValueError("give either `systems` or `reported`")
        if self.source and not self.reported:
            raise ValueError("`source` says where `reported` values come from, and this row has none")
        if not self.label and len(self.systems) != 1 and not (self.reported and isinstance(self.reported, str)):
            raise ValueError("`label` is required unless `systems` or `reported` is exactly one name")
        _check_unique("`systems`", self.systems)
        return self

    @property
    def name(self) -> str:
        return self.label or (self.systems[0] if self.systems else str(self.reported))


class Spec(ColumnFilter):
    """A whole table."""

    rows: list[RowSpec] = Field(min_length=1)
    columns: list[BlockSpec] = []
    baseline: str | None = None
    sort: str | None = None
    caption: Text = ""
    label: str = ""
    width: Literal["column", "page"] | None = None
    headings: dict[str, Text] = {}
    digits: Annotated[
        dict[str, Digits], BeforeValidator(lambda value: value if isinstance(value, dict) else {"*": value})
    ] = {}
    show: list[Literal["rank", "trials", "intervals", "hashes"]] = []
    gaps: bool = False
    notes: bool = True

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if not re.fullmatch("[A-Za-z0-9:._/-]*", self.label):
            raise ValueError(
                f"`label` must be a key for LaTeX's \\ref, such as 'tab:main', got '{self.label}'. "
                "The table's title is its `caption`"
            )
        if not any(row.systems for row in self.rows):
            raise ValueError("at least one row needs `systems`")
        for block in self.blocks:
            if not block.metrics:
                raise ValueError("'metrics' is required, at the top of the file or in each [[columns]]")
            _check_unique("`metrics`", block.metrics)
            if unknown_names := block.runs.keys() - {name for row in self.rows for name in row.systems}:
                raise ValueError(f"`runs` has '{min(unknown_names)}', which is not among any row's `systems`")
        metrics = {name for block in self.blocks for name in block.metrics}
        names_by_key = {"digits": self.digits.keys() - {"*"}, "headings": self.headings.keys() - {"system"}}
        for key, names in names_by_key.items():
            if unknown_names := names - metrics:
                raise ValueError(f"`{key}` has '{min(unknown_names)}', which is not one of the table's metrics")
        if self.sort and self.sort not in self.blocks[0].metrics:
            raise ValueError(f"`sort` is '{self.sort}', which is not one of the first block's metrics")
        if self.baseline and len(self._find_baseline_rows()) != 1:
            choices = ", ".join(f"'{row.name}'" for row in self.rows if row.systems)
            raise ValueError(f"`baseline` must name exactly one row that has `systems`: {choices}")
        return self

    @property
    def blocks(self) -> list[BlockSpec]:
        """The blocks of columns, each completed with the keys at the top of the file."""
        defaults = {key: getattr(self, key) for key in ColumnFilter.model_fields}
        return [
            block.model_copy(
                update={key: getattr(block, key) or value for key, value in defaults.items()}
                | {"where": self.where | block.where}
            )
            for block in self.columns or [BlockSpec()]
        ]

    @property
    def baseline_row(self) -> int | None:
        """The index of the row that the others are tested against."""
        return self._find_baseline_rows()[0] if self.baseline else None

    def _find_baseline_rows(self) -> list[int]:
        measured_rows = {index: row for index, row in enumerate(self.rows) if row.systems}
        labelled_indices = [index for index, row in measured_rows.items() if row.name == self.baseline]
        return labelled_indices or [index for index, row in measured_rows.items() if self.baseline in row.systems]


def load_spec(path: Path) -> Spec:
    """Read and check the description of a table in the file `path`."""
    try:
        read_toml(path)  # validates the syntax; parsing again with Decimal keeps a reported 3.10 from becoming 3.1
    except InputError as error:
        if "'\\'" in str(error):
            raise InputError(f"{error}. Write LaTeX in single quotes, as {{ latex = '\\emph{{this}}' }}.") from error
        raise
    try:
        return Spec.model_validate(tomllib.loads(read_text(path), parse_float=Decimal))
    except ValidationError as error:
        hint = "".join(dict.fromkeys(_build_hint(details["type"], details["loc"]) for details in error.errors()))
        raise InputError(
            f"{path} does not describe a table: {_reword_locations(format_validation_error(error))}.{hint}"
        ) from error


def _build_hint(error_type: str, location: tuple[int | str, ...]) -> str:
    """Return a sentence on the likely cause of a pydantic error at `location`, or an empty string."""
    if error_type == "list_type" and location in (("rows",), ("columns",)):
        return f" Head each with double brackets: [[{location[0]}]]."
    if error_type != "extra_forbidden":
        return ""
    if location[-1] in Spec.model_fields:
        return " Settings of the whole table must come before the first [[rows]] or [[columns]]."
    models: dict[tuple[int | str, ...], type[Options]] = {(): Spec, ("rows",): RowSpec, ("columns",): BlockSpec}
    close_keys = get_close_matches(str(location[-1]), models[location[:-2]].model_fields, 1)
    return f" Did you mean '{close_keys[0]}'?" if close_keys else ""


def _reword_locations(message: str) -> str:
    """Replace pydantic's `'rows.1.label'` in `message` with `in [[rows]] number 2, 'label'`."""

    def reword_location(match: re.Match[str]) -> str:
        opening_quote = " '" if match[0].endswith(".") else ""
        return f"in [[{match[1]}]] number {int(match[2]) + 1},{opening_quote}"

    return re.sub(r"'(rows|columns)\.(\d+)(?:\.|':)", reword_location, message)


def _check_unique(key: str, names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{key} has '{duplicates[0]}' twice")
