"""Which boards the site shows: of those that differ only in size, the largest that has all their systems."""

from collections.abc import Sequence

from tse_bench.results.queries import Results
from tse_bench.results.trials import find_covering_suites

from .boards import SiteBoard


def select_boards(results: Results, boards: Sequence[SiteBoard]) -> list[SiteBoard]:
    """Return one of `boards` for each protocol and panel, with its `larger_boards` set.

    They are ordered by their protocol's largest run, with the boards of one suite together.
    """
    with results.open_connection() as connection:
        covering_suites = find_covering_suites(connection)

    def is_subset(small: SiteBoard, large: SiteBoard) -> bool:
        keys = {(board.run.suite_name, board.run.panel, board.protocol) for board in (small, large)}
        return len(keys) == 1 and (small.run.suite, large.run.suite) in covering_suites

    largest_first = sorted(boards, key=lambda board: -board.run.expected)
    necessary_boards = [
        board
        for board in largest_first
        if not any(is_subset(board, other) and _has_systems_of(other, board) for other in boards)
    ]
    selected_boards = [
        board for board in necessary_boards if not any(is_subset(other, board) for other in necessary_boards)
    ]
    for board in selected_boards:
        board.larger_boards = [other for other in necessary_boards if is_subset(board, other)]
    selected_boards.sort(key=lambda board: (-board.all_sizes[0].run.expected, -len(board.rows)))
    suites = [board.run.suite_name for board in selected_boards]
    return sorted(selected_boards, key=lambda board: suites.index(board.run.suite_name))


def _has_systems_of(large: SiteBoard, small: SiteBoard) -> bool:
    """Whether each current run on `small` has one on `large`, which is complete if it is."""
    is_complete = {run.variant: run.complete for run in large.runs if not run.outdated_reason}
    return all(
        run.variant in is_complete and (is_complete[run.variant] or not run.complete)
        for run in small.runs
        if not run.outdated_reason
    )
