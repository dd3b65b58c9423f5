"""Laying out a table's values as rows, headings, marks and notes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import click

from tse_bench import Report
from tse_bench.contracts.notes import Note, format_notes, serialize_notes
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.errors import format_count
from tse_bench.reports.aggregation import Ranking, rank_systems

from ..formats.latex_text import WithLatex, escape_latex, join_latex
from .aggregation import CellStatistics, MeasuredBlock
from .spec import Spec

MARKS = {"B": "*", "A": "‡", None: ""}  # by the winner of the test, in which the baseline is A
REPORTED_MARK = "†"


def build_table_report(spec: Spec, blocks: Sequence[MeasuredBlock]) -> Report:
    """Return the table that `spec` describes, with the numbers in `blocks`."""
    ranks = _rank_rows(spec, blocks[0], spec.sort or next(iter(blocks[0].metrics))).ranks
    order = sorted(range(len(spec.rows)), key=lambda row: ranks.get(row, math.inf) if spec.sort else 0)
    groups = {row.group: [index for index in order if spec.rows[index].group == row.group] for row in spec.rows}

    columns = list(_build_columns(spec, blocks, ranks))
    sections = [[[cells[row] for _, cells in columns] for row in rows] for rows in groups.values()]
    notes = list(_build_notes(spec, blocks))
    if not spec.notes:
        click.echo("\n".join(["Left out of the table, for your caption:", *format_notes(notes)]), err=True)
    table = Table(
        spec.caption or " and ".join(dict.fromkeys(block.matched_runs.smallest_run.suite_title for block in blocks)),
        [column for column, _ in columns],
        sections,
        notes if spec.notes else [],
        section_titles=list(groups) if any(groups) else (),
        label=spec.label,
        width=spec.width,
    )
    records = [_serialize_row(spec, block, row) for rows in groups.values() for row in rows for block in blocks]
    return Report([table], {"caption": table.title, "rows": records, "notes": serialize_notes(notes)})


def _build_columns(
    spec: Spec, blocks: Sequence[MeasuredBlock], ranks: dict[int, int]
) -> Iterator[tuple[Column, list[Cell]]]:
    """Yield each column, with its cells in the order of the spec's rows."""
    rows = range(len(spec.rows))
    if "rank" in spec.show:
        yield build_columns("Rank")[0], [Number(ranks[row]) if row in ranks else None for row in rows]
    yield Column("system", spec.headings.get("system", "System")), [_format_label(spec, blocks, row) for row in rows]
    for block in blocks:
        prefix = f"{block.label}/" if len(blocks) > 1 else ""
        if "trials" in spec.show:
            counts: list[Cell] = [Number(int(block.mask.sum())) if runs else None for runs in block.runs]
            yield Column(f"{prefix}trials", "Trials", block=block.label), counts
        for name, metric in block.metrics.items():
            heading = spec.headings.get(name, metric.label)
            column = Column(prefix + name, heading, metric.unit, metric.direction, block=block.label)
            yield column, _build_cells(spec, block, name)
        if "hashes" in spec.show:
            ids: list[Cell] = [", ".join(run.run for run in runs) or None for runs in block.runs]
            yield Column(f"{prefix}runs", "Runs", block=block.label), ids


def _format_label(spec: Spec, blocks: Sequence[MeasuredBlock], row: int) -> str:
    name = spec.rows[row].name
    if spec.rows[row].reported:
        return join_latex(name, REPORTED_MARK)
    is_oracle = any(run.oracle for block in blocks for run in block.runs[row])
    return join_latex(name, " ", "(oracle)") if is_oracle and "oracle" not in name.lower() else name


def _build_cells(spec: Spec, block: MeasuredBlock, name: str) -> list[Cell]:
    """Return each row's cell for the metric `name`."""
    digits, best_rows = _get_digits(spec, block, name), _rank_rows(spec, block, name).best
    cells: list[Cell] = []
    for row, (row_statistics, reported) in enumerate(zip(block.cells, block.reported, strict=True)):
        if name in reported:  # with no more decimals than its source gave
            cells.append(Number(float(reported[name]), min(digits, max(0, -int(reported[name].as_tuple().exponent)))))
        elif (statistics := row_statistics.get(name)) and (estimate := statistics.estimate).mean is not None:
            low, high = (estimate.low, estimate.high) if "intervals" in spec.show else (None, None)
            cells.append(
                Number(
                    estimate.mean,
                    digits,
                    low,
                    high,
                    best=row in best_rows,
                    deviation=statistics.deviation,
                    mark=_get_mark(statistics),
                )
            )
        else:
            cells.append(statistics.estimate.to_cell(digits) if statistics else None)
    return cells


def _get_mark(statistics: CellStatistics) -> str:
    return MARKS[statistics.test.winner] if statistics.test else statistics.estimate.mark


def _get_digits(spec: Spec, block: MeasuredBlock, name: str) -> int:
    return spec.digits.get(name, spec.digits.get("*", block.metrics[name].digits))


