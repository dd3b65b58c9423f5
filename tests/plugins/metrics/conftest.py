from types import SimpleNamespace

import pytest

from tse_bench import RATE
from tse_bench.audio.samples import is_silent


def name_interferers(values):
    """Key `values` by the clip names `interferer`, `interferer2` and so on."""
    return {f"interferer{number if number > 1 else ''}": value for number, value in enumerate(values, 1)}


@pytest.fixture(scope="session")
def make_trial():
    """Return a factory of trial stubs from an output, a target and any interferers. The mixture is their sum."""

    def create_stub(output, target, *interferers, rate=RATE):
        interferers_by_name = name_interferers(interferers)
        clips = {"output": output, "target": target, "mixture": sum(interferers, target)}
        return SimpleNamespace(**clips, interferers=interferers_by_name, rate=rate, silent=is_silent(output))

    return create_stub


@pytest.fixture(scope="session")
def make_judged_trial():
    """Return a factory of trial stubs from a judge's results for the output, the target and any interferers."""

    def create_stub(output, target="", *interferers, text="", language="en", silent=False):
        interferers_by_name = name_interferers(interferers)
        judge_outputs = {"output": output, "target": target, **interferers_by_name}
        attributes = {"interferers": interferers_by_name, "text": text, "language": language, "silent": silent}
        return SimpleNamespace(**attributes, verdict=lambda judge, clip="output": judge_outputs[clip])

    return create_stub
