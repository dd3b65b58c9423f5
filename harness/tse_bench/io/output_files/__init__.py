"""Finding each trial's audio among the files that a system wrote elsewhere."""

from .matching import match_outputs, match_separated

__all__ = ["match_outputs", "match_separated"]
