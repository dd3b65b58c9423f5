"""The runs in leaderboard/results, and the tables that the docs make of them."""

import re
import shlex

import pytest

from helpers import ROOT
from tse_bench import Bench

pytestmark = pytest.mark.slow

RESULTS = ROOT / "leaderboard" / "results"
# A comment gives a command, and the block after it is the whole or a part of what that prints.
DOCUMENTED_OUTPUTS = [
    pytest.param(command, block, id=f"{page}: {command[:50]}")
    for page in ("README.md", "docs/leaderboard.md")
    for command, block in re.findall(r"(?s)<!-- tse-bench (.*?) -->\n(.*?)\n\n", (ROOT / page).read_text("utf-8"))
]


@pytest.fixture(scope="module")
def published_bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("published"))
    bench.import_runs(RESULTS)
    return bench


def test_every_run_is_complete_and_on_test(published_bench):
    runs = published_bench.results.runs()
    assert {(run.status, run.split) for run in runs} == {("complete", "test")}
    assert len(DOCUMENTED_OUTPUTS) > 5


@pytest.mark.parametrize(("command", "block"), DOCUMENTED_OUTPUTS)
def test_documented_table_matches_command_output(cli, published_bench, command, block):
    assert (
        block in cli("", *shlex.split(command), "--format", "markdown", "--workspace", published_bench.workspace).stdout
    )
