"""A board on the front page: its table with rank groups, its larger runs, what others report, and its plots."""

from dataclasses import dataclass, replace
from string import ascii_uppercase

from tse_bench import Bench
from tse_bench.contracts.tables import Cell, Column, Number, Table, build_columns

from ..analysis.reported import ReportedTable, find_reported
from ..formats.column_selection import select_columns
from ..paper.tables import build_reported_table
from .boards import SiteBoard
from .charts import PlotImage, add_charts
from .media import Media
from .quality import attach_wer

_VISIBLE_COSTS = ("parameters", "macs")
_PAPER_QUALITY_METRICS = ("dnsmos-p808", "utmos")


@dataclass(frozen=True)
class RankingSection:
    table: Table
    full_table: Table
    """With the counts of trials, for downloads."""
    extra_columns: list[str]
    """The columns of `table` that are hidden by default."""
    larger_table: Table | None
    reported: ReportedTable | None
    paper_table: Table | None
    plot_images: list[PlotImage]

    @property
    def reported_summary(self) -> str:
        """A sentence with the highest reported SI-SDR or SI-SDRi, so that the leader is not taken for the field's."""
        values = self.reported.rows[0].values if self.reported else {}
        for name, label in ("si-sdr", "SI-SDR"), ("si-sdri", "SI-SDRi"):
            if name in values:
                return f"Others report up to {values[name]} dB {label}."
        return "Others report results."

    @property
    def source_urls(self) -> dict[str, str]:
        """The URL of each reported result's source, by its name."""
        return {row.name: row.url for row in self.reported.rows} if self.reported else {}


def build_ranking_section(bench: Bench, board: SiteBoard, media: Media) -> RankingSection:
    """Return what the front page shows of `board`, and store its plots in `media`."""
    full_table = _build_grouped_table(board)
    index_by_name = {column.name: index for index, column in enumerate(full_table.columns)}
    # A count has a column only if it differs between rows. Failures are reported in a note.
    hidden_names = [
        "failed",
        *(name for name in ("trials", "mixtures") if len({row[index_by_name[name]] for row in full_table.rows}) == 1),
    ]
    hidden_names += [f"tag:{tag}" for tag in board.where]
    visible_names = [*board.main_metrics, *(board.costs if board.board.named_metrics else _VISIBLE_COSTS)]
    reported = find_reported(board.results, board.all_sizes[0].board)
    return RankingSection(
        table=select_columns(full_table, [index for name, index in index_by_name.items() if name not in hidden_names]),
        full_table=full_table,
        extra_columns=[name for name in board.board.metrics if name not in visible_names],
        larger_table=_build_larger_table(board, reported),
        reported=reported,
        paper_table=_build_paper_table(bench, board),
        plot_images=add_charts(board, media),
    )


def _build_grouped_table(board: SiteBoard) -> Table:
    """The board's table, with the main metrics first and a column of rank groups, which slices do not have."""
    metrics = {name: board.board.metrics[name] for name in (*board.metrics, *board.costs)}
    table = replace(board.board, metrics=metrics).to_table()
    rows = iter(board.board.rows)
    sections: list[list[list[Cell]]] = []
    for section in table.sections:
        sections.append([])
        for cells, row in zip(section, rows, strict=False):
            group = board.groups.get(row.run) if row.slice == board.rows[0].slice else None
            estimates = [board.build_cell(row, name, best=name in row.best_metrics) for name in metrics]
            letters = _format_group_letters(group) if group else None
            sections[-1].append([cells[0], letters, *cells[1 : -len(metrics)], *estimates])
    return replace(table, columns=[table.columns[0], Column("group", "Group"), *table.columns[1:]], sections=sections)


def _format_group_letters(group: int) -> str:
    """A to Z, then AA and so on: a number could be mistaken for a rank."""
    quotient, remainder = divmod(group - 1, len(ascii_uppercase))
    return (_format_group_letters(quotient) if quotient else "") + ascii_uppercase[remainder]


def _build_larger_table(board: SiteBoard, reported: ReportedTable | None) -> Table | None:
    """The largest run of each system that has more trials than `board`, with the metrics of `reported` too."""
    largest_results = [board.find_largest_result(run) for run in board.runs]
    rows_by_board = [
        (larger, rows)
        for larger in board.larger_boards
        if (rows := [row for result_board, row in largest_results if result_board is larger])
    ]
    names = [*board.main_metrics[:1], *(column.name for column in reported.columns)] if reported else board.main_metrics
    columns = {
        name: larger.board.metrics[name].column
        for name in names
        for larger, rows in rows_by_board
        if any(name in row.metrics for row in rows)
    }
    if not columns:
        return None
    sections: list[list[list[Cell]]] = [
        [[row.label, Number(row.trials), *(larger.build_cell(row, name) for name in columns)] for row in rows]
        for larger, rows in rows_by_board
    ]
    title = f"{board.heading}, each system's largest run"
    return Table(title, [*build_columns("System", "Trials"), *columns.values()], sections)


def _build_paper_table(bench: Bench, board: SiteBoard) -> Table | None:
    """The paper's Table 1, with each row's WER on its predicted quality."""
    if not (table := build_reported_table(bench, board.run)):
        return None
    names = [column.name for column in table.columns]
    rows = [
        [
            attach_wer(cell, f"WER {row[names.index('wer')]}%") if name in _PAPER_QUALITY_METRICS else cell
            for name, cell in zip(names, row, strict=True)
        ]
        for row in table.rows
    ]
    return replace(table, sections=[rows])
