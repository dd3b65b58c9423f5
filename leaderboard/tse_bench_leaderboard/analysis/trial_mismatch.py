"""Explains why runs have no trial in common."""

from collections.abc import Sequence

from tse_bench.errors import format_count
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results

# The columns of the table `trials` that must be equal for two trials with one id to be the same.
_IDENTITY_COLUMNS = {
    "mixture": "mixture audio",
    "enrollment": "enrollment audio",
    "target": "target audio",
    "interferer": "interferer audio",
    "other_interferers": "audio of further interferers",
    "text": "text",
    "target_absent": "target_absent flag",
    "language": "language",
    "cues": "set of cues",
}


def describe_mismatch(results: Results, runs: Sequence[StoredRun]) -> str:
    """Return a sentence that names what differs between `runs`: judges, trial ids, or trial content, if anything."""
    causes = ["the judges differ"] if len({run.panel for run in runs}) > 1 else []
    # Unlike count(DISTINCT column), this counts NULL as a value.
    flags = ", ".join(f"count(DISTINCT [{column}]) > 1 AS {column}" for column in _IDENTITY_COLUMNS)
    query = f"SELECT {flags} FROM trials WHERE list_contains(?, suite) GROUP BY trial HAVING count(*) = ?"
    suites = list({run.suite for run in runs})
    shared_trials = results.query(query, [suites, len(suites)])
    if not shared_trials:
        causes.append("no trial id occurs in all the suites")
    for column, description in _IDENTITY_COLUMNS.items():
        if trial_count := sum(trial[column] for trial in shared_trials):
            causes.append(f"the {description} differs in {format_count(trial_count, 'trial')} with equal ids")
    return f"Between their latest runs, {'; '.join(causes)}." if causes else ""
