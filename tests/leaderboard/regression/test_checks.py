"""Freezing and checking."""

import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest

from helpers import make_noise_suite, write_text
from tse_bench_leaderboard.analysis import frozen_tables


def count_statuses(cli, line, status):
    return Counter(
        cell["status"] for cell in json.loads(cli(f"check {line} --format json", status=status).stdout)["cells"]
    )


@pytest.mark.slow
def test_check_passes_until_a_value_drifts(cli, scripted):
    cli("freeze t.toml --tolerance si-sdr=0")
    assert "PASSED" in cli("check t.toml").stdout
    scripted("cdcs-5", "bsrnn-tse")  # under the same name, with other parts

    line = re.search(r"cdcs-5 +wrong-speaker .*", cli("check t.toml --junit out/j.xml", status=1).stdout)[0]
    assert line.split()[2:] == ["6.250", "20.833", "14.583", "0.500", "drifted"]
    failed_classes = {
        test_case.get("classname") for test_case in ElementTree.parse("out/j.xml").iter("testcase") if len(test_case)
    }
    assert failed_classes == {"scripted.cdcs-5"}
    cli("check t.toml --system bsrnn-tse")


@pytest.mark.slow
def test_absent_incomplete_and_incomparable_results_never_pass(cli, scripted):
    cli("freeze t.toml --system cdcs-5 --metric si-sdr --metric wer")
    assert count_statuses(cli, "t.toml --workspace empty", 1) == {"absent": 2}

    scripted("cdcs-5", 'extractor = "mixture"', metrics=["si-sdr"])
    assert count_statuses(cli, "t.toml --metric wer", 1) == {"absent": 1}

    scripted("cdcs-5", 'extractor = { use = "command", run = "false {list} {outputs}" }')
    assert count_statuses(cli, "t.toml", 1) == {"incomplete": 2}
    assert "Incomplete runs cannot be frozen" in cli("freeze u.toml", status=2).stderr

    cli("delete", *(run["run"] for run in json.loads(cli("runs --format json").stdout)["runs"]))
    scripted("cdcs-5", "cdcs-5", suite=make_noise_suite(3, name="scripted"))
    assert "other content in the suite 'scripted'" in cli("check t.toml", status=1).stdout


def test_unmatched_filter_error_names_its_values(cli):
    assert "no values for: system cdcs5." in cli("check demo --system cdcs-5 --system cdcs5", status=2).stderr
    assert "no values for: suite other." in cli("check demo --suite other", status=2).stderr


def test_freeze_preserves_tolerances_and_unrelated_files(cli, bench, scripted):
    cli("freeze t.toml --metric wer --tolerance wer=7"), cli("freeze t.toml --metric wer")
    assert {row.values["wer"].tolerance for row in frozen_tables.load_frozen_table(bench, "t.toml").boards[0].rows} == {
        7
    }
    assert "not a frozen table" in cli("freeze", write_text("pyproject.toml", "[project]"), status=2).stderr
    assert Path("pyproject.toml").read_text() == "[project]"


@pytest.mark.parametrize(
    "substitution",
    [(r"tolerance = [\d.]+", "tolerance = inf"), (r"(?s)\[\[boards.*", "boards = []"), ("values", "valeus")],
)
def test_table_that_cannot_fail_is_rejected(cli, scripted, substitution):
    cli("freeze t.toml")
    write_text("t.toml", re.sub(*substitution, Path("t.toml").read_text()))
    assert "not a frozen table" in cli("check t.toml", status=2).stderr


def test_paper_table_requires_the_papers_suite_judges_and_models(cli, scripted):
    output = " ".join(cli("check paper", status=1).stdout.split())
    assert "the suite 'scripted', not 'libri2mix-clean test'; the judges 'scripted', not 'paper'" in output
    assert "drifted" not in count_statuses(cli, "paper --doubtful", 1)

    with duckdb.connect("tse-results/results.duckdb") as connection:
        connection.execute(
            "UPDATE suites SET name = 'libri2mix-pooled', split = 'test', title = 'libri2mix-pooled test'"
        )
        connection.execute("UPDATE runs SET models = 'paper', panel_name = 'paper' WHERE panel_name = 'scripted'")
    pooled = "paper --suite libri2mix-pooled --split test --system cdcs-5"
    assert count_statuses(cli, pooled, 1) == {"skipped": 14}
    assert count_statuses(cli, f"{pooled} --doubtful", 1)["drifted"] == 8
    assert "Reported in the paper" in cli("paper table1").stdout


def test_built_in_paper_table_matches_reference(bench, reference):
    reported = json.loads((reference / "paper/tables.json").read_bytes())
    clean, noisy, *table_2_boards = frozen_tables.load_frozen_table(bench, "paper").boards
    for board, name in (clean, "table1_clean"), (noisy, "table1_noisy"):
        assert [[cell.value for cell in row.values.values()] for row in board.rows] == [
            list(row.values()) for row in reported[name]["rows"].values()
        ]
    for board, name in zip(table_2_boards, ["clean_dev", "clean_test", "noisy_dev", "noisy_test"], strict=False):
        assert all(board.rows[0].values[pool].value == row[name] for pool, row in reported["table2a"]["rows"].items())


@pytest.mark.slow
def test_demo_check_fails_without_selection_or_grounding(cli):
    """With the real models. `.ci/run` checks that it passes with both on."""
    write_text("a.toml", 'name = "cdcs-5"\nbase = "bsrnn-tse"')
    write_text("b.toml", 'name = "qwen-fixed-csg"\nbase = "qwen-fixed-csg"\ngrounding = false')
    cli("run --system a.toml --system b.toml --system bsrnn-tse --metric si-sdr --metric dnsmos-p808")
    assert count_statuses(cli, "demo --system bsrnn-tse --metric si-sdr --metric dnsmos-p808", 0) == {"passed": 2}
    assert count_statuses(cli, "demo --system cdcs-5 --metric si-sdr", 1) == {"drifted": 1}
    assert count_statuses(cli, "demo --system qwen-fixed-csg --metric dnsmos-p808", 1) == {"drifted": 1}
