"""The paper's claims, tables and figure."""

import json
from pathlib import Path

import duckdb
import pytest

from helpers import parse_rows, write_text
from tse_bench_leaderboard.paper import claims, tables

POOL_TABLE = """
format = 1
[[boards]]
suite = "scripted"
trials = 48
rows = [{ system = "cdcs-5", values = { recovery = { value = 80, tolerance = 0.01 } } }]
"""


def test_claims_are_supported_contradicted_or_undecided(cli, scripted):
    records = json.loads(cli("claims --format json").stdout)["claims"]
    verdicts = {(claim["metric"], claim["after"]): claim["verdict"] for claim in records}
    assert verdicts["wer", "qwen-fixed-csg"] == "supported"
    assert verdicts["a-sw", "qwen-fixed-csg"] == "undecided"
    assert verdicts["dnsmos-p808", "qwen-ud"] == "contradicted"
    assert {(claim["trials"], claim["mixtures"]) for claim in records if claim["metric"] == "dnsmos-p808"} == {(24, 12)}


def test_table_2_comes_from_one_run(cli, scripted):
    def read_counts(part):
        rows = parse_rows(cli(f"paper table2{part} --format json"))
        return {
            row["name"]: (round(row["mean"] * row["trials"] / 100), row["trials"])
            for row in rows
            if row["condition"] == "all"
        }

    assert read_counts("a") == {"Full (no CDCS)": (10, 48), "TF-context (TF)": (2, 48), "Full + TF": (3, 48)}
    assert read_counts("b") == {"recovery": (8, 10), "oracle": (9, 10), "new-errors": (1, 38)}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["paper table2a", "paper table2b", "check pools.toml"])
def test_table_2_has_only_the_notes_on_wrong_speaker_of_cdcs_5(cli, bench, scripted, command):
    [run], [other_run] = (bench.results.select_runs(systems=[name]) for name in ("cdcs-5", "bsrnn-tse"))
    with duckdb.connect("tse-results/results.duckdb") as connection:
        for run_id, metric, message in [
            (run.run, "wrong-speaker", "relevant warning"),
            (run.run, "si-sdr", "unrelated metric"),
            (other_run.run, "wrong-speaker", "unrelated system"),
        ]:
            query = "UPDATE scores SET warning = ?, warning_kind = 'lag' WHERE run = ? AND metric = ?"
            connection.execute(query, [message, run_id, metric])
    write_text("pools.toml", POOL_TABLE)

    for output_format in "table", "markdown", "latex", "csv", "json":
        result = cli(command, "--format", output_format)
        assert "relevant warning" in (result.stderr if output_format == "csv" else result.stdout)
        assert "unrelated" not in result.output
    [note] = [note for note in json.loads(result.stdout)["notes"] if note["kind"] == "lag"]
    assert (note["system"], note["metrics"], note["trial_count"]) == ("cdcs-5", ["wrong-speaker"], 48)


@pytest.mark.slow
def test_table_1_and_figure_2(cli, scripted):
    table = parse_rows(cli("paper table1 --judges scripted --format json"))
    assert [row["system"] for row in table] == ["bsrnn-tse", "cdcs-5", "qwen-ud", "qwen-fixed-csg"]
    assert list(table[0]["metrics"]) == ["wer", "c-sw", "a-sw", "speaker-margin", "dnsmos-p808"]
    cli("paper figure2 -o out/snr.pdf")
    assert Path("out/snr.pdf").read_bytes().startswith(b"%PDF")


def test_rescore_of_stored_audio_keeps_table_2(cli, bench, scripted):
    """No plugin is loaded here, so nothing but the store can supply the audio."""
    original_board = bench.leaderboard(systems=["cdcs-5"])[0]
    [row] = parse_rows(cli("rescore --system cdcs-5 --metric wrong-speaker --format json"))
    assert (row["suite_fingerprint"], row["panel"]) == (original_board.runs[0].suite, "compact")
    assert row["metrics"]["wrong-speaker"]["mean"] == original_board.rows[0].metrics["wrong-speaker"].mean
    assert parse_rows(cli("paper table2b --judges compact --format json")) == parse_rows(
        cli("paper table2b --judges scripted --format json")
    )


def test_claims_and_table_2_apply_tag_filter(bench, scripted):
    runs, where = bench.results.select_board_runs(judges="scripted"), {"snr": "0"}
    [claim_results] = claims.evaluate_claims(bench.results, runs, where)
    assert {(claim.difference.trial_count, claim.difference.mixture_count) for claim in claim_results} == {(12, 6)}
    pools, _ = tables.build_table_2(bench, "ab", runs, where).tables
    assert {(str(row[2]), str(row[3])) for row in pools.rows} == {("12", "6")}
