"""Resuming an interrupted run of a system that has uncached parts.

The results of those parts are stored under the nonce of the command that computed them. A record for each system and
suite lists the nonces of the attempts since its last finished run.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .._cache.file_cache import Cache
from .._cache.keys import compute_cache_key
from .._config.parts import Part
from .._config.systems import System
from .._database.locks import get_run_lock_path, is_locked
from .._datasets.suites import LoadedSuite, LoadedTrial
from ..utils.digests import compute_digest
from .call_results import Call, CallResult
from .inference import run_systems
from .part_executor import PartExecutor
from .recorder import Run

log = logging.getLogger("tse_bench")

FIRST_BATCH_SIZE = 2  # trials. The first batch is computed again as a whole, since a model's last bits depend on it.


@contextmanager
def track_attempts(executor: PartExecutor, runs: Sequence[Run], suite: LoadedSuite, *, resume: bool) -> Iterator[None]:
    """Keep `runs` resumable until the block ends without an error. With `resume`, continue their earlier attempts."""
    cache, keys = executor.cache, []
    trials = [trial for trial in suite.shard_trials if not trial.error_message][:FIRST_BATCH_SIZE]
    for run in runs:
        if not (uncached_parts := [part for part in run.system.parts if not part.is_cached]):
            continue
        key = compute_cache_key("attempts", run.system.name, run.system.file, suite.fingerprint, str(suite.shard))
        attempts = (cache.get_record(key) or {}).get("attempts", {})  # by run id, each part's nonce by its identity
        interrupted = [
            nonces for run_id, nonces in attempts.items() if not is_locked(get_run_lock_path(cache.workspace, run_id))
        ]
        stored_results = _find_latest_results(cache, run.system, trials, interrupted)
        if resume and interrupted:
            if reason := _resume_system(executor, stored_results):
                log.warning(f"'{run.system.name}' starts over: {reason}.")
        elif stored_results:
            log.warning(f"'{run.system.name}' starts over. With --resume, it would continue its interrupted run.")
        attempts[run.id] = {
            part.identity: executor.resumed_nonces.get(part.identity, part.factory.nonce) for part in uncached_parts
        }
        cache.put_record(key, {"attempts": attempts, "is_temporary": True})
        keys.append(key)
    yield
    for key in keys:
        cache.put_record(key, {"is_temporary": True})


class _StoredResults(PartExecutor):
    """An executor that only reads an attempt's results, and collects those of the uncached parts."""

    def __init__(self, cache: Cache, nonces: dict[str, str]) -> None:
        super().__init__(cache)
        self.resumed_nonces = nonces
        self.results_by_part: dict[Part, list[tuple[Call, CallResult]]] = {}

    def run(self, part: Part, calls: Sequence[Call]) -> list[CallResult]:
        results = [self.read_result(key) for key in self.compute_call_keys(part, calls)]
        for call, result in zip(calls, results, strict=True):
            if result and not all(used_part.is_cached for used_part in _list_used_parts(part, call)):
                self.results_by_part.setdefault(part, []).append((call, result))
        return [result or CallResult(failure="not stored") for result in results]


def _find_latest_results(
    cache: Cache, system: System, trials: Sequence[LoadedTrial], attempts: Sequence[dict[str, str]]
) -> _StoredResults | None:
    """The results on `trials` of the latest attempt that stored any with the system's present identity."""
    for nonces in reversed(attempts):
        stored_results = _StoredResults(cache, nonces)
        run_systems(stored_results, [system], trials)
        if stored_results.results_by_part:
            return stored_results
    return None


def _resume_system(executor: PartExecutor, stored_results: _StoredResults | None) -> str | None:
    """Make `executor` reuse an attempt if its `stored_results` are reproduced. Otherwise return the reason."""
    if not stored_results:
        return "its interrupted run stored no result with the present code, options and files"
    verified_identities = set()
    for part, pairs in stored_results.results_by_part.items():
        calls = [call for call, _ in pairs]
        for (call, expected), actual in zip(pairs, executor.run(part, calls), strict=True):
            if actual.failure or _hash_output(actual) != _hash_output(expected):
                return f"the {part} now gives another output than in the interrupted run"
            verified_identities |= {used_part.identity for used_part in _list_used_parts(part, call)}
    for identity in verified_identities & stored_results.resumed_nonces.keys():
        executor.resumed_nonces.setdefault(identity, stored_results.resumed_nonces[identity])
    return None


def _list_used_parts(part: Part, call: Call) -> list[Part]:
    return [part, *(argument for argument in call if isinstance(argument, Part))]


def _hash_output(result: CallResult) -> str:
    return compute_digest(replace(result, seconds=0, hardware="").to_record())
