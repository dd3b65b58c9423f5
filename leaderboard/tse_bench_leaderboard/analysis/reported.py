"""Results that others have published, from `reported.csv`. They are shown by protocol, and never ranked or tested."""

import csv
from collections import defaultdict
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from tse_bench import Board, InputError, Options
from tse_bench.contracts.tables import Cell, Column, Number, Table
from tse_bench.errors import format_validation_error
from tse_bench.results.queries import Results

from .protocols import SUITE_PROTOCOLS, Protocol, find_protocol

REPORTED_PATH = Path(__file__).with_name("reported.csv")

# The metrics that depend on no judge, and so mean the same in every paper, with their plausible ranges.
_METRICS = [
    (Column("si-sdr", "SI-SDR", "dB", "higher"), -50, 50),
    (Column("si-sdri", "SI-SDRi", "dB", "higher"), -50, 50),
    (Column("pesq", "PESQ", direction="higher"), 1, 4.65),
    (Column("stoi", "STOI", direction="higher"), 0, 1),
    (Column("estoi", "ESTOI", direction="higher"), 0, 1),
]
METRIC_COLUMNS = [column for column, _, _ in _METRICS]


class ReportedResult(Options):
    """A row of `reported.csv`. CONTRIBUTING.md explains its columns."""

    system: str
    training: str = ""
    protocol: Protocol
    trials: int = Field(gt=0)
    values: dict[str, Decimal] = Field(min_length=1)
    """By metric name, with the decimals that the source gives."""
    first_hand: Literal["yes", "no"]
    checked: Literal["yes", "no"]
    source: str
    url: Annotated[str, Field(pattern=r"^https://\S+$")]
    note: str = ""

    @model_validator(mode="after")
    def _validate_result(self) -> Self:
        _check_protocol(self.protocol)
        for column, minimum, maximum in _METRICS:
            if not minimum <= (value := self.values.get(column.name, minimum)) <= maximum:
                raise ValueError(f"{column.name} must be from {minimum} to {maximum}, got {value}")
        return self

    @property
    def name(self) -> str:
        """The system with its training set. It is unique within a protocol, and a table spec refers to it."""
        return f"{self.system} ({self.training})" if self.training else self.system

    @property
    def is_first_hand(self) -> bool:
        """Whether the system's own authors measured it."""
        return self.first_hand == "yes"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, whose keys are a stable format."""
        return {
            "system": self.name,
            "reported": True,
            "protocol": asdict(self.protocol),
            "trials": self.trials,
            "first_hand": self.is_first_hand,
            "checked": self.checked == "yes",
            "source": self.source,
            "url": self.url,
            "note": self.note,
            "metrics": {name: {"mean": float(value)} for name, value in self.values.items()},
        }


@dataclass(frozen=True)
class ReportedTable:
    """The reported results that belong under one board."""

    protocol: Protocol
    rows: list[ReportedResult]
    board_trial_count: int

    @property
    def columns(self) -> list[Column]:
        """The columns of the metrics that any row has."""
        return [column for column in METRIC_COLUMNS if any(column.name in row.values for row in self.rows)]

    @property
    def notes(self) -> list[str]:
        notes = ["These values are quoted from their sources, not measured here, and are neither ranked nor tested."]
        if coverage := describe_coverage(max(row.trials for row in self.rows), self.board_trial_count):
            notes.append(coverage)
        if {"si-sdr", "si-sdri"} <= {column.name for column in self.columns}:
            notes.append("SI-SDRi is SI-SDR minus the mixture's, which averages 0 dB for two talkers without noise.")
        systems_by_note = defaultdict(list)
        for row in self.rows:
            if row.note:
                systems_by_note[row.note].append(row.system)
            if row.checked == "no":
                systems_by_note["Not checked against the source."].append(row.system)
        return notes + [f"{', '.join(dict.fromkeys(systems))}: {note}" for note, systems in systems_by_note.items()]

    def to_table(self) -> Table:
        columns = [Column("system", "Reported system"), *self.columns]
        columns += [Column("first_hand", "First-hand"), Column("source", "Source")]
        rows: list[list[Cell]] = [
            [
                row.name,
                *(_to_cell(row.values.get(column.name)) for column in self.columns),
                row.first_hand,
                row.source,
            ]
            for row in self.rows
        ]
        title = f"Reported by others: {self.protocol.title}"
        return Table(title, columns, [rows], [self.protocol.description, *self.notes])


def find_reported(results: Results, board: Board) -> ReportedTable | None:
    """Return the reported results with the protocol of `board`, by falling SI-SDR, or None if there are none."""
    protocol = find_protocol(results, board)
    rows = [row for row in load_reported_results() if row.protocol == protocol]
    if not protocol or not rows:
        return None
    rows.sort(key=lambda row: row.values.get("si-sdr", row.values.get("si-sdri", Decimal("-inf"))), reverse=True)
    return ReportedTable(protocol, rows, board_trial_count=max(row.trials for row in board.rows))


def describe_coverage(reported_trial_count: int, measured_trial_count: int) -> str | None:
    """Return a warning if fewer trials were measured than reported."""
    if measured_trial_count >= reported_trial_count:
        return None
    return (
        f"The reported values cover {reported_trial_count:,} trials, and the measured ones only "
        f"{measured_trial_count:,} of them, so the means are not directly comparable."
    )


@cache
def load_reported_results(path: Path = REPORTED_PATH) -> tuple[ReportedResult, ...]:
    """Read and validate the CSV file at `path`."""
    results: dict[tuple[str, Protocol], ReportedResult] = {}
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        for record in reader:
            location = f"{path}, line {reader.line_num}"
            if None in record or None in record.values():
                raise InputError(f"{location}: expected {len(reader.fieldnames or ())} cells, one for each column.")
            try:
                result = _parse_record(record)
            except ValidationError as error:
                raise InputError(f"{location}: {format_validation_error(error)}.") from error
            if results.setdefault((result.name, result.protocol), result) is not result:
                raise InputError(f"{location}: '{result.name}' already has a row with this protocol.")
    return tuple(results.values())


def _check_protocol(protocol: Protocol) -> None:
    """Raise a `ValueError` if no built-in suite has `protocol`, since no board would show its results."""
    suites = {(suite.corpus, suite.condition, suite.enrollments): suite for suite, _ in SUITE_PROTOCOLS.values()}
    if (key := (protocol.corpus, protocol.condition, protocol.enrollments)) not in suites:
        raise ValueError(f"corpus, condition and enrollments must be one of {sorted(suites)}, got {key}")
    if protocol.rate not in (8000, 16000):
        raise ValueError(f"rate must be 8000 or 16000, got {protocol.rate}")
    if bool(protocol.mode) != bool(suites[key].mode):
        raise ValueError(f"mode must be set for LibriMix and empty otherwise, got {protocol.mode!r}")
    if suites[key].targets == "first" and protocol.targets != "first":
        raise ValueError(f"targets must be 'first' for {protocol.enrollments}, got '{protocol.targets}'")


def _parse_record(record: dict[str, str]) -> ReportedResult:
    cells = {column: text for column, text in record.items() if text}
    protocol = {name: cells.pop(name, None) for name in Protocol.__dataclass_fields__}
    values = {column.name: cells.pop(column.name) for column in METRIC_COLUMNS if column.name in cells}
    return ReportedResult.model_validate(cells | {"protocol": protocol, "values": values})


def _to_cell(value: Decimal | None) -> Cell:
    return None if value is None else Number(float(value), max(0, -int(value.as_tuple().exponent)))
