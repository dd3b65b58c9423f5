"""What the terminal shows, at several widths."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import NOISY_EXPORT
from tse_bench import Bench, Report
from tse_bench.contracts.tables import Column, Number, Table, build_columns
from tse_bench.reports.boards import build_report
from tse_bench_leaderboard.formats import terminal, wrapping


@pytest.fixture(scope="module")
def noisy_bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("noisy"))
    bench.import_runs(NOISY_EXPORT)
    return bench


def measure_max_width(text):
    return max(map(wrapping.measure_width, text.splitlines()))


@pytest.mark.parametrize("width", [80, 120, 200])
def test_a_board_is_one_table_of_main_metrics(noisy_bench, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    boards = build_report(noisy_bench.leaderboard())
    main_text, wide_text = terminal.render_table(boards), terminal.render_wide(boards)
    assert measure_max_width(main_text) <= min(width, 100) and measure_max_width(wide_text) <= width
    assert main_text.count("cdcs-plus") == 1
    assert (
        "Capped" in main_text
        and "Pooled" not in main_text
        and "wer-pooled" in main_text
        and "--format wide" in main_text
    )
    assert "Pooled" in wide_text and "Not shown" not in wide_text


@pytest.mark.parametrize("command", ["claims", "compare bsrnn-tse cdcs-5 cdcs-plus", "leaderboard --by snr"])
def test_other_tables_fit_80_columns_in_one_grid(cli, noisy_bench, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli(command, "--workspace", noisy_bench.workspace).stdout
    assert measure_max_width(text) <= 80
    assert len(text.strip().split("\n\n")) == 3  # the title, the table and the notes
    assert "mixtures" in text.lower()


def test_slices_can_be_sorted_by_score(cli, noisy_bench):
    def read_snr_order(line):
        text = cli(
            f"leaderboard --system cdcs-5 --system mixture --metric wer --by snr {line}", *workspace_options
        ).stdout
        return [int(snr) for snr in re.findall(r"snr: (-?\d+)", text)]

    workspace_options = "--workspace", noisy_bench.workspace
    assert read_snr_order("") == [-5, 0, 5, 10, 15] and read_snr_order("--sort score") == [15, 10, 5, 0, -5]
    assert "slices of --by" in cli("leaderboard --sort score", *workspace_options, status=2).stderr


def test_inapplicable_columns_are_hidden_and_named_metrics_are_shown(noisy_bench):
    text = terminal.render_table(build_report(noisy_bench.leaderboard(systems=["qwen-ud"])))
    assert "n/a" not in text and "SI-SDR" not in text
    named_text = terminal.render_table(
        build_report(noisy_bench.leaderboard(metrics=["wer", "wer-capped", "wer-pooled", "asr-loop"]))
    )
    assert "Capped" in named_text and "Not shown" not in named_text


def test_third_party_metric_is_always_shown(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    built_in = [Column(f"m{n}", f"Metric{n}", "", "higher", optional=True, priority=n) for n in range(1, 12)]
    columns = [*build_columns("Rank", "System"), *built_in, Column("mine", "mine", "", "higher", optional=True)]
    text = terminal.render_table(
        Report([Table("t", columns, [[[Number(1), "a", *[Number(1.5, 2)] * (len(columns) - 2)]]])], {})
    )
    assert "mine ↑" in text and "Not shown" in text


def test_every_built_in_metric_declares_its_column_priority(bench):
    assert all(
        registration.resolve_factory().column_priority != 0
        for registration in bench.registry.get_registrations("metric").values()
    )


def test_narrow_terminal_truncates_no_value(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    columns = [*build_columns("System"), *(Column(f"m{n}", f"Metric {n}", direction="lower") for n in range(9))]
    row = ["音声の名前", *(Number(n + 0.5, 3, n, n + 1) for n in range(9))]
    text = terminal.render_table(Report([Table("t", columns, [[row]])], {}))
    assert measure_max_width(text) <= 60
    assert all(f"{n}.000–{n + 1}.000" in text for n in range(9))


@given(st.lists(st.text("ab-音", min_size=1, max_size=8), max_size=30), st.integers(20, 60))
def test_text_breaks_only_between_words(words, width):
    lines = wrapping.wrap_text(" ".join(words), width, indent="  ")
    assert " ".join(lines).split() == words
    assert all(wrapping.measure_width(line) <= width for line in lines)
