"""The key under which results are cached across commands."""

import functools
import sys
from pathlib import Path

from ..utils.digests import compute_digest

# Increment when the harness changes how audio is read, what a part receives, or the format of a cache record.
CACHE_VERSION = 3


def compute_cache_key(*dependencies: object) -> str:
    """A hash of `dependencies`, which must be JSON values, of `CACHE_VERSION` and of the library versions."""
    return compute_digest(CACHE_VERSION, hash_library_versions(), dependencies)


@functools.cache
def hash_library_versions() -> str:
    """A hash of Python's version and of each installed distribution's name and version. It imports none of them."""
    distributions = {path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")}
    return compute_digest(sys.version_info[:3], sorted(distributions))
