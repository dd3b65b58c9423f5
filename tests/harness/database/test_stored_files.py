"""Files of earlier releases open without loss. tests/stored/README.md says how they were created."""

import gzip
import json
from pathlib import Path

import duckdb
import pytest

from helpers import NOISY_EXPORT, ROOT
from tse_bench import Bench
from tse_bench.contracts.notes import format_notes
from tse_bench.statistics import Scale

STORED = ROOT / "tests" / "stored"
EXPORTS = {1: "version-1-workspace.parquet", 2: "version-2.parquet", 5: "version-5.parquet"}


def decompress_database(version, path):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(gzip.decompress((STORED / f"version-{version}.duckdb.gz").read_bytes()))
    return path


@pytest.fixture(params=["workspace", "export"])
def migrated_bench(request, bench, version):
    if request.param == "workspace":
        decompress_database(version, "tse-results/results.duckdb")
    else:
        bench.import_runs(STORED / EXPORTS[version])
    return bench


def assert_rows_are_unchanged(bench, version, recomputed_column=None):
    with (
        duckdb.connect(decompress_database(version, "original.duckdb"), read_only=True) as original,
        bench.results.open_connection() as migrated,
    ):
        query = "SELECT table_name FROM duckdb_tables() WHERE table_name != 'migrations'"
        for (table,) in original.execute(query).fetchall():
            names = [name for name, *_ in original.execute(f"DESCRIBE {table}").fetchall() if name != recomputed_column]
            query = f"SELECT {', '.join(names)} FROM {table} ORDER BY ALL"
            assert migrated.execute(query).fetchall() == original.execute(query).fetchall()


def count_reimported_runs(bench):
    bench.export_runs("again.parquet")
    return len(Bench("next").import_runs("again.parquet").added)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1])
def test_schema_1_keeps_its_rows_and_a_rescore_hides_no_failure(cli, migrated_bench):
    def get_statuses(exit_status):
        result = cli("check --format json", STORED / "version-1.toml", status=exit_status)
        return [cell["status"] for cell in json.loads(result.stdout)["cells"]]

    assert_rows_are_unchanged(migrated_bench, 1, recomputed_column="is_rate")
    [board] = migrated_bench.leaderboard()
    assert [(row.label, round(row.metrics["si-sdr"].mean, 3)) for row in board.rows] == [
        ("mixture", -0.989),
        ("mine [share=0.1]", -1.030),
        ("mine [share=0.5]", -1.933),
    ]
    assert board.rows[2].metrics["wrong-speaker"].mean == 50
    assert "is incomplete (20 failed)" in format_notes(board.notes)[0]

    assert get_statuses(1) == ["passed"] * 3 + ["incomplete"] * 2 + ["passed"] * 3
    migrated_bench.delete(next(run.run for run in migrated_bench.results.runs() if run.failed))
    assert get_statuses(0) == ["passed"] * 8
    assert count_reimported_runs(migrated_bench) == 5


def test_schema_1_export_keeps_transcripts_and_candidates(bench):
    assert len(bench.import_runs(STORED / "version-1.parquet").added) == 2
    [board] = bench.leaderboard()
    assert [(row.system, row.complete, round(row.metrics["wer"].mean, 1)) for row in board.rows] == [
        ("cdcs-5", True, 19.9),
        ("qwen-fixed-csg", True, 27.7),
    ]
    row_counts = [len(bench.results.query(f"FROM {table}")) for table in ("outputs", "transcripts", "candidates")]
    assert row_counts == [40, 120, 200]


def test_an_export_without_ranges_gets_those_that_its_metrics_declare(bench):
    bench.import_runs(NOISY_EXPORT)
    stored_metrics = {name: metric for run in bench.results.runs() for name, metric in run.metrics.items()}
    assert (stored_metrics["wer"].scale, stored_metrics["si-sdr"].scale) == (Scale(minimum=0), Scale())
    assert stored_metrics["dnsmos-p808"].scale == Scale(1, 5)


@pytest.mark.slow
@pytest.mark.parametrize("version", [2])
def test_schema_2_keeps_its_rows_tags_warnings_and_timings(migrated_bench):
    """The expected means are those that release 0.3.0 printed."""
    assert_rows_are_unchanged(migrated_bench, 2, recomputed_column="details")
    [board] = migrated_bench.leaderboard(by=["condition"])
    assert [(row.system, row.slice, round(row.metrics["si-sdr"].mean, 3)) for row in board.rows] == [
        ("mixture", {}, -0.989),
        ("late", {}, -29.477),
        ("mixture", {"condition": "clean"}, -0.019),
        ("late", {"condition": "clean"}, -29.699),
        ("mixture", {"condition": "noisy"}, -1.958),
        ("late", {"condition": "noisy"}, -29.256),
    ]
    means = {name: estimate.mean for name, estimate in board.row("late").metrics.items()}
    assert means == pytest.approx({"si-sdr": -29.4774, "stoi": 0.643762, "rtf": 3.90329e-5, "si-sdri": -28.4885}, 1e-5)

    [lag_note] = [note for note in board.notes if note.kind == "lag"]
    assert (lag_note.system, lag_note.metrics, lag_note.trial_count) == ("late", ("si-sdr", "si-sdri"), 7)
    assert [name for name, metric in board.metrics.items() if metric.is_run_specific] == ["rtf"]
    assert (board.metrics["stoi"].minimum, board.metrics["stoi"].maximum) == (-1, 1)
    assert count_reimported_runs(migrated_bench) == 3


@pytest.mark.parametrize("version", [5])
def test_schema_5_keeps_its_rows_cues_and_profiles(migrated_bench):
    assert_rows_are_unchanged(migrated_bench, 5)
    [board] = migrated_bench.leaderboard()
    means = {name: estimate.mean for name, estimate in board.row("beam").metrics.items()}
    assert means == pytest.approx({"si-sdr": 4.89, "macs": 0.25}, abs=0.005)
    assert migrated_bench.results.query("SELECT count(cues) AS cue_count FROM trials") == [{"cue_count": 6}]
    assert count_reimported_runs(migrated_bench) == 2
