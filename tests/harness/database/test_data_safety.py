"""Commands lose no stored tag, run or file, and exports name no directory."""

import itertools
from pathlib import Path

import duckdb
import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError, Measurement, Options, Suite
from tse_bench._database import connection as database
from tse_bench._database.path_redaction import redact_paths

SUITE, METRICS = make_noise_suite(2), ["si-sdr"]


def relist_suite(name, **tags):
    return Suite(name=name, trials=[trial.model_copy(update={"tags": tags}) for trial in reversed(SUITE.trials)])


@pytest.mark.slow
def test_lists_of_the_same_trials_keep_their_titles_and_share_their_tags(bench):
    recipes = [write_text(f"{name}.toml", 'base = "mixture"') for name in "abc"]
    bench.run(recipes[0], suite=SUITE, metrics=METRICS)
    bench.run(recipes[1], suite=relist_suite("plain", room="a"), metrics=METRICS)
    other = Bench("other")
    other.run(recipes[2], suite=relist_suite("imported", mic="far"), metrics=METRICS)
    other.export_runs("imported.parquet")
    bench.import_runs("imported.parquet")

    assert [run.suite_title for run in bench.results.runs()] == ["noises", "plain", "imported"]
    [board] = bench.leaderboard(suite="plain", by=["snr", "room", "mic"])
    assert [list(row.slice.values()) for row in board.rows[3::3]] == [["-5", "a", "far"], ["0", "a", "far"]]


@pytest.mark.slow
def test_export_keeps_tags_and_texts(bench, caplog):
    tags = {"vowel": "/a/", "cluster": "/s/t/r/", "noise": "/corpus/noise.wav"}
    trials = [trial.model_copy(update={"tags": tags, "text": "say /a/b/ now"}) for trial in SUITE.trials]
    source = Bench("source")
    source.run("mixture", suite=Suite(name="vowels", note="On /a/e/ pairs.", trials=trials), metrics=METRICS)
    source.export_runs("runs.parquet")
    bench.import_runs("runs.parquet")
    for table in "suites", "trials", "run_tags":
        assert bench.results.query(f"FROM {table} ORDER BY ALL") == source.results.query(f"FROM {table} ORDER BY ALL")
    assert "absolute paths" in caplog.text


def test_export_warns_of_a_path_in_the_note_of_a_suite(bench, caplog):
    bench.run("mixture", suite=SUITE.model_copy(update={"note": "From /corpus/lists/a.csv"}), metrics=METRICS)
    bench.export_runs("runs.parquet")
    assert "/corpus/lists/a.csv" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("sql", ["SELECT checksum FROM runs", "SELECT error('corrupt')", "FROM checksum.csv"])
def test_sql_error_is_not_reported_as_damage(bench, sql):
    bench.run("mixture", suite=SUITE, metrics=METRICS)
    with pytest.raises(duckdb.Error, match=r"checksum|corrupt"):
        bench.results.query(sql)


def test_active_run_shows_as_running_and_cannot_be_deleted(cli):
    def inspect_run(mixture, enrollment):
        [run] = bench.results.runs()
        with pytest.raises(InputError, match="still running"):
            bench.delete(run.run)
        statuses.append(run.status)
        raise KeyboardInterrupt

    bench, statuses = Bench(plugins=[make_plugin(extractors={"probe": make_extractor(inspect_run)})]), []
    with pytest.raises(KeyboardInterrupt):
        bench.run("probe", suite=SUITE, metrics=METRICS)
    [run] = bench.results.runs()
    assert (statuses, run.status) == (["running, 0 of 4 done"], "0 of 4 done")
    bench.delete(run.run)

    user_file = write_text("tse-results/locks/run-notes.txt", "mine")
    stale_lock = write_text("tse-results/locks/run-0123456789ab", "")
    cli("clean")
    assert (user_file.read_text(), stale_lock.exists()) == ("mine", False)


def test_export_replaces_only_an_export(bench):
    bench.run("mixture", suite=SUITE, metrics=METRICS)
    duckdb.execute("COPY (SELECT 42) TO 'data.parquet'")
    for file in Path("data.parquet"), write_text("text.parquet", "mine"):
        original = file.read_bytes()
        with pytest.raises(InputError, match="not an export"):
            bench.export_runs(file)
        assert file.read_bytes() == original
    assert bench.export_runs("runs.parquet") == bench.export_runs("runs.parquet")


def test_different_outputs_under_the_same_name_log_a_warning(bench, caplog):
    def score_outputs(gain):
        caplog.clear()
        outputs = {trial.id: trial.mixture() + gain * trial.target() for trial in SUITE.trials}
        return bench.score(outputs, "mine", suite=SUITE, metrics=METRICS).rows[0].run, caplog.text

    (_, first_log), (run, repeat_log), (_, changed_log) = score_outputs(1), score_outputs(1), score_outputs(2)
    assert first_log == repeat_log == ""
    assert f"replace others that were scored as 'mine' (run {run}" in changed_log


