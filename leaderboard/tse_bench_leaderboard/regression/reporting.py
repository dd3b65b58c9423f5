"""The outcome of a check, as a table and as JUnit XML."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tse_bench import Report
from tse_bench.contracts.notes import Note, serialize_notes
from tse_bench.contracts.tables import Cell, Number, Table, build_columns
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results.queries import Results
from tse_bench.utils.files import check_replaceable

from ..analysis.candidate_pools import WRONG_SPEAKER_METRIC
from .checking import CheckOutcome, CheckResult

_MAX_LISTED_METRICS = 3


def build_check_report(results: Results, outcome: CheckOutcome) -> Report:
    """Return the `outcome` of a check of `results`.

    It lists the values that drifted or improved, or else those that passed. Notes list the others, grouped by reason.
    """
    cells = outcome.cells
    changed_cells = [cell for cell in cells if cell.status in ("drifted", "improved")]
    listed_cells = changed_cells or [cell for cell in cells if cell.status == "passed"]
    rows: list[list[Cell]] = [
        [
            cell.suite,
            cell.system,
            cell.name,
            *(Number(value, 3) for value in (cell.expected, measured, measured - cell.expected, cell.tolerance)),
            cell.status,
        ]
        for cell in listed_cells
        if (measured := cell.measured) is not None
    ]
    metrics_by_reason: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for cell in cells:
        if cell.reason:
            metrics_by_system = metrics_by_reason.setdefault((cell.status, cell.suite, cell.reason), {})
            metrics_by_system.setdefault(cell.system, []).append(cell.name)
    notes: list[Note | str] = [
        f"{status.capitalize()} on {suite}: {reason.rstrip('.')}. {_format_metrics(metrics_by_system)}."
        for (status, suite, reason), metrics_by_system in metrics_by_reason.items()
    ]
    columns = build_columns("Suite", "System", "Metric", "Frozen", "Measured", "Drift", "Tolerance", "Status")
    notes += filter(None, [outcome.table.note])
    measured_cells = [cell for cell in cells if cell.measured is not None]
    listed_notes = _collect_cell_notes(results, listed_cells)
    all_notes = listed_notes if listed_cells == measured_cells else _collect_cell_notes(results, measured_cells)
    data = {"passed": outcome.passed, "cells": [vars(cell) for cell in cells]}
    data["notes"] = serialize_notes([*all_notes, *notes])
    return Report([Table(outcome.summary, columns, [rows], [*listed_notes, *notes])], data, outcome.passed)


def _collect_cell_notes(results: Results, cells: Sequence[CheckResult]) -> list[Note]:
    """Return the notes on the measured values in `cells`."""
    if not cells:
        return []
    cells_by_run, notes = defaultdict(list), []
    for cell in cells:
        cells_by_run[cell.run].append(cell)
    with results.open_connection():
        for run in results.select_board_runs(metrics=sorted({cell.metric for cell in cells}), include_subsets=False):
            if run_cells := cells_by_run[run.run]:
                trials = results.read_trials(run.suite, [run])
                mask = np.logical_or.reduce([trials.build_mask(cell.slice) for cell in run_cells])
                # A measured value that is not a metric of the run is a rate of Table 2.
                metrics = [cell.metric if cell.metric in run.metrics else WRONG_SPEAKER_METRIC for cell in run_cells]
                notes += collect_notes(results, [run], trials, mask, metrics)
    return notes


def _format_metrics(metrics_by_system: Mapping[str, Sequence[str]]) -> str:
    descriptions = []
    for system, metrics in metrics_by_system.items():
        summary = ", ".join(metrics) if len(metrics) <= _MAX_LISTED_METRICS else f"{len(metrics)} values"
        descriptions.append(f"{system} ({summary})")
    return ", ".join(descriptions)


def _is_junit_report(path: Path) -> bool:
    return ElementTree.parse(path).getroot().tag in ("testsuites", "testsuite")


def write_junit(path: Path, name: str, cells: Sequence[CheckResult]) -> None:
    """Write the `cells` to `path` as JUnit XML, in a test suite called `name`."""
    check_replaceable(path, "a JUnit report", _is_junit_report)

    def add_element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        escaped_attributes = {key: re.sub(r"[\x00-\x1f]", " ", str(value)) for key, value in attributes.items()}
        return ElementTree.SubElement(parent, tag, escaped_attributes)

    root = ElementTree.Element("testsuites")
    failure_count, skipped_count = sum(cell.failed for cell in cells), sum(cell.status == "skipped" for cell in cells)
    suite = add_element(
        root, "testsuite", name=name, tests=len(cells), failures=failure_count, errors=0, skipped=skipped_count
    )
    for cell in cells:
        test_case = add_element(suite, "testcase", classname=f"{cell.suite}.{cell.system}", name=cell.name)
        if cell.status == "improved":
            add_element(test_case, "system-out").text = cell.message
        elif cell.status != "passed":
            add_element(test_case, "failure" if cell.failed else "skipped", type=cell.status, message=cell.message)
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
