"""Measuring what a system costs: parameters, multiply-accumulate operations (MACs), memory, look-ahead and speed."""

from .measurement import profile_systems

__all__ = ["profile_systems"]