@pytest.mark.slow
def test_export_redacts_directories_and_keeps_recipe_ids(bench):
    class Reader:
        class Settings(Options):
            source: str

        def __init__(self, options):
            self.source = options.source

        def extract(self, mixture, enrollment):
            if next(calls) % 2:
                raise OSError(f"could not read {self.source}")
            return mixture

    calls = itertools.count()
    warns = type("Warns", (), {"measure": lambda *_: Measurement(1, warning="see /secret/lab/log.txt")})
    parts = make_plugin(extractors={"reader": (Reader, {"options": Reader.Settings})}, metrics={"warns": warns})
    source = Bench("source", plugins=[parts])
    for directory in "a", "b":
        recipe = write_text("mine.toml", f'extractor = {{ use = "reader", source = "/secret/{directory}/best.pt" }}')
        suite = relist_suite(directory)
        source.run(recipe, suite=suite, metrics=["warns"])
    source.annotate(source.results.runs()[0].run, "probe", {"log": "/secret/x/probe.txt"})
    source.export_runs("runs.parquet")

    assert "secret" not in str(duckdb.sql("FROM 'runs.parquet'").fetchall())
    bench.import_runs("runs.parquet")
    assert [run.recipe_id for run in bench.results.runs()] == [run.recipe_id for run in source.results.runs()]
    assert "could not read …/best.pt" in bench.results.query("FROM failures")[0]["failure"]
    assert bench.results.runs()[0].provenance["annotations"] == {"probe": {"log": "…/probe.txt"}}
    assert len({row.label for row in bench.leaderboard()[0].rows}) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/out/a.wav does not exist", "…/a.wav does not exist"),
        ("No such file: '/Users/Ann Lee/My Data (old)/a b.wav'", "No such file: '…/a b.wav'"),
        (r"C:\Users\O'Neil\OneDrive - Some Lab\a.wav is empty", "…/a.wav is empty"),
        (r"'C:\\Users\\ann\\a.wav' and \\server\share\b.wav", "'…/a.wav' and …/b.wav"),
        ("/opt/env/bin/python /home/ann/infer.py --out out/x {list}", "…/python …/infer.py --out out/x {list}"),
        ("--ckpt=/exp/a/best.pt scp:/data/wav.scp -I/usr/ann/x", "--ckpt=…/best.pt scp:…/wav.scp -I…/x"),
        ("file:///home/ann/a.wav and ~/lab/b.wav", "…/a.wav and …/b.wav"),
        ("/exp/lr=0.1,seed=2/12:30/best.pt: no such file", "…/best.pt: no such file"),
        ("PYTHONPATH=/home/ann/a:/home/ann/b", "PYTHONPATH=…/a:…/b"),
        ("no phoneme '/a/' or /i/", None),
        ("/home/ann is a directory", "…/ann is a directory"),
        ("https://example.org/a/b openai/whisper-base.en ./a/b ../a/b {outputs}/a/b shard 1/2 a / b / c", None),
    ],
)
def test_redact_paths_changes_only_absolute_paths(text, expected):
    assert redact_paths(text) == (expected or text)


def test_workspace_path_may_contain_a_question_mark():
    bench = Bench("why?/[w]")
    bench.run("mixture", suite=SUITE, metrics=METRICS)
    bench.export_runs("why?/runs.parquet")
    bench.delete(bench.results.runs()[0].run)
    bench.import_runs("why?/runs.parquet")
    assert bench.leaderboard()[0].complete


def test_damaged_database_is_reported_and_not_modified(cli, bench):
    bench.run("mixture", suite=SUITE, metrics=METRICS)
    file = Path("tse-results/results.duckdb")
    original = file.read_bytes()
    for damaged in (
        b"",
        original[:5000],
        original[: len(original) // 2],
        original[:20_000] + bytes(len(original) - 20_000),
        b"x" * 9999,
    ):
        file.write_bytes(damaged)
        assert "is damaged" in cli("leaderboard", status=2).stderr
        assert file.read_bytes() == damaged
    with pytest.raises(InputError, match="is damaged"):
        bench.run("mixture", suite=SUITE, metrics=METRICS)


def test_lock_conflict_is_retried_in_any_locale_until_the_timeout(bench, monkeypatch):
    bench.run("mixture", suite=SUITE, metrics=METRICS)
    connect, errors = duckdb.connect, [duckdb.IOException("Der Prozess kann nicht auf die Datei zugreifen")] * 2

    def connect_after_conflicts(*arguments, **options):
        if errors:
            raise errors.pop()
        return connect(*arguments, **options)

    monkeypatch.setattr(duckdb, "connect", connect_after_conflicts)
    assert bench.results.runs()
    assert not errors

    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.1)
    with connect("tse-results/results.duckdb"), pytest.raises(InputError, match="Close the DuckDB shell"):
        bench.results.runs()
