"""A page for each system: its weak spots, how it works, its results by slice, and its provenance."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import tomlkit

from tse_bench import Figure, InputError
from tse_bench.contracts.costs import COSTS, Cost
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns
from tse_bench.errors import format_count
from tse_bench.reports.boards import Row
from tse_bench.results.run_views import RunView

from ..diagnosis import Finding, diagnose_run
from ..diagnosis.comparison import compare_diagnoses
from ..diagnosis.tables import build_axis_table, build_comparison_table
from .boards import SiteBoard
from .media import Media, slugify
from .tags import describe_tag
from .weak_spots import describe_weak_spots


@dataclass(frozen=True)
class BoardResult:
    """A system on one board."""

    board: SiteBoard
    row: Row
    run: RunView
    table: Table
    """Its main metrics on all trials, on those of its largest run if that has more, and then on each slice."""
    weak_spots: list[str]


@dataclass(frozen=True)
class DiagnosisSection:
    """A system on the diagnosis suite. Without the metrics that a diagnosis needs, `sentences` is the error."""

    board: SiteBoard
    run: RunView
    sentences: list[str]
    table: Table | None = None
    plot_url: str | None = None
    findings: Sequence[Finding] = ()
    comparisons: Sequence[Table] = ()


@dataclass(frozen=True)
class SystemProfile:
    """The content of one system's page."""

    label: str
    board_results: list[BoardResult] = field(default_factory=list)
    diagnoses: list[DiagnosisSection] = field(default_factory=list)

    @property
    def page(self) -> str:
        """The page's file name. A hash suffix distinguishes labels that have the same slug."""
        name = slugify(self.label)
        suffix = "" if name == self.label else f"_{hashlib.sha256(self.label.encode()).hexdigest()[:8]}"
        return f"system-{name}{suffix}.html"

    @property
    def runs(self) -> list[RunView]:
        """One view of each run that the page shows."""
        boards = [size for result in self.board_results for size in result.board.all_sizes]
        variants = {result.run.variant for result in self.board_results}
        runs = [run for board in boards for run in board.runs if run.variant in variants]
        runs += [section.run for section in self.diagnoses]
        return list({run.run: run for run in runs}.values())

    @property
    def size(self) -> dict[str, Cost]:
        """The known costs of its latest profiled run, by their headings."""
        costs = next(
            (run.costs for run in sorted(self.runs, key=attrgetter("sort_key"), reverse=True) if run.costs), {}
        )
        return {COSTS[name].label: cost for name, cost in costs.items() if cost.is_known}

    @property
    def recipes(self) -> dict[str, list[RunView]]:
        """Each recipe that its runs used, as TOML, with those runs. External outputs have none."""
        runs_by_recipe: dict[str, list[RunView]] = {}
        for run in self.runs:
            if run.recipe:
                runs_by_recipe.setdefault(tomlkit.dumps(_drop_none(run.recipe)), []).append(run)
        return runs_by_recipe

    @property
    def provenance(self) -> dict[str, dict[str, str]]:
        """By run id, the run's provenance as text by heading."""
        return {run.run: _describe_provenance(run) for run in self.runs}


def build_profiles(boards: Sequence[SiteBoard], media: Media) -> list[SystemProfile]:
    """Return a profile of each system on `boards`, in order of appearance, and store its plots in `media`."""
    profiles: dict[str, SystemProfile] = {}
    for board in boards:
        for row, run in zip(board.rows, board.runs, strict=True):
            profile = profiles.setdefault(row.label, SystemProfile(row.label))
            if not board.is_diagnosis:
                table, weak_spots = _build_slice_table(board, row), list(describe_weak_spots(board, row))
                profile.board_results.append(BoardResult(board, row, run, table, weak_spots))
        if board.is_diagnosis:
            for section in _build_diagnosis_sections(board, media):
                if not any(other.run.run == section.run.run for other in profiles[section.run.label].diagnoses):
                    profiles[section.run.label].diagnoses.append(section)
    return list(profiles.values())


