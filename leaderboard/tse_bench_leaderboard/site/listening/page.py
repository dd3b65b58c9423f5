"""The page of `tse-bench listen`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tse_bench import Bench
from tse_bench.errors import build_unknown_name_error
from tse_bench.reports.note_collection import collect_notes
from tse_bench.results import StoredRun

from ...formats.main_metrics import select_main_metrics
from ..pages import Pages
from .cards import build_trial_cards


def write_listening_page(
    bench: Bench, runs: Sequence[StoredRun], trials: Sequence[str], directory: Path, *, about: str = ""
) -> Path:
    """Write `listen.html` with the audio of some trials, and return its path.

    Args:
        bench: The workspace.
        runs: The systems to hear, in order. If they belong to several boards, each shows the trials that it has.
        trials: The ids of the trials, in order.
        directory: The output directory.
        about: A sentence on how the trials were selected.
    """
    results = bench.results
    boards = [[run for run in runs if run.board == board] for board in dict.fromkeys(run.board for run in runs)]
    with Pages(directory) as pages, results.open_connection():
        known_ids = {trial for members in boards for trial in results.read_trials(members[0].suite).ids}
        if unknown_ids := [trial for trial in trials if trial not in known_ids]:
            raise build_unknown_name_error("trial", unknown_ids[0], known_ids)
        sections = []
        for members in boards:
            if cards := build_trial_cards(results, members, trials, pages.media):
                index = results.read_trials(members[0].suite, members)
                metrics = select_main_metrics(metric.column for run in members for metric in run.metrics.values())
                notes = collect_notes(results, members, index, np.isin(index.ids, trials), metrics)
                notes = [note for note in notes if note.kind != "not-applicable"]  # cards omit such values
                sections.append((members[0], cards, notes))
        return pages.add_page("listen.html", "selected_trials.html", title="Listen", about=about, sections=sections)
