"""The paper's claims, as paired tests on any model set.

CDCS-5 (conditioning-diverse candidate selection) keeps the best of five extractions by speaker similarity. CSG
(code-space grounding) holds a generator's tokens close to that extraction, and UD (unconstrained decoding) does not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tse_bench import Report
from tse_bench.contracts.notes import Note, serialize_notes
from tse_bench.contracts.tables import Cell, Number, Table, build_columns
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results
from tse_bench.results.run_views import RunView
from tse_bench.statistics import ALPHA, Mask

from ..analysis.paired_test import (
    Difference,
    apply_holm_correction,
    build_p_value_cell,
    compare_on_metric,
    is_comparable,
    restrict_metrics,
)


class Claim(NamedTuple):
    """That the system `after` is better than `before` on `metric`; with `in_noise`, on the noisy trials."""

    text: str
    before: str
    after: str
    metric: str
    in_noise: bool = False


_GROUNDED_SYSTEMS = ("qwen-fixed-csg", "qwen-adaptive-csg")
CLAIMS = [
    Claim("CDCS-5 lowers wrong-speaker errors", "bsrnn-tse", "cdcs-5", "wrong-speaker"),
    *(
        Claim("CSG lowers switching", "qwen-ud", after, metric)
        for after in _GROUNDED_SYSTEMS
        for metric in ("c-sw", "a-sw")
    ),
    *(Claim("CSG lowers WER", "qwen-ud", after, "wer") for after in _GROUNDED_SYSTEMS),
    *(
        Claim("Generation raises quality in noise", "cdcs-5", after, metric, in_noise=True)
        for after in ("qwen-ud", *_GROUNDED_SYSTEMS)
        for metric in ("dnsmos-p808", "utmos")
    ),
]


@dataclass(frozen=True)
class ClaimResult:
    """The test of a claim. `run` is that of the system which is claimed to be better."""

    claim: Claim
    run: StoredRun
    difference: Difference
    notes: list[Note]
    """On the two runs' values of the claim's metric."""
    mask: Mask
    """The trials of the board that were tested."""

    @property
    def status(self) -> str:
        return {"B": "supported", "A": "contradicted", None: "undecided"}[self.difference.winner]


def evaluate_claims(
    results: Results, runs: Sequence[RunView], where: Mapping[str, str] | None = None
) -> list[list[ClaimResult]]:
    """Test every claim for which `runs` has current, complete runs, on the trials with the tags in `where`.

    Returns a list of results for each board and model set. Holm's correction covers one such list.
    """
    families: dict[object, dict[str, StoredRun]] = {}
    for run in runs:
        if run.complete and run.is_current and any(run.system in (claim.before, claim.after) for claim in CLAIMS):
            families.setdefault((run.board, run.models), {})[run.system] = run
    with results.open_connection():
        claim_results = [_evaluate_family(results, run_by_system, where or {}) for run_by_system in families.values()]
    return list(filter(None, claim_results))


def _evaluate_family(
    results: Results, run_by_system: Mapping[str, StoredRun], where: Mapping[str, str]
) -> list[ClaimResult]:
    trials = results.read_trials(next(iter(run_by_system.values())).suite, list(run_by_system.values()))
    values = {
        name: results.read_values(restrict_metrics(run, [claim.metric for claim in CLAIMS]))
        for name, run in run_by_system.items()
    }
    selected_mask = trials.build_mask(where)
    conditions = trials.get_tag_values("condition") if "condition" in trials.tags else ""
    noisy_mask = selected_mask & ~np.isin(conditions, ["clean", ""])
    tests, notes, masks = {}, {}, {}
    for claim in CLAIMS:
        before, after = run_by_system.get(claim.before), run_by_system.get(claim.after)
        if before and after and is_comparable(claim.metric, before, after):
            series_a, series_b = values[claim.before][claim.metric], values[claim.after][claim.metric]
            mask = noisy_mask if claim.in_noise else selected_mask
            if test := compare_on_metric(after.metrics[claim.metric], [series_a], [series_b], trials, mask):
                tests[claim], masks[claim] = test, mask
                notes[claim] = collect_notes(results, [before, after], trials, mask, [claim.metric])
    differences = apply_holm_correction(list(tests.values()))
    return [
        ClaimResult(claim, run_by_system[claim.after], difference, notes[claim], masks[claim])
        for claim, difference in zip(tests, differences, strict=True)
    ]


def build_claims_report(families: list[list[ClaimResult]]) -> Report:
    """Return a table for each of the `families` that `evaluate_claims` returned."""
    records = [
        {
            "suite": result.run.suite_title,
            "panel": result.run.panel_name,
            "models": result.run.models,
            "verdict": result.status,
        }
        | {
            "claim": result.claim.text,
            "before": result.claim.before,
            "after": result.claim.after,
            **result.difference.to_dict(),
        }
        for family in families
        for result in family
    ]
    tables = [_build_family_table(family) for family in families]
    return Report(
        tables, {"claims": records, "notes": serialize_notes(note for table in tables for note in table.notes)}
    )


def _build_family_table(family: list[ClaimResult]) -> Table:
    sections: dict[str, list[list[Cell]]] = {}
    for result in family:
        claim, difference, metric = result.claim, result.difference, result.run.metrics[result.claim.metric]
        row: list[Cell] = [
            claim.text,
            claim.before,
            claim.after,
            metric.heading,
            Number(difference.trial_count),
            Number(difference.mixture_count),
            Number(difference.difference, metric.digits, difference.low, difference.high),
            build_p_value_cell(difference.adjusted_p_value),
            result.status,
        ]
        sections.setdefault(claim.text, []).append(row)
    notes: list[Note | str] = [note for result in family for note in result.notes]
    notes.append(f"A verdict needs p < {ALPHA} after Holm's correction over this table. Undecided does not mean equal.")
    if untested_claims := {claim.text for claim in CLAIMS} - sections.keys():
        notes.append(f"Not tested, for lack of runs, metrics or noisy trials: {'; '.join(sorted(untested_claims))}.")
    run = family[0].run
    title = f"The paper's claims · {run.suite_title} · {run.models} models · {run.panel_name} judges"
    columns = build_columns("Claim", "From", "To", "Metric", "Trials", "Mixtures", "Change", "Holm p", "Verdict")
    columns = [replace(column, optional=column.name in ("claim", "from", "trials", "mixtures")) for column in columns]
    return Table(title, columns, list(sections.values()), notes)
