"""The table `profiles`: the costs of recipes, and the runs to which they apply."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..contracts.costs import Cost
from .connection import insert_rows, open_transaction
from .runs import StoredRun

type ProfileKey = tuple[str, str, frozenset[tuple[str, str]]]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The costs of one system: a row of the table `profiles`."""

    profile: str
    made: datetime
    system: str
    recipe_id: str
    fingerprints: dict[str, str]
    """By part. They cover its weights, and its version or source."""
    inputs: str
    """A description of the audio on which it was measured."""
    costs: dict[str, Cost]

    @property
    def key(self) -> ProfileKey:
        return self.system, self.recipe_id, frozenset(self.fingerprints.items())


def get_profile_key(run: StoredRun) -> ProfileKey:
    """Return the `key` of the profiles that apply to `run`."""
    return run.system, run.recipe_id, frozenset((name, part["fingerprint"]) for name, part in run.parts.items())


def read_profiles(connection: Any) -> dict[ProfileKey, Profile]:
    """Return the latest profile for each key."""
    cursor = connection.execute("FROM profiles ORDER BY made, profile")
    names = [name for name, *_ in cursor.description]
    rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    for row in rows:
        row["costs"] = {cost["name"]: Cost(**cost) for cost in row["costs"]}
    profiles = [Profile(**row) for row in rows]
    return {profile.key: profile for profile in profiles}


def write_profile(workspace: Path, profile: Profile) -> None:
    """Store `profile` as the latest, even if the clock of an imported one was ahead."""
    with open_transaction(workspace) as connection:
        [(latest,)] = connection.execute("SELECT max(made) FROM profiles").fetchall()
        made = max(profile.made, (latest or datetime.min) + timedelta(microseconds=1))
        costs = [asdict(cost) for cost in profile.costs.values()]
        insert_rows(connection, "profiles", [vars(profile) | {"made": made, "costs": costs}])
