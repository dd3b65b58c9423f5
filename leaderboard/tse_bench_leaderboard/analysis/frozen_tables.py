"""The file format of frozen tables: expected values with their tolerances."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from tse_bench import Bench, InputError, Options
from tse_bench.errors import build_unknown_name_error, format_validation_error
from tse_bench.utils.text_files import read_toml


class FrozenValue(Options):
    value: float
    tolerance: float = Field(ge=0)
    caution: str = ""
    """Why the value is doubtful. `check` then skips it, unless it is given `--doubtful`."""


class FrozenRow(Options):
    system: str
    models: str | None = None
    recipe: str | None = None
    """The run's `recipe_id`. It matters only where a board has several recipes of one name."""
    slice: dict[str, str] = {}
    """The values are those of the trials with these tags."""
    caution: str = ""
    values: dict[str, FrozenValue] = Field(min_length=1)


class FrozenBoard(Options):
    """Without a fingerprint, a suite or panel is matched by its exact title; without `judges`, any will do."""

    suite: str
    suite_fingerprint: str | None = None
    trials: int
    judges: str | None = None
    judges_fingerprint: str | None = None
    caution: str = ""
    measured_with: dict[str, str] = {}
    definitions: dict[str, str] = {}
    rows: list[FrozenRow] = Field(min_length=1)


class FrozenTable(Options):
    format: Literal[1]
    note: str = ""
    boards: list[FrozenBoard] = Field(min_length=1)


def load_frozen_table(bench: Bench, table: str | Path) -> FrozenTable:
    """Read a frozen `table` from a file, or by the name under which a plugin of `bench` registers it."""
    registered = bench.registry.get_registrations("table")
    if table not in registered and not Path(table).is_file():
        raise build_unknown_name_error("frozen table or file", str(table), registered)
    path = Path(registered[str(table)].factory if table in registered else table)
    try:
        return FrozenTable.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path} is not a frozen table: {format_validation_error(error)}") from error
