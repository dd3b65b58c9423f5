"""Joining imported shards into one run."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..utils.digests import compute_digest
from .cleanup import delete_runs
from .connection import RUN_TABLES

log = logging.getLogger("tse_bench")

_WHOLE_SUITE_TABLES = ("metrics", "run_tags")  # every shard has the same rows in these
_SHARD_QUERY = """
    SELECT run, shard, system, expected, failed, provenance, [
        suite, panel, system, models, recipe_id, split_part(shard, '/', 2),
        (SELECT string_agg(metric || definition ORDER BY metric) FROM metrics WHERE run = run_status.run)
    ]::VARCHAR
    FROM run_status WHERE shard IS NOT NULL AND finished IS NOT NULL ORDER BY started, run
"""
JOINED_SHARDS_QUERY = "SELECT unnest(provenance ->> '$.shards[*].run') FROM run_status"


class _Shard(NamedTuple):
    run: str
    shard: str  # such as "2/16"
    system: str
    suite_size: int
    failure_count: int
    provenance: dict[str, Any]

    @property
    def code(self) -> dict[str, str]:
        """The hash of each source file by its relative path, and the fingerprint of each part."""
        fingerprints = {name: part["fingerprint"] for name, part in self.provenance.get("parts", {}).items()}
        return fingerprints | self.provenance.get("sources", {})


def join_shards(connection: Any) -> list[str]:
    """Join the latest finished shards that have equal settings and code and cover a suite. Return the new run ids."""
    jobs = defaultdict(list)
    for run, shard, system, size, failure_count, provenance, job in connection.execute(_SHARD_QUERY).fetchall():
        jobs[job].append(_Shard(run, shard, system, size, failure_count, json.loads(provenance)))
    joined_ids = []
    for shards in jobs.values():
        shards_by_code = defaultdict(list)
        for shard in shards:
            shards_by_code[frozenset(shard.code.items())].append(shard)
        shard_sets = [latest for group in shards_by_code.values() if (latest := _select_full_set(group))]
        joined_ids += [run_id for shard_set in shard_sets if (run_id := _join_set(connection, shard_set))]
        if not shard_sets and (mixed_set := _select_full_set(shards)):
            _warn_of_different_code(mixed_set)
    return joined_ids


def _select_full_set(shards: Sequence[_Shard]) -> list[_Shard]:
    """Return the latest of `shards` for each index, oldest first, or nothing if an index is missing."""
    latest_shards = {shard.shard: shard for shard in shards}
    if len(latest_shards) < int(shards[0].shard.partition("/")[2]):
        return []
    return [shard for shard in shards if latest_shards[shard.shard] is shard]


def _warn_of_different_code(shards: Sequence[_Shard]) -> None:
    codes = [shard.code for shard in shards]
    names = sorted(name for name in set().union(*codes) if len({code.get(name) for code in codes}) > 1)
    shard_list = ", ".join(f"{shard.shard} (run {shard.run})" for shard in shards)
    log.warning(
        f"The shards {shard_list} of {shards[0].system} are not joined, since their code differs in: "
        f"{', '.join(names)}. Run them again from the same code."
    )


def _join_set(connection: Any, shards: Sequence[_Shard]) -> str | None:
    """Return the joined run's id, or None if it exists already or `shards` do not have every trial exactly once."""
    shard_ids, last = [shard.run for shard in shards], shards[-1]
    query = "SELECT count(*), count(DISTINCT trial) FROM outputs WHERE list_contains(?, run)"
    if connection.execute(query, [shard_ids]).fetchone() != (last.suite_size, last.suite_size):
        return None
    run_id = compute_digest(sorted(shard_ids))[:12]
    is_new = not connection.execute("FROM runs WHERE run = ?", [run_id]).fetchall()
    if is_new:
        origins = [{"run": shard.run, "shard": shard.shard, **shard.provenance} for shard in shards]
        connection.execute(  # one microsecond later, so that it is ordered after its shards
            """
            INSERT INTO runs SELECT * REPLACE (
                ? AS run, NULL AS shard, ? AS provenance, started + INTERVAL 1 MICROSECOND AS started
            ) FROM runs WHERE run = ?
            """,
            [run_id, json.dumps(last.provenance | {"shards": origins}), last.run],
        )
        for table in RUN_TABLES[1:]:
            connection.execute(
                f"INSERT INTO {table} SELECT * REPLACE (? AS run) FROM {table} WHERE list_contains(?, run)",
                [run_id, [last.run] if table in _WHOLE_SUITE_TABLES else shard_ids],
            )
    if not any(shard.failure_count for shard in shards):  # otherwise they stay, to be joined with a retry
        delete_runs(connection, shard_ids)
    return run_id if is_new else None