def _build_diagnosis_sections(board: SiteBoard, media: Media) -> list[DiagnosisSection]:
    """Return a section for each run. The first system that can be diagnosed is compared with each of the others."""
    from ..diagnosis.plots import plot_overview  # imports matplotlib, which a listening page does not need

    sections, diagnoses = [], []
    for run in board.runs:
        try:
            diagnoses.append(diagnose_run(board.results, run))
        except InputError as error:
            sections.append(DiagnosisSection(board, run, [str(error)]))
    comparisons = [comparison for comparison in compare_diagnoses(diagnoses) if comparison.levels]
    for diagnosis in diagnoses:
        remarks = [diagnosis.summary, diagnosis.no_findings_message, *diagnosis.remarks, diagnosis.look_ahead]
        section = DiagnosisSection(
            board,
            board.get_run(diagnosis.run.run),
            sentences=[str(remark) for remark in remarks if remark],
            table=build_axis_table(diagnosis),
            plot_url=media.add_plot(plot_overview([diagnosis])),
            findings=diagnosis.costliest + diagnosis.further,
            comparisons=[
                build_comparison_table(comparison)
                for comparison in comparisons
                if diagnosis is comparison.first or diagnosis is comparison.second
            ],
        )
        sections.append(section)
    return sections


def _build_slice_table(board: SiteBoard, row: Row) -> Table:
    measured_names = [name for name in board.main_metrics if row.metrics.get(name, Figure()).mean is not None]
    metrics = {name: board.board.metrics[name] for name in measured_names}

    def build_cells(label: str | None, text: str, slice_row: Row, source: SiteBoard = board) -> list[Cell]:
        return [text, label, Number(slice_row.trials), *(source.build_cell(slice_row, name) for name in metrics)]

    sections = [[build_cells(None, "All trials", row)]]
    largest_board, largest_row = board.find_largest_result(board.get_run(row.run))
    if largest_board is not board:
        sections[0].append(build_cells(None, "Its largest run", largest_row, largest_board))
    for tag, slice_rows in board.slices.items():
        slice_rows = [slice_row for slice_row in slice_rows if slice_row.run == row.run]
        sections.append([build_cells(*describe_tag(tag, slice_row.slice[tag]), slice_row) for slice_row in slice_rows])
    columns = build_columns("Slice", "By", "Trials")
    columns += [Column(name, metric.label, metric.unit, metric.direction) for name, metric in metrics.items()]
    notes = board.select_run_notes([board.get_run(row.run)], measured_names)
    return Table(f"{row.label} · {board.title}", columns, list(filter(None, sections)), notes)


def _describe_provenance(run: RunView) -> dict[str, str]:
    """Return the stored facts that a reader can use, by heading. The run's export has all of them."""
    provenance, started = run.provenance, f"{run.started:%Y-%m-%d}"
    if shards := provenance.get("shards"):
        started += f". Run in {format_count(len(shards), 'shard')}"
    versions = {"Python": provenance.get("python")} | provenance.get("libraries", {})
    lines = {
        "Trials": run.source_suite_title or run.suite_title,
        "Started": started,
        "Judges": f"{run.panel_name} {run.panel[:8]}",
        "Plugins": ", ".join(sorted({part["plugin"] for part in run.parts.values()})),
        "Software": ", ".join(f"{name} {version}" for name, version in versions.items() if version),
        "Platform": ", ".join(filter(None, [provenance.get("device"), provenance.get("platform")])),
    }
    return {heading: text for heading, text in lines.items() if text}


def _drop_none(value: Any) -> Any:
    """Remove None recursively, since TOML cannot represent it."""
    if isinstance(value, dict):
        return {name: _drop_none(item) for name, item in value.items() if item is not None}
    return [_drop_none(item) for item in value if item is not None] if isinstance(value, list) else value
