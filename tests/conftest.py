import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tse_bench import Bench
from tse_bench.cli import main

if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core; torch reads this when it is imported
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Each test works in an empty directory, so it has its own default workspace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TSE_BENCH_WORKSPACE", raising=False)
    monkeypatch.delenv("COLUMNS", raising=False)  # tables would wrap at the width of the developer's terminal
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def remove_lazy_modules():
    """SpeechBrain's lazy modules raise on attribute access, and Hypothesis inspects every loaded module."""
    if utilities := sys.modules.get("speechbrain.utils.importutils"):
        for name in [name for name, module in sys.modules.items() if issubclass(type(module), utilities.LazyModule)]:
            del sys.modules[name]


@pytest.fixture(scope="session")
def reference():
    """Real speech and published results that may not be redistributed: see CONTRIBUTING.md."""
    if not (directory := os.environ.get("TSE_BENCH_REFERENCE")):
        pytest.skip("needs real recordings: set TSE_BENCH_REFERENCE")
    return Path(directory)


@pytest.fixture
def bench():
    return Bench(progress=False)


@pytest.fixture
def cli():
    """Run a command in this process, and check its exit status."""

    def invoke(command_line, *arguments, status=0):
        result = CliRunner().invoke(main, [*command_line.split(), *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
