"""After any sequence of edits, results and `check` statuses equal those of an empty workspace."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from helpers import get_metric_values, make_noise_suite, write_text
from tse_bench import Bench
from tse_bench.cli import main

PLUGIN = """
import os, pathlib, tse_bench
import network

class Model:
    def __init__(self):
        paths = map(pathlib.Path, ["best.pt", "config.yaml"])
        settings = [{code}, network.GAIN, os.environ["TEST_GAIN"], *(path.read_text() for path in paths)]
        self.gain = sum(float(value) / 2**index for index, value in enumerate(settings))

    def extract(self, mixture, enrollment):
        return mixture + self.gain * enrollment

@tse_bench.hookimpl
def register_extractors(register):
    register("model", Model, {keywords})
"""
INPUTS = ["code", "module", "config", "checkpoint", "environment"]


class EditedSystem(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.exit_stack = contextlib.ExitStack()
        directory = self.exit_stack.enter_context(tempfile.TemporaryDirectory())
        self.exit_stack.enter_context(contextlib.chdir(directory))
        self.exit_stack.callback(os.environ.pop, "TEST_GAIN", None)

    def teardown(self):
        self.exit_stack.close()

    @initialize(keywords=st.sampled_from(["files=['best.pt']", "version='1'", ""]))
    def create_and_freeze(self, keywords):
        self.keywords = keywords
        for name in INPUTS:
            self.write_input(name, 0)
        self.run_system("results")
        assert CliRunner().invoke(main, ["freeze", "frozen.toml", "--workspace", "results"]).exit_code == 0

    @rule(edits=st.dictionaries(st.sampled_from(INPUTS), st.integers(0, 1), min_size=1, max_size=2))
    def edit_and_compare(self, edits):
        for name, value in edits.items():
            self.write_input(name, value)
        shutil.rmtree("empty", ignore_errors=True)
        assert self.run_system("results") == self.run_system("empty")
        assert self.run_check("results") == self.run_check("empty")

    def write_input(self, name, value):
        match name:
            case "code":
                write_text("plugin.py", PLUGIN.format(code=value, keywords=self.keywords))
            case "module":
                write_text("network.py", f"GAIN = {value}")
            case "config":
                write_text("config.yaml", str(value))
            case "checkpoint":
                write_text("best.pt", str(value))
            case "environment":
                os.environ["TEST_GAIN"] = str(value)

    def run_system(self, workspace):
        bench = Bench(workspace, plugins=[Path("plugin.py")], progress=False)
        [row] = bench.run("model", suite=make_noise_suite(1), metrics=["si-sdr"]).rows
        return row.metrics, get_metric_values(bench, "si-sdr")

    def run_check(self, workspace):
        result = CliRunner().invoke(main, ["check", "frozen.toml", "--workspace", workspace, "--format", "json"])
        return result.exit_code, [cell["status"] for cell in json.loads(result.stdout)["cells"]]


TestEditedSystem = pytest.mark.slow(EditedSystem.TestCase)
TestEditedSystem.settings = settings(
    settings.get_profile("quick"), max_examples=3, stateful_step_count=5, phases=[Phase.generate]
)
