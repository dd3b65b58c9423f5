"""A system that is a program in its own environment."""

import json
import sys
from pathlib import Path

import pytest

from helpers import make_noise_suite, write_text
from tse_bench_plugins.extractors.command_lines import split_command

PROGRAM = """
    import csv, pathlib, shutil, sys
    input_list, outputs = map(pathlib.Path, sys.argv[1:3])
    rows = list(csv.DictReader(input_list.open()))
    with open("log", "a") as log:
        print(len(rows), *rows[0], len(list(input_list.parent.rglob("*.wav"))), *sys.argv[3:], file=log)
    for row in rows[:{output_count}]:
        shutil.copy(row["mixture"], outputs / (row["id"] + ".wav"))
    sys.exit({status})
"""


def write_list_recipe(extra_settings="", output_count=None, status=0):
    write_text("my system/infer.py", PROGRAM.format(output_count=output_count, status=status))
    command_line = json.dumps(f"'{sys.executable}' infer.py {{list}} {{outputs}} '; $HOME'")
    return write_text("my system/mine.toml", f'[extractor]\nuse = "command"\nrun = {command_line}\n{extra_settings}')


def test_command_runs_once_per_suite_without_references_or_shell(bench):
    board = bench.run(write_list_recipe(), limit=12, metrics=["si-sdri"])
    assert (board.complete, board.rows[0].metrics["si-sdri"].mean) == (True, 0)
    assert Path("my system/log").read_text() == "12 id mixture enrollment 24 ; $HOME\n"


def test_command_has_no_rtf_since_its_time_includes_loading(bench):
    board = bench.run(write_list_recipe("[extractor.view]\nuse = 'early'"), "mixture", limit=2, metrics=["rtf"])
    [rescored] = bench.rescore(metrics=["rtf"])
    for result in board, rescored:
        assert result.complete
        assert result.row("mine").metrics["rtf"].mean is None
        assert result.row("mixture").metrics["rtf"].mean > 0


@pytest.mark.slow
def test_command_is_not_cached_even_with_declared_files(bench):
    for extra_settings in "", "", 'files = ["infer.py"]', 'files = ["infer.py"]':
        bench.run(write_list_recipe(extra_settings), limit=2, metrics=["si-sdri"])
    assert len(Path("my system/log").read_text().splitlines()) == 4


@pytest.mark.parametrize(("status", "failed", "message"), [(3, 12, "exited with status 3"), (0, 3, "wrote 0 files")])
def test_nonzero_exit_fails_all_trials_and_missing_output_fails_one(bench, status, failed, message):
    [row] = bench.run(write_list_recipe(output_count=9, status=status), limit=12, metrics=["si-sdri"]).rows
    assert (row.trials, row.failed) == (12, failed)
    assert message in bench.results.query("FROM failures")[0]["failure"]
    assert len(Path("my system/log").read_text().splitlines()) == 1


def test_missing_program_is_named_in_the_error(cli):
    write_text("gone.toml", 'extractor = { use = "command", run = "no-such-program {list} {outputs}" }')
    assert (
        "'no-such-program' could not be started"
        in cli("run --system gone.toml --limit 4 --metric si-sdr", status=1).stderr
    )


def write_recipe(path, run, extra_settings=""):
    return write_text(path, f'[extractor]\nuse = "command"\nrun = {json.dumps(run)}\n{extra_settings}')


def run_and_match_target(bench, *recipes):
    """Return whether each recipe's output equals the target."""
    board = bench.run(*recipes, suite=make_noise_suite(1), metrics=["si-sdr"])
    assert board.complete
    return [board.row(recipe.stem).metrics["si-sdr"].mean > 30 for recipe in recipes]


def test_script_resolves_from_recipe_directory_and_edits_take_effect(bench):
    write_text("a/infer.sh", 'cp "$2" "$3"')
    write_text("b/infer.sh", 'cp "$1" "$3"')
    write_text("best.pt", "")
    command_line = "sh infer.sh {mixture} {enrollment} {output}"
    for extra_settings in "", 'files = ["../best.pt"]':
        recipes = (
            write_recipe("a/a.toml", command_line, extra_settings),
            write_recipe("b/b.toml", command_line, extra_settings),
        )
        assert run_and_match_target(bench, *recipes) == [True, False]
    write_text("b/infer.sh", 'cp "$2" "$3"')
    assert run_and_match_target(bench, *recipes) == [True, True]


def test_command_reads_kaldi_lists_and_writes_to_subdirectory(bench):
    write_text("infer.sh", 'mkdir "$3/wav"; while read -r id file; do cp "$file" "$3/wav/$id.wav"; done < "$2"')
    assert run_and_match_target(
        bench, write_recipe("scp.toml", "sh infer.sh {mixture_scp} {enrollment_scp} {outputs}")
    ) == [True]


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        (r"C:\envs\tse\python.exe src\new.py {list}", [r"C:\envs\tse\python.exe", r"src\new.py", "{list}"]),
        (r'"C:\Program Files\run.exe" \\server\share', [r"C:\Program Files\run.exe", r"\\server\share"]),
        (r'my\ script "say \"so\""', ["my script", 'say "so"']),
    ],
)
def test_split_command_preserves_windows_backslashes(command_line, expected):
    assert split_command(command_line) == expected
