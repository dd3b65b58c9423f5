"""Comparing systems trial by trial."""

from .compare import Comparison, compare_systems

__all__ = ["Comparison", "compare_systems"]
