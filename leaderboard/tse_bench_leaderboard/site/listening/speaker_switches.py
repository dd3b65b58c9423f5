"""The three tests of whether an output followed the interferer, which need not agree."""

from collections.abc import Mapping
from typing import NamedTuple

# Each test's metric, and what it compares.
SWITCH_TESTS = {"wrong-speaker": "waveform (SI-SDR)", "a-sw": "voice (A-sw.)", "c-sw": "words (C-sw.)"}
SWITCHED = 100  # the value of such a metric on a trial where it finds the interferer


class Badge(NamedTuple):
    """A label on an output. Unless `is_certain`, it has a weaker colour."""

    text: str
    is_certain: bool = True


def build_switch_badge(values: Mapping[str, float]) -> Badge | None:
    """Return a badge that names the tests that detect a switch in `values` by metric, or None if none does."""
    positive_tests = [test for name, test in SWITCH_TESTS.items() if values.get(name) == SWITCHED]
    if not positive_tests:
        return None
    if negative_tests := [
        test.split()[0] for name, test in SWITCH_TESTS.items() if name in values and test not in positive_tests
    ]:
        return Badge(
            f"Wrong speaker by {' and '.join(positive_tests)}, but not by {' or '.join(negative_tests)}",
            is_certain=False,
        )
    *other_tests, last_test = positive_tests
    test_list = f"{', '.join(other_tests)} and {last_test}" if other_tests else last_test
    return Badge(f"Wrong speaker by {test_list}")
