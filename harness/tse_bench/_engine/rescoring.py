"""A stored run as input again, so that other judges or metrics can score its audio."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from .._cache.file_cache import Cache, Clip
from .._config.systems import System
from .._database.runs import StoredRun
from .._datasets.sources import SourceReader
from .._datasets.suites import CLIPS, LoadedSuite, LoadedTrial
from ..audio.samples import Audio
from ..contracts.suites import LazyAudio, Suite
from ..errors import InputError, format_list
from ..results.queries import Results
from .call_results import StoredCandidate
from .external_outputs import ExternalAudio
from .inference import TrialRecord

log = logging.getLogger("tse_bench")

_RUN_AUDIO_QUERY = """
    SELECT unnest([mixture, enrollment, target, interferer] || other_interferers) AS audio
    FROM trials WHERE suite = $suite
    UNION SELECT audio FROM outputs WHERE run = $run
    UNION SELECT audio FROM candidates WHERE run = $run
"""


def select_rescorable_runs(results: Results, cache: Cache, **filters: Any) -> list[StoredRun]:
    """Return each row's complete run on the boards that `filters` select, once for all panels.

    A run whose audio is not in `cache` is skipped with a warning.
    """
    views = results.select_board_runs(include_subsets=False, prefer_complete=True, **filters)
    runs = {(view.suite, view.variant): view for view in sorted(views, key=lambda view: view.sort_key) if view.complete}
    if not runs:
        raise InputError("There is no complete run to score again.")
    rescorable_runs: list[StoredRun] = []
    skipped_runs = []
    for run in runs.values():
        if all(map(cache.has_stored_audio, _list_audio_digests(results, run))):
            rescorable_runs.append(run)
        else:
            skipped_runs.append(f"{run.label} on {run.suite_title} (run {run.run})")
    message = format_list(
        "The audio of these runs is not in this workspace, so they cannot be scored again:", skipped_runs
    )
    if not rescorable_runs:
        raise InputError(message)
    if skipped_runs:
        log.warning(message)
    return rescorable_runs


def _list_audio_digests(results: Results, run: StoredRun) -> list[str]:
    with results.open_connection() as connection:
        rows = connection.execute(_RUN_AUDIO_QUERY, {"suite": run.suite, "run": run.run}).fetchall()
    return sorted(digest for (digest,) in rows if digest)


def restore_run(results: Results, run: StoredRun, reader: SourceReader) -> tuple[System, LoadedSuite, ExternalAudio]:
    """The system of `run` without its parts, the run's suite, and each trial's stored output."""
    with results.open_connection():
        trials = results.query(
            "SELECT trials.* REPLACE (run_tags.tags AS tags) FROM trials JOIN run_tags USING (trial) "
            "WHERE suite = ? AND run = ? ORDER BY position",
            [run.suite, run.run],
        )
        outputs = {row["trial"]: row for row in results.query("FROM outputs WHERE run = ?", [run.run])}
        candidates = results.query("FROM candidates WHERE run = ? ORDER BY position", [run.run])
    clip_by_digest = _read_clips(_list_audio_digests(results, run), reader)

    def get_clip(digest: str, narrow: str | None) -> Clip:
        return clip_by_digest[digest]._replace(narrowband_digest=narrow)

    candidates_by_trial = defaultdict(list)
    for row in candidates:
        candidate = StoredCandidate(row["candidate"], get_clip(row["audio"], row["narrow"]), {}, row["score"])
        candidates_by_trial[row["trial"]].append(candidate)

    def restore_record(trial: LoadedTrial) -> TrialRecord:
        row = outputs[trial.id]
        return TrialRecord(
            trial,
            clip=get_clip(row["audio"], row["narrow"]),
            rate=row["rate"],
            choices=row["choices"],
            candidates=candidates_by_trial[trial.id],
            timings={stage: seconds for stage, seconds in row["timings"].items() if not stage.startswith("judge:")},
            notes=tuple(row["notes"]),
        )

    loaded_trials = [
        LoadedTrial(
            id=row["trial"],
            group=row["group_id"],
            clips={name: get_clip(digest, row["narrow"].get(name)) for name, digest in _get_clip_digests(row).items()},
            rate=row["rate"],
            text=row["text"],
            tags=row["tags"],
            error_message=None,
            target_absent=row["target_absent"],
            language=row["language"],
            notes=tuple(row["notes"]),
        )
        for row in trials
    ]
    variant = run.suite_title.removeprefix(f"{run.suite_name} {run.split or ''}".strip()).strip()[1:-1]
    suite = Suite(name=run.suite_name, split=run.split, variant=variant or None, note=run.suite_note, trials=[])
    system = System(run.system, run.models, {}, recipe=run.recipe, resynthesised=run.resynthesised, oracle=run.oracle)
    return system, LoadedSuite(suite, run.suite, loaded_trials), restore_record


def _get_clip_digests(trial: dict[str, Any]) -> dict[str, str]:
    others = {f"interferer{number}": digest for number, digest in enumerate(trial["other_interferers"], 2)}
    return {name: trial[name] for name in CLIPS if trial[name]} | others


def _read_clips(digests: list[str], reader: SourceReader) -> dict[str, Clip]:
    """Each clip's length and silence, which the database does not hold."""
    workspace = str(reader.cache.workspace)
    read_results = reader.read_sources(
        [LazyAudio(_read_stored_audio, (workspace, digest)) for digest in digests], "the stored audio"
    )
    for result in read_results:
        if result.error_message:
            raise InputError(result.error_message)
    return {result.clip.digest: result.clip for result in read_results if result.clip}


def _read_stored_audio(workspace: str, digest: str) -> Audio:
    return Cache(Path(workspace)).read_audio(digest)
