"""A system's weak spots on a board: where it trails the leader, and its hardest slice."""

from collections.abc import Iterator

from tse_bench import Figure
from tse_bench.reports.boards import Row

from .boards import SiteBoard
from .tags import describe_tag


def describe_weak_spots(board: SiteBoard, row: Row) -> Iterator[str]:
    """Yield sentences on the ranking metric of `row`, for the differences that are significant."""
    if not (name := board.board.ranked_by) or not row.rank:
        return
    label, leader = board.board.metrics[name].label, board.rows[0]
    if board.groups[row.run] > 1:
        mean, leader_mean = board.format_mean(row, name), board.format_mean(leader, name)
        yield f"{label} is {mean}, against {leader_mean} for {leader.label}."
    if hardest := _find_hardest_slice(board, row, name):
        tag_label, tag_text = describe_tag(*next(iter(hardest.slice.items())))
        yield (
            f"Hardest trials: {tag_label} {tag_text}, where {label} is {board.format_mean(hardest, name)}, "
            f"against {board.format_mean(row, name)} on all."
        )


def _find_hardest_slice(board: SiteBoard, row: Row, name: str) -> Row | None:
    """Return the slice whose 95% interval lies furthest on the worse side of that of `row`, if any does."""
    overall = row.metrics[name]

    def compute_gap(slice_row: Row) -> float:
        estimate = slice_row.metrics.get(name, Figure())
        is_higher_better = board.board.metrics[name].direction == "higher"
        upper, lower = (overall.low, estimate.high) if is_higher_better else (estimate.low, overall.high)
        return 0 if upper is None or lower is None else upper - lower

    slice_rows = [slice_row for rows in board.slices.values() for slice_row in rows if slice_row.run == row.run]
    return max((slice_row for slice_row in slice_rows if compute_gap(slice_row) > 0), key=compute_gap, default=None)
