"""The diagnosis as tables, for the terminal and the page, and as data for `--format json`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from tse_bench import Report
from tse_bench.contracts.notes import Note, serialize_notes
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns

from .axes import AXES, STRETCH_METRIC
from .comparison import Comparison, compare_diagnoses
from .findings import Diagnosis, Finding
from .points import Point

METRIC_COLUMNS = {
    "wrong-speaker": Column("wrong-speaker", "Wrong speaker", "%", "lower"),
    "si-sdr": Column("si-sdr", "SI-SDR", "dB", "higher"),
    "a-sw": Column("a-sw", "Wrong voice", "%", "lower"),
    "c-sw": Column("c-sw", "Wrong words", "%", "lower"),
    STRETCH_METRIC: Column(STRETCH_METRIC, "Wrong stretches", "%", "lower"),
}
# Levels count different errors, so a text column beside this one names each.
ERROR_COLUMN = Column("rate", "Rate", "%", "lower")


def build_diagnosis_report(diagnoses: Sequence[Diagnosis], notes: Sequence[str] = ()) -> Report:
    """The findings and levels of each of `diagnoses`, then `notes`, then the comparisons."""
    tables = []
    for diagnosis in diagnoses:
        title = f"{diagnosis.run.label} · {diagnosis.run.suite_title} · suite {diagnosis.run.suite[:8]}"
        tables += [_build_findings_table(diagnosis, title)]
        tables += [build_axis_table(diagnosis, notes if diagnosis is diagnoses[-1] else ())]
    comparisons = compare_diagnoses(diagnoses)
    tables += map(build_comparison_table, comparisons)
    all_notes: list[Note | str] = [*(note for diagnosis in diagnoses for note in diagnosis.notes), *notes]
    data = {
        "systems": [_serialize_diagnosis(diagnosis) for diagnosis in diagnoses],
        "comparisons": [_serialize_comparison(comparison) for comparison in comparisons],
        "notes": serialize_notes(all_notes),
    }
    return Report(tables, data, ok=all(diagnosis.run.complete for diagnosis in diagnoses))


def _build_findings_table(diagnosis: Diagnosis, title: str) -> Table:
    def build_rows(findings: Sequence[Finding]) -> list[list[Cell]]:
        return [[finding.weakness, finding.evidence] for finding in findings]

    costliest = build_rows(diagnosis.costliest) or [[diagnosis.no_findings_message, None]]
    remarks: list[list[Cell]] = [[str(remark), None] for remark in (*diagnosis.remarks, diagnosis.look_ahead) if remark]
    return Table(
        title,
        [Column("finding", "What costs it most"), Column("evidence", "Evidence", beneath=True)],
        [section for section in (costliest, build_rows(diagnosis.further), remarks) if section],
    )


def build_axis_table(diagnosis: Diagnosis, notes: Sequence[str] = ()) -> Table:
    """A line for each tested level of `diagnosis`. `notes` follow the table's own."""
    metric_names = diagnosis.metric_names
    empty_cells = [None] * (len(metric_names) + 2)

    def build_cells(point: Point) -> list[Cell]:
        error_metric, *other_metrics = _get_point_metrics(point, metric_names)
        means = [
            point.estimates[name].mean if name in point.estimates else None for name in (error_metric, *other_metrics)
        ]
        error_cell, *other_cells = (None if mean is None else Number(mean, 1) for mean in means)
        return [_get_error_name(point, error_metric), error_cell, *other_cells, _format_cost(point)]

    rows: list[list[Cell]] = []
    for axis in AXES:
        points = [point for point in diagnosis.get_axis_points(axis) if point.changes]
        rows += [[axis.title, _format_level(diagnosis, point), *build_cells(point)] for point in points]
        if not points:
            rows.append([axis.title, "not measured", *empty_cells])
    rows.append(["Look-ahead", diagnosis.look_ahead.label if diagnosis.look_ahead else "not measured", *empty_cells])
    return Table(
        f"{diagnosis.run.label}: each condition",
        [
            *build_columns("Axis", "Level", "Error"),
            ERROR_COLUMN,
            *(METRIC_COLUMNS[metric] for metric in metric_names[1:]),
            *build_columns("Supported cost"),
        ],
        [[["Unchanged", None, *build_cells(diagnosis.unchanged)]], rows],
        [*diagnosis.notes, *diagnosis.gaps, *notes],
    )


