"""Queries of stored runs, trials and per-trial values."""

from .._database.profiles import Profile
from .._database.runs import StoredMetric, StoredRun

__all__ = ["Profile", "StoredMetric", "StoredRun"]