def _rank_rows(spec: Spec, block: MeasuredBlock, name: str) -> Ranking[int]:
    """Rank the rows on the metric `name`, by their indices. Oracles and reported values are left out."""
    series = {
        row: row_series
        for row, cells in enumerate(block.cells)
        if name in cells and (row_series := cells[name].series)
        if not any(run.oracle for run in block.runs[row])
    }
    return rank_systems(series, block.mask, block.metrics[name].direction, _get_digits(spec, block, name))


def _build_notes(spec: Spec, blocks: Sequence[MeasuredBlock]) -> Iterator[Note | str]:
    all_statistics = [statistics for block in blocks for row in block.cells for statistics in row.values()]
    if seed_counts := sorted(
        {len(statistics.seed_means) for statistics in all_statistics if statistics.deviation is not None}
    ):
        yield f"Mean ± sample SD over {' or '.join(map(str, seed_counts))} runs."
    for block in blocks:
        for row, runs, distinct_runs in zip(spec.rows, block.runs, block.distinct_runs, strict=True):
            if labels := [run.label for run in runs if run not in distinct_runs]:
                message = f"{', '.join(labels)} left out, for outputs identical to another of its runs"
                yield Note("identical-outputs", message, system=str(row.name))
        for name in block.metrics:
            yield from _rank_rows(spec, block, name).get_notes(name)
    if spec.baseline_row is not None:
        tests = [statistics.test for statistics in all_statistics if statistics.test]
        worse_legend = f" ({MARKS['A']} worse)" if any(test.winner == "A" for test in tests) else ""
        units = "mixtures and seeds" if seed_counts else "mixtures"
        method = f"paired test over {units}, p < 0.05 after Holm's correction for {format_count(len(tests), 'test')}."
        yield join_latex(
            f"{MARKS['B']} Better{worse_legend} than", " ", spec.rows[spec.baseline_row].name, f": {method}"
        )
    if reported_rows := [row for row in spec.rows if row.reported]:
        sources = list(dict.fromkeys(row.source for row in reported_rows))
        text, latex = (" and ".join(map(format_text, sources)) for format_text in (str, escape_latex))
        origin = ["by", " ", WithLatex(text, latex)] if all(sources) else ["elsewhere"]
        yield join_latex(f"{REPORTED_MARK} Reported", " ", *origin, ", not measured on these trials.")
    for block in blocks:
        for note in block.notes:
            is_ambiguous = len(blocks) > 1 and note.trial_count
            yield replace(note, message=f"{note.message.rstrip('.')}, in {block.label}") if is_ambiguous else note
    yield from _build_trial_notes(spec, blocks)


def _build_trial_notes(spec: Spec, blocks: Sequence[MeasuredBlock]) -> Iterator[str]:
    counts = [format_count(block.matched_runs.trials.count_mixtures(block.mask), "mixture") for block in blocks]
    if len(set(counts)) == 1:
        yield f"{'Each block is measured' if len(blocks) > 1 else 'Measured'} on {counts[0]}."
    else:
        pieces = ["Measured on"]
        for block, count in zip(blocks, counts, strict=True):
            pieces += [" ", count, " ", "(", block.label, ")", "." if block is blocks[-1] else ","]
        yield join_latex(*pieces)
    for matched_runs in (block.matched_runs for block in blocks if block.matched_runs.larger_runs):
        description = format_count(len(matched_runs.trials.ids), "trial")
        if any(block.matched_runs is not matched_runs for block in blocks):
            description += f" of {matched_runs.smallest_run.suite_name}"
        yield f"Only the {description} that all systems have in common are used."
    if "hashes" in spec.show:
        for block in blocks:
            run = block.matched_runs.smallest_run
            yield f"{run.suite_title}: suite {run.suite[:8]}, {run.panel_name} judges {run.panel[:8]}."


def _serialize_row(spec: Spec, block: MeasuredBlock, row: int) -> dict[str, Any]:
    """Return the JSON record of the row with the index `row` in `block`."""
    run, row_spec = block.matched_runs.smallest_run, spec.rows[row]
    record = {"label": row_spec.name, "group": row_spec.group, "block": block.label}
    if row_spec.reported:
        values = {name: {"mean": float(value)} for name, value in block.reported[row].items()}
        return record | {"reported": True, "source": row_spec.source, "metrics": values}
    return record | {
        "reported": False,
        "systems": [run.label for run in block.runs[row]],
        "runs": [run.run for run in block.runs[row]],
        "suite": run.suite_title,
        "suite_fingerprint": run.suite,
        "panel": run.panel_name,
        "slice": block.where,
        "metrics": {name: _serialize_statistics(statistics) for name, statistics in block.cells[row].items()},
    }


def _serialize_statistics(statistics: CellStatistics) -> dict[str, Any]:
    test = statistics.test and {
        key: statistics.test.to_dict()[key] for key in ("difference", "low", "high", "p", "holm")
    }
    return statistics.estimate.to_dict() | {
        "sd": statistics.deviation,
        "seeds": statistics.seed_means,
        "mark": _get_mark(statistics),
        "test": test,
    }
