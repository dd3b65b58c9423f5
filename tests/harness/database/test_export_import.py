"""Exporting, importing, deleting and cleaning."""

import json
from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

from helpers import ROOT, make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError
from tse_bench._database.cleanup import acquire_workspace_lock
from tse_bench._database.connection import RUN_TABLES, SUITE_TABLES

SUITE, METRICS = make_noise_suite(7), ["si-sdr", "wrong-speaker"]
LOUDEST = type("Loudest", (), {"score": lambda self, candidates, *_: [audio.std() for audio in candidates]})
PARTS = make_plugin(
    extractors={"blend": make_extractor(lambda mixture, enrollment: mixture + enrollment, version="1")},
    selectors={"loudest": LOUDEST},
    systems={"pool": {"candidates": {"a": "mixture", "b": "blend"}, "selector": "loudest"}},
)


def run_and_export(workspace, *systems, **options):
    bench = Bench(workspace, plugins=[PARTS])
    bench.run(*systems or ["mixture", "pool"], suite=SUITE, **{"metrics": METRICS} | options)
    bench.export_runs(f"{workspace}.parquet")
    return bench


def read_tables(bench):
    tables = (*SUITE_TABLES, *RUN_TABLES)
    return {table: bench.results.query(f"FROM {table} ORDER BY ALL") for table in tables}


@pytest.mark.slow
def test_import_is_lossless_and_idempotent(cli, bench):
    source = run_and_export("it's [here]")
    assert "Added 2 runs" in cli("import", "it's [here].parquet").stderr
    assert "Added 0 runs; 4 already here" in cli("import", "it's [here].parquet", "it's [here].parquet").stderr
    assert read_tables(bench) == read_tables(source)
    assert bench.leaderboard()[0].rows == source.leaderboard()[0].rows


@pytest.mark.slow
def test_from_option_reads_exports_without_creating_a_workspace(cli):
    source = run_and_export("published/mine")
    write_text("published/README.md", "Not an export.")
    write_text("published/._mine.parquet", "An AppleDouble file.")
    board_json = cli("leaderboard --from published --format json").stdout
    assert board_json == cli("leaderboard --format json --workspace", source.workspace).stdout
    assert not Path("tse-results").exists()
    assert "Added 2 runs" in cli("import published").stderr
    assert "holds no exports" in cli("leaderboard --from tse-results", status=2).stderr
    assert "--from or --workspace" in cli("leaderboard --from published --workspace other", status=2).stderr


@pytest.mark.slow
def test_shards_join_only_when_they_cover_the_suite(bench):
    run_and_export("other-cut", shard="2/2")
    run_and_export("other-metric", shard="3/3", metrics=["si-sdri"])
    for index in 1, 2, 3:
        run_and_export(f"s{index}", shard=f"{index}/3")
    assert not bench.import_runs("s1.parquet", "s2.parquet", "other-cut.parquet", "other-metric.parquet").joined
    assert not any(row.complete for row in bench.leaderboard()[0].rows)

    assert len(bench.import_runs("s3.parquet").joined) == 2
    assert not bench.import_runs("s1.parquet", "s3.parquet").added
    joined, whole = (
        [replace(row, run="") for row in source.leaderboard()[0].rows] for source in (bench, run_and_export("whole"))
    )
    assert joined == whole


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DELETE FROM scores WHERE trial = 'm0-0'", "a score is missing"),
        ("INSERT INTO outputs FROM outputs LIMIT 1", "a trial is repeated"),
        ("UPDATE scores SET value = 'nan'", "out of range"),
        ("UPDATE outputs SET audio = '../../secret'", "digest is malformed"),
        ("UPDATE trials SET enrollment = mixture", "do not match its fingerprint"),
        ("DELETE FROM trials WHERE trial = 'm6-1'", "count of trials is wrong"),
    ],
)
def test_inconsistent_export_is_rejected_atomically(bench, change, message):
    run_and_export("good")
    source = run_and_export("bad")
    with duckdb.connect("bad/results.duckdb") as connection:
        connection.execute(change)
    source.export_runs("bad.parquet")
    with pytest.raises(InputError, match=message):
        bench.import_runs("good.parquet", "bad.parquet")
    assert not bench.results.has_database()


def test_import_rejects_files_that_are_not_exports(cli):
    duckdb.execute("COPY (SELECT 1) TO 'other.parquet'")
    assert "not written by" in cli("import other.parquet", status=2).stderr
    assert "damaged" in cli("import", write_text("text.parquet", "hello"), status=2).stderr


def test_duckdb_prints_no_progress_bar(monkeypatch, capfd):
    def connect_with_immediate_progress_bar(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("SET enable_progress_bar = true; SET progress_bar_time = 0")
        connections.append(connection)
        return connection

    connect, connections = duckdb.connect, []
    monkeypatch.setattr(duckdb, "connect", connect_with_immediate_progress_bar)
    bench = Bench("workspace")
    bench.import_runs(ROOT / "tests/stored/version-2.parquet")
    bench.leaderboard()
    # With no delay, each connection's statement that disables the bar still prints one.
    assert capfd.readouterr().out.count("100%") <= len(connections)


def test_export_can_be_repeated_while_a_connection_is_open():
    bench = run_and_export("source", "mixture")
    with bench.results.open_connection():
        assert bench.export_runs("first.parquet") == bench.export_runs("second.parquet")


@pytest.mark.slow
def test_clean_deletes_only_unreferenced_files(cli):
    bench = run_and_export("tse-results")
    user_file = write_text("tse-results/audio/ab/notes.flac", "not a cache file")
    audio_files = set(Path("tse-results/audio").rglob("*.flac"))
    bench.clean()  # deletes the temporary records of the parts that are not cached
    assert set(Path("tse-results/audio").rglob("*.flac")) == audio_files
    assert bench.clean() == 0
    mixture, pool = sorted(json.loads(cli("runs --format json").stdout)["runs"], key=lambda run: run["system"])
    cli("delete", pool["run"][:6])
    assert bench.clean() > 0
    assert [stored.run for stored in bench.results.runs()] == [mixture["run"]]
    assert len(list(Path("tse-results/audio").rglob("*.flac"))) == 7 * 3 + 1
    assert run_and_export("tse-results", "pool").leaderboard()[0].complete

    with acquire_workspace_lock(bench.workspace):
        assert "under way" in cli("clean", status=2).stderr
    cli("delete", *(stored.run for stored in bench.results.runs()))
    cli("clean --all")
    assert list(Path("tse-results").glob("[ac]*/*/*")) == [user_file]
    assert not any(read_tables(bench).values())
