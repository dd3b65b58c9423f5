"""Merging new values into a frozen table's TOML document. All other values, tolerances and comments are preserved."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import tomlkit

from tse_bench import InputError
from tse_bench.errors import format_list

from ..analysis.frozen_tables import FrozenBoard, FrozenRow

type TomlTable = Any  # tomlkit has several table classes, with no common annotated interface


def merge_boards(document: TomlTable, boards: Sequence[FrozenBoard], overridden_tolerances: Collection[str]) -> None:
    """Update or append each value of `boards` in `document`.

    An existing value keeps its tolerance unless its metric is in `overridden_tolerances`.
    """
    board_tables = document.setdefault("boards", tomlkit.aot())
    matches = _match_tables(board_tables, boards, _has_same_fingerprints, _has_same_names)
    for board, board_table in zip(boards, matches, strict=True):
        header = board.model_dump(exclude_defaults=True, exclude={"rows"})
        if board_table is None:
            board_tables.append(header | {"rows": [_serialize_row(row) for row in board.rows]})
            continue
        row_tables = _match_tables(board_table["rows"], board.rows, _has_same_recipe, _has_same_row_key)
        _check_comparable(board_table, board, row_tables)
        for key, value in header.items():
            if key == "definitions" and key in board_table:
                board_table[key].update(value)
            elif board_table.get(key) != value:
                board_table[key] = value
        for row, row_table in zip(board.rows, row_tables, strict=True):
            if row_table is None:
                board_table["rows"].append(_serialize_row(row))
            else:
                _update_row(row_table, row, overridden_tolerances)


def _match_tables[Model](
    tables: Sequence[TomlTable], models: Sequence[Model], *predicates: Callable[[TomlTable, Model], bool]
) -> list[TomlTable | None]:
    """Return a distinct table, or None, for each of `models`. Earlier `predicates` take precedence."""
    table_indices: dict[int, int] = {}
    for predicate in predicates:
        for model_index, model in enumerate(models):
            for table_index, table in enumerate(tables):
                is_unmatched = model_index not in table_indices and table_index not in table_indices.values()
                if is_unmatched and predicate(table, model):
                    table_indices[model_index] = table_index
    return [tables[table_indices[index]] if index in table_indices else None for index in range(len(models))]


def _has_same_fingerprints(table: TomlTable, board: FrozenBoard) -> bool:
    fingerprints = table.get("suite_fingerprint"), table.get("judges_fingerprint")
    return fingerprints == (board.suite_fingerprint, board.judges_fingerprint)


def _has_same_names(table: TomlTable, board: FrozenBoard) -> bool:
    return table["suite"] == board.suite and table.get("judges") in (None, board.judges)


def _has_same_row_key(table: TomlTable, row: FrozenRow) -> bool:
    has_same_models = table.get("models") in (None, row.models)
    return table["system"] == row.system and has_same_models and table.get("slice", {}) == row.slice


def _has_same_recipe(table: TomlTable, row: FrozenRow) -> bool:
    return _has_same_row_key(table, row) and table.get("recipe") == row.recipe


def _check_comparable(board_table: TomlTable, board: FrozenBoard, row_tables: Sequence[TomlTable | None]) -> None:
    """Raise `InputError` if updating the header would attribute a retained value to another suite, panel or metric."""
    changed_keys = [
        key
        for key in ("suite_fingerprint", "judges_fingerprint")
        if board_table.get(key) not in (None, getattr(board, key))
    ]
    updated_metrics = {id(table): row.values for table, row in zip(row_tables, board.rows, strict=True)}
    conflicts = []
    for row_table in board_table["rows"]:
        for metric in row_table["values"]:
            if metric in updated_metrics.get(id(row_table), ()):
                continue
            definition = board_table.get("definitions", {}).get(metric)
            if changed_keys:
                conflicts.append(f"{row_table['system']}, {metric}: {' and '.join(changed_keys)} changed")
            elif definition and definition != board.definitions.get(metric, definition):
                conflicts.append(f"{row_table['system']}, {metric}: the metric's definition changed")
    if conflicts:
        heading = (
            f"These frozen values for the suite '{board.suite}' are not comparable with the new ones. "
            "Run and freeze them in the same command, or delete them from the file:"
        )
        raise InputError(format_list(heading, list(dict.fromkeys(conflicts))))


def _update_row(row_table: TomlTable, row: FrozenRow, overridden_tolerances: Collection[str]) -> None:
    if row_table.get("recipe") != row.recipe:
        row_table["recipe"] = row.recipe
    value_tables = row_table["values"]
    for metric, value_table in _serialize_row(row)["values"].items():
        if metric not in value_tables:
            value_tables[metric] = value_table
            continue
        value_tables[metric]["value"] = value_table["value"]
        if metric in overridden_tolerances:
            value_tables[metric]["tolerance"] = value_table["tolerance"]


def _serialize_row(row: FrozenRow) -> dict[str, Any]:
    """Return `row` with an inline table, and so one line, for each value."""
    fields = row.model_dump(exclude_defaults=True)
    for metric, value in fields["values"].items():
        fields["values"][metric] = tomlkit.inline_table()
        fields["values"][metric].update(value)
    return fields