def build_comparison_table(comparison: Comparison) -> Table:
    """A line for each condition, with the means of both systems. The significantly better one is marked."""
    labels, metric_names = (comparison.first.run.label, comparison.second.run.label), comparison.first.metric_names
    rows: list[list[Cell]] = []
    for point, changes in comparison.levels:
        point_metrics = _get_point_metrics(point, metric_names)
        row: list[Cell] = [point.axis.title, point.level.label] if point.axis else ["Unchanged", None]
        row.append(_get_error_name(point, point_metrics[0]))
        for change in map(changes.get, point_metrics):
            if change is None:
                row += [None, None]
                continue
            for label, mean in zip(labels, (change.before, change.after), strict=True):
                is_better = comparison.get_winner(change) == label
                row.append(Number(mean, 1, best=is_better, mark="*" if is_better else ""))
        rows.append(row)
    columns = build_columns("Axis", "Level", "Error")
    for column in ERROR_COLUMN, *(METRIC_COLUMNS[metric] for metric in metric_names[1:]):
        columns += [
            replace(column, name=f"{column.name}-{letter.lower()}", label=f"{column.label} {letter}") for letter in "AB"
        ]
    notes = [comparison.summary]
    if rows:
        notes.append("* Better by a paired test, with p < 0.05 after Holm's correction over this table.")
    return Table(f"A: {labels[0]}, against B: {labels[1]}", columns, [rows] if rows else [], notes)


def _format_level(diagnosis: Diagnosis, point: Point) -> str:
    if point.level.label != "worst":
        return point.level.label
    [flips] = [other for other in diagnosis.points if other.level.label == "flips"]
    return f"worst (flips in {flips.estimates[diagnosis.metric_names[0]].mean:.0f}%)"


def _get_point_metrics(point: Point, metric_names: Sequence[str]) -> list[str]:
    """Return `metric_names`, with the share of wrong stretches as the error rate if `point` has that."""
    return [STRETCH_METRIC if STRETCH_METRIC in point.estimates else metric_names[0], *metric_names[1:]]


def _get_error_name(point: Point, metric: str) -> str:
    return point.level.error_name or METRIC_COLUMNS[metric].label.lower()


def _format_cost(point: Point) -> str | None:
    costs = [
        f"{change.cost:.1f} {'dB' if change.metric == 'si-sdr' else 'points'}" for change in point.supported_changes
    ]
    return ", ".join(costs) or None


def _serialize_level(point: Point) -> dict[str, str]:
    return {"axis": point.axis.name if point.axis else "unchanged", "level": point.level.label}


def _serialize_comparison(comparison: Comparison) -> dict[str, Any]:
    levels = [
        _serialize_level(point)
        | {
            "changes": {
                name: asdict(change) | {"better": comparison.get_winner(change)} for name, change in changes.items()
            }
        }
        for point, changes in comparison.levels
    ]
    return {"before": comparison.first.run.label, "after": comparison.second.run.label, "levels": levels}


def _serialize_diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    run = diagnosis.run
    return {
        "system": run.system,
        "label": run.label,
        "run": run.run,
        "suite": run.suite_title,
        "suite_fingerprint": run.suite,
        "complete": run.complete,
        **{
            name: [
                _serialize_level(finding.point) | {"text": str(finding), "trials": finding.trials}
                for finding in findings
            ]
            for name, findings in (("costliest", diagnosis.costliest), ("further", diagnosis.further))
        },
        "remarks": diagnosis.remarks,
        "gaps": diagnosis.gaps,
        "look_ahead": diagnosis.look_ahead and asdict(diagnosis.look_ahead),
        "levels": [
            _serialize_level(point)
            | {
                "metrics": {name: estimate.to_dict() for name, estimate in point.estimates.items()},
                "changes": {
                    name: asdict(change) | {"supported": change.is_supported} for name, change in point.changes.items()
                },
            }
            for point in (diagnosis.unchanged, *diagnosis.points)
        ],
    }
