"""The command line as a program: its standard output, its suites' options and its completion."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers import parse_rows, write_text
from tse_bench.cli import main

NOISY = """
    import atexit, ctypes, os, subprocess, sys, tse_bench

    print("at import")
    atexit.register(print, "at exit")

    class Noisy:
        def extract(self, mixture, enrollment):
            subprocess.run([sys.executable, "-c", "print('a child')"])
            os.write(1, b"the descriptor")
            print("the original", file=sys.__stdout__)
            if os.name == "posix":
                ctypes.CDLL(None).printf(b"buffered by C")
            return mixture

    @tse_bench.hookimpl
    def register_extractors(register):
        register("noisy", Noisy)
"""

LOGGER = """
    import tse_bench

    class Logger:
        def __init__(self):
            self.log, self.cycle = open("log.txt", "w"), self

        def extract(self, mixture, enrollment):
            self.log.write("extracted")
            return mixture

        def __del__(self):
            self.log.close()

    @tse_bench.hookimpl
    def register_extractors(register):
        register("logger", Logger)
"""

SUITE = """
    from typing import Literal
    import pydantic, tse_bench

    class SuiteOptions(tse_bench.Options):
        how_many: Literal[1, 2] = pydantic.Field(description="The number of trials.")
        only: list[str] = []
        reverse: bool = False

    def make_suite(options):
        trials = tse_bench.Bench().suite(limit=options.how_many).trials
        return tse_bench.Suite(name=f"{options.only} {options.reverse}", trials=trials)

    @tse_bench.hookimpl
    def register_suites(register):
        register("mine", make_suite, options=SuiteOptions)
"""


@pytest.mark.slow
def test_plugin_output_is_redirected_to_stderr():
    write_text("noisy.py", NOISY)
    line = "-m tse_bench run --plugin noisy.py --system noisy --limit 1 --metric si-sdr --format json"
    process = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["rows"][0]["complete"]
    assert all(text in process.stderr for text in ("at import", "at exit", "a child", "the descriptor", "the original"))


def test_nothing_follows_the_results_when_an_extension_checks_for_leaks_at_exit():
    if not importlib.util.find_spec("triton"):
        pytest.skip("needs triton, whose bindings report the objects that are alive at exit")
    write_text("imports_triton.py", SUITE + "    import triton")
    line = "-m tse_bench list suites --plugin imports_triton.py --format json"
    process = subprocess.run(
        [sys.executable, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True
    )
    assert "mine" in [suite["name"] for suite in json.loads(process.stdout)["suites"]]


@pytest.mark.slow
def test_a_plugins_objects_are_finalised_at_exit():
    write_text("logger.py", LOGGER)
    line = "-m tse_bench run --plugin logger.py --system logger --limit 1 --metric si-sdr"
    subprocess.run([sys.executable, *line.split()], capture_output=True, check=True)
    assert Path("log.txt").read_text() == "extracted"


def test_plugin_suite_adds_command_line_options(cli):
    write_text("mine.py", SUITE)
    run = "run --system mixture --metric si-sdr --format json --plugin=mine.py"
    [row] = parse_rows(cli(f"{run} --suite mine --how-many 2 --only a --only b --reverse"))
    assert (row["trials"], row["suite"]) == (2, "['a', 'b'] True")
    assert "The number of trials. For mine." in " ".join(cli("score --plugin mine.py --help").stdout.split())
    assert "needs --how-many" in cli(f"{run} --suite mine", status=2).stderr
    assert "'demo' takes no --how-many" in cli(f"{run} --how-many 1", status=2).stderr


@pytest.mark.slow
def test_only_first_run_suggests_next_command(cli):
    first, second = (cli("run --system mixture --limit 1 --metric si-sdr") for _ in range(2))
    assert "To hear" not in second.stderr
    assert first.output.endswith(first.stdout)
    cli(first.stderr.splitlines()[-1].partition("tse-bench ")[2])


def test_tab_completes_commands_and_registered_names(cli):
    def get_completions(line):
        env = {"_TSE_BENCH_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [
            item.partition(",")[2] for item in CliRunner().invoke(main, prog_name="tse-bench", env=env).stdout.split()
        ]

    assert "_TSE_BENCH_COMPLETE=zsh_complete" in cli("completion zsh").stdout
    assert get_completions("tse-bench lead") == ["leaderboard"]
    assert get_completions("tse-bench run --system cdcs-pl") == ["cdcs-plus"]
    assert get_completions("tse-bench score out --metric si-") == ["si-sdr", "si-sdri"]
    assert get_completions("tse-bench compare cdcs-pl") == ["cdcs-plus"]
    cli("run --limit 1 --metric si-sdr --system", write_text("mine.toml", 'extractor = "mixture"'))
    assert get_completions("tse-bench compare cdcs-5 mi") == ["mine"]
    assert get_completions("tse-bench trials --worst si") == ["si-sdr"]


def test_help_gives_whole_sentences_and_a_misspelt_command_gets_a_suggestion(cli):
    assert "...\n" not in cli("--help").stdout.partition("Commands:")[2]
    assert "Did you mean 'table'" in cli("tabel", status=2).stderr


@pytest.mark.slow
def test_unknown_system_with_from_suggests_import(cli):
    cli("run --system mixture --limit 1 --metric si-sdr")
    cli("export old.parquet")
    assert "tse-bench import old.parquet" in cli("compare mixture mine --from old.parquet", status=2).stderr
