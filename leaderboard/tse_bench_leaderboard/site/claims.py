"""The claims page: the paper's claims on each board, and a summary of them over all boards."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tse_bench import Bench
from tse_bench.contracts.tables import Number, Table
from tse_bench.errors import format_count

from ..analysis.paired_test import apply_holm_correction
from ..paper import claims
from ..paper.tables import build_table_2
from .boards import SiteBoard
from .tables import format_cell

STATUSES = ("supported", "contradicted", "undecided")


@dataclass(frozen=True)
class BoardClaims:
    """The claims on one board, with a list of results and a table for each model set."""

    families: list[list[claims.ClaimResult]]
    tables: list[Table]
    pool_tables: list[Table]
    """The paper's Table 2."""


class ClaimEvidence(NamedTuple):
    """The `results` with one status among a claim's `test_count` tests on a board, by ascending p value."""

    board: SiteBoard
    results: list[claims.ClaimResult]
    test_count: int

    @property
    def change(self) -> str:
        """A description of the difference with the lowest p value."""
        result = self.results[0]
        claim, difference, metric = result.claim, result.difference, result.run.metrics[result.claim.metric]
        board = _get_tested_board(self.board, result)
        run_before = next(run for run in board.runs if run.system == claim.before and run.models == result.run.models)
        before, after = (
            format_cell(board.caption_cell(Number(mean), run.run, claim.metric, result.mask), metric)
            for mean, run in ((difference.a, run_before), (difference.b, result.run))
        )
        return (
            f"On {format_count(difference.trial_count, 'trial')}, {metric.label} goes from {before} "
            f"with {claim.before} to {after} with {claim.after}"
        )


@dataclass(frozen=True)
class ClaimSummary:
    claim: str
    evidence: dict[str, list[ClaimEvidence]]
    """By status. A board is under `undecided` only if all its tests are."""

    @property
    def status(self) -> str:
        if self.evidence["supported"] and self.evidence["contradicted"]:
            return "mixed"
        return next((status for status in STATUSES if self.evidence[status]), "not tested")


def evaluate_boards(bench: Bench, boards: Sequence[SiteBoard]) -> list[tuple[SiteBoard, BoardClaims]]:
    """Test each claim for each of `boards`, on the most trials of its protocol that the claim's systems have."""
    sections = []
    for board in boards:
        families = _evaluate_families(board)
        tables = [
            replace(_move_status_column(_caption_changes(table, family, board)), title=f"Claims · {board.heading}")
            for family, table in zip(families, claims.build_claims_report(families).tables, strict=True)
        ]
        pool_tables = (
            [_add_filter_to_title(table, size) for table in build_table_2(bench, "ab", size.runs, size.where).tables]
            for size in board.all_sizes
        )
        sections.append((board, BoardClaims(families, tables, next(filter(None, pool_tables), []))))
    return sections


def _evaluate_families(board: SiteBoard) -> list[list[claims.ClaimResult]]:
    """Return the results for each model set, with Holm's correction over those that are returned."""
    results_by_models: dict[str | None, dict[claims.Claim, claims.ClaimResult]] = {}
    for size in board.all_sizes:
        for result in itertools.chain(*claims.evaluate_claims(size.results, size.runs, size.where)):
            results_by_models.setdefault(result.run.models, {}).setdefault(result.claim, result)
    families = []
    for result_by_claim in results_by_models.values():
        family = [result_by_claim[claim] for claim in claims.CLAIMS if claim in result_by_claim]
        differences = apply_holm_correction([result.difference for result in family])
        families.append([replace(result, difference=test) for result, test in zip(family, differences, strict=True)])
    return families


def _get_tested_board(board: SiteBoard, result: claims.ClaimResult) -> SiteBoard:
    return next(size for size in board.all_sizes if size.run.suite == result.run.suite)


def _caption_changes(table: Table, family: Sequence[claims.ClaimResult], board: SiteBoard) -> Table:
    """Apply the rule for predicted quality to the changes in `table`, which has a row for each result of `family`."""
    index = [column.name for column in table.columns].index("change")
    sections = [[list(row) for row in section] for section in table.sections]
    for row, result in zip(itertools.chain(*sections), family, strict=True):
        tested_board = _get_tested_board(board, result)
        row[index] = tested_board.caption_cell(row[index], result.run.run, result.claim.metric, result.mask)
    return replace(table, sections=sections)


def summarise_claims(evaluated_boards: Sequence[tuple[SiteBoard, BoardClaims]]) -> list[ClaimSummary]:
    """Collect each claim's results from all boards. Decided claims come first."""
    summaries = {claim.text: ClaimSummary(claim.text, {status: [] for status in STATUSES}) for claim in claims.CLAIMS}
    # The demo suite is synthetic, so it counts only if there is no other board.
    real_boards = [(board, board_claims) for board, board_claims in evaluated_boards if board.run.suite_name != "demo"]
    for board, board_claims in real_boards or evaluated_boards:
        for family, (text, summary) in itertools.product(board_claims.families, summaries.items()):
            all_results = [result for result in family if result.claim.text == text]
            all_results.sort(key=lambda result: result.difference.p_value)
            for status in {result.status for result in all_results}:
                results = [result for result in all_results if result.status == status]
                if status != "undecided" or results == all_results:
                    summary.evidence[status].append(ClaimEvidence(board, results, len(all_results)))
    return sorted(
        summaries.values(), key=lambda summary: (summary.status == "not tested", summary.status == "undecided")
    )


def _add_filter_to_title(table: Table, board: SiteBoard) -> Table:
    """Add the site's filter to the title of `table`, so that downloads include it."""
    return replace(table, title=table.title.replace(f" · {board.run.suite_title}", f" · {board.title}"))


def _move_status_column(table: Table) -> Table:
    """Move the last column, the verdict, next to the claim."""
    order = [0, -1, *range(1, len(table.columns) - 1)]
    return replace(
        table,
        columns=[table.columns[index] for index in order],
        sections=[[[row[index] for index in order] for row in section] for section in table.sections],
    )
