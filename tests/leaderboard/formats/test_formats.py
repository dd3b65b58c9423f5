"""CSV, JSON, Markdown and LaTeX."""

import csv
import io
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from helpers import make_noise_suite, parse_rows, write_text
from tse_bench import Report
from tse_bench.contracts.tables import Number, Table, build_columns
from tse_bench_leaderboard.formats import text

BOARD_COMMAND = "leaderboard --judges scripted --format"


@pytest.mark.slow
def test_every_format_shows_the_same_estimates(cli, scripted):
    [json_row] = [row for row in parse_rows(cli(BOARD_COMMAND, "json")) if row["system"] == "bsrnn-tse"]
    estimate = json_row["metrics"]["wrong-speaker"]
    assert estimate["low"] < estimate["mean"] == pytest.approx(100 * 10 / 48)
    record = next(
        row for row in csv.DictReader(io.StringIO(cli(BOARD_COMMAND, "csv").stdout)) if row["system"] == "bsrnn-tse"
    )
    assert [float(record[f"wrong-speaker{suffix}"]) for suffix in ("", "_low", "_high")] == [
        estimate[key] for key in ("mean", "low", "high")
    ]
    for output_format in "wide", "markdown", "latex":
        assert all(
            f"{estimate[key]:.2f}" in cli(BOARD_COMMAND, output_format).stdout for key in ("mean", "low", "high")
        )


def test_special_characters_in_system_name_are_escaped(cli, scripted):
    assert scripted.odd_name in cli(f"{BOARD_COMMAND} wide --metric wer").stdout  # more columns would wrap the name
    assert f"'{scripted.odd_name}" in [
        row["system"] for row in csv.DictReader(io.StringIO(cli(BOARD_COMMAND, "csv").stdout))
    ]
    html = MarkdownIt().enable("table").render(cli(BOARD_COMMAND, "markdown").stdout)
    assert f"<td>{scripted.odd_name.replace('<', '&lt;').replace('>', '&gt;')}</td>" in html


def test_values_tied_after_rounding_are_all_bold(cli, scripted):
    scripted("again", "cdcs-5")
    table = cli(f"{BOARD_COMMAND} markdown --metric wer --system again --system cdcs-5 --system qwen-ud").stdout
    assert [line.split(" | ")[1] for line in table.splitlines() if " | **" in line] == ["cdcs-5", "again"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(cli, scripted):
    commands = [
        "leaderboard --by snr",
        "compare bsrnn-tse cdcs-5",
        "claims",
        "paper table2a",
        "list all",
        "trials m0-0 --judges scripted",
    ]
    body = "".join(cli(command, "--format", "latex").stdout for command in commands)
    assert r"$\downarrow$" in body and r"\mathbf" in body
    write_text(
        "t.tex", "\\documentclass{article}\\usepackage{booktabs,graphicx}\\begin{document}\n" + body + "\\end{document}"
    )
    process = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"], capture_output=True)
    assert process.returncode == 0, process.stdout[-1500:]


@pytest.mark.slow
@pytest.mark.parametrize("tag", ["system", "rank", "table", "si-sdr_low"])
def test_tag_that_collides_with_a_column_is_prefixed(cli, bench, tag):
    suite = make_noise_suite(4)
    trials = [trial.model_copy(update={"tags": {tag: trial.tags["condition"]}}) for trial in suite.trials]
    bench.run("mixture", suite=suite.model_copy(update={"trials": trials}), metrics=["si-sdr"])

    records = list(csv.DictReader(io.StringIO(cli("leaderboard --format csv --by", tag).stdout)))
    assert [(record[f"tag_{tag}"], record["system"], record["rank"]) for record in records] == [
        (value, "mixture", "1") for value in ("all", "clean", "noisy")
    ]
    rows = parse_rows(cli("leaderboard --format json --by", tag))
    assert [(row["slice"].get(tag), row["system"]) for row in rows[1:]] == [("clean", "mixture"), ("noisy", "mixture")]


def test_duplicate_column_names_get_unique_csv_headers():
    table = Table("t", build_columns("Rank", "Rank"), [[[Number(1), Number(7)]]])
    assert text.format_csv(Report([table], {})) == "rank,rank_,table\n1,7,t\n"
