"""Freezing results, and checking later runs against them."""

from .checking import CheckOutcome, CheckResult, check_results
from .freezing import freeze_results

__all__ = ["CheckOutcome", "CheckResult", "check_results", "freeze_results"]
