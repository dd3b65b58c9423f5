"""Filling the rows of a table that name a reported result, as in `reported = "WeSep BSRNN (train-360)"`."""

from collections.abc import Sequence
from dataclasses import replace

from tse_bench import InputError
from tse_bench.contracts.notes import Note
from tse_bench.errors import format_list
from tse_bench.results.queries import Results

from ..analysis.protocols import find_run_protocol
from ..analysis.reported import ReportedResult, describe_coverage, load_reported_results
from .aggregation import MeasuredBlock
from .spec import Spec


def quote_reported_rows(
    results: Results, spec: Spec, blocks: Sequence[MeasuredBlock]
) -> tuple[Spec, list[MeasuredBlock]]:
    """Return `spec` with each named result's source, and `blocks` with its values wherever the protocol is equal."""
    blocks = [replace(block, reported=list(block.reported), notes=list(block.notes)) for block in blocks]
    rows = list(spec.rows)
    for index, row in enumerate(spec.rows):
        if not isinstance(row.reported, str):
            continue
        matches = _match_blocks(results, row.reported, blocks)
        for block, result in matches:
            block.reported[index] = {name: value for name, value in result.values.items() if name in block.metrics}
            if coverage := describe_coverage(result.trials, len(block.matched_runs.trials.ids)):
                block.notes.append(Note("reported-coverage", coverage))
        sources = dict.fromkeys(result.source for _, result in matches)
        rows[index] = row.model_copy(update={"source": row.source or " and ".join(sources)})
    return spec.model_copy(update={"rows": rows}), blocks


def _match_blocks(
    results: Results, name: str, blocks: Sequence[MeasuredBlock]
) -> list[tuple[MeasuredBlock, ReportedResult]]:
    """Return each block that the reported result `name` can fill, with that result. A slice has no protocol."""
    candidates = [
        (block, result)
        for block in blocks
        if block.mask.all() and (protocol := find_run_protocol(results, block.matched_runs.smallest_run))
        for result in load_reported_results()
        if result.protocol == protocol
    ]
    if not (matches := [(block, result) for block, result in candidates if result.name == name]):
        heading = f"`reported` is '{name}', which is not reported on this table's protocol. Type its values, or name:"
        names = list(dict.fromkeys(result.name for _, result in candidates))
        if not names:
            raise InputError(
                f"`reported` is '{name}', but nothing is reported on this table's trials. Type its values."
            )
        raise InputError(format_list(heading, names, max_lines=len(names)))
    if not any(block.metrics.keys() & result.values.keys() for block, result in matches):
        metric_names = ", ".join(dict.fromkeys(metric for _, result in matches for metric in result.values))
        raise InputError(f"'{name}' reports none of the table's `metrics`. Add one of these: {metric_names}.")
    return [(block, result) for block, result in matches if block.metrics.keys() & result.values.keys()]
