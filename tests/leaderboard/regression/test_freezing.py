"""Freezing into an existing table."""

import re
import tomllib
from pathlib import Path

import pytest

from helpers import make_noise_suite, write_text

TABLE = Path("t.toml")


def read_values():
    return {
        (row["system"], metric): value
        for board in tomllib.loads(TABLE.read_text())["boards"]
        for row in board["rows"]
        for metric, value in row["values"].items()
    }


def edit_table(pattern, replacement):
    text, replacement_count = re.subn(pattern, replacement, TABLE.read_text())
    assert replacement_count
    return write_text(TABLE, text).read_text()


def test_freezing_writes_through_a_symbolic_link(cli, scripted):
    Path("link.toml").symlink_to(TABLE)
    cli("freeze link.toml --metric si-sdr")
    assert Path("link.toml").is_symlink()
    assert ("cdcs-5", "si-sdr") in read_values()


@pytest.mark.slow
def test_freezing_one_system_changes_only_its_values(cli, scripted):
    cli("freeze t.toml --metric si-sdr --metric wer --tolerance si-sdr=0.3")
    edit_table(r"(?m)^(wer = .*|system = .*|suite = .*)$", r"\1  # inline comment")
    original_text = edit_table(r"\[\[boards.rows\]\]", "# row comment\n[[boards.rows]]")
    original_values = read_values()
    cli("freeze t.toml --system cdcs-5 --metric wer")
    assert TABLE.read_text() == original_text

    scripted("cdcs-5", "bsrnn-tse"), scripted("qwen-ud", "qwen-fixed-csg")
    cli("freeze t.toml --system cdcs-5 --metric si-sdr --metric wer")
    changed_values = {key: value for key, value in read_values().items() if value != original_values[key]}
    assert {system for system, _ in changed_values} == {"cdcs-5"}
    assert changed_values["cdcs-5", "si-sdr"] == original_values["bsrnn-tse", "si-sdr"]
    assert re.findall("#.*", TABLE.read_text()) == re.findall("#.*", original_text)
    cli("check t.toml --system cdcs-5")
    cli("check t.toml --system qwen-ud", status=1)


def test_new_metrics_rows_slices_and_boards_are_appended(cli, scripted):
    cli("freeze t.toml --system cdcs-5 --metric wer")
    cli("freeze t.toml --system qwen-ud --judges second --metric wer")
    cli("freeze t.toml --system cdcs-5 --system bsrnn-tse --metric si-sdr --by condition")
    cli("freeze t.toml --system cdcs-5 --metric wer --tolerance wer=7")
    values = read_values()
    assert set(values) == {("cdcs-5", "wer"), ("cdcs-5", "si-sdr"), ("bsrnn-tse", "si-sdr"), ("qwen-ud", "wer")}
    assert (values["cdcs-5", "wer"]["tolerance"], values["qwen-ud", "wer"]["tolerance"]) == (7, 0.5)
    cli("check t.toml")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["suite_fingerprint", "judges_fingerprint", "si-sdr"])
def test_retained_values_are_never_attributed_to_a_changed_suite_panel_or_metric(cli, bench, key):
    write_text("copy.toml", 'extractor = "mixture"')
    bench.run("mixture", "copy.toml", suite=make_noise_suite(1), metrics=["si-sdr"])
    cli("freeze t.toml --tolerance si-sdr=0.3")
    outdated_text = edit_table(rf'{key} = ".*"', f'{key} = "outdated"')
    assert "copy, si-sdr" in cli("freeze t.toml --system mixture", status=2).stderr
    assert TABLE.read_text() == outdated_text
    cli("freeze t.toml")
    assert [value["tolerance"] for value in read_values().values()] == [0.3, 0.3]
    cli("check t.toml")
