"""What a run stores, and what it does when something fails."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import pytest

from helpers import (
    DEMO,
    get_metric_values,
    make_extractor,
    make_noise,
    make_noise_suite,
    make_plugin,
    parse_rows,
    write_text,
)
from tse_bench import Bench, InputError, Measurement, Output, load_audio
from tse_bench._database import connection as database
from tse_bench._engine import part_executor

FLAKY = """
    import sys, numpy, tse_bench

    class Flaky:
        calls = 0
        def extract(self, mixture, enrollment):
            print("a chatty model")
            self.calls += 1
            if self.calls == 2:
                {fault}
            return mixture

    @tse_bench.hookimpl
    def register_extractors(register):
        register("flaky", Flaky)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise RuntimeError('out of luck')", "RuntimeError: out of luck (flaky.py, line 10)"),
        ("return mixture * numpy.nan", "contains NaN"),
        ("return None", "is None"),
        ("return numpy.stack([mixture, mixture])", "must be one channel"),
        ("sys.exit(0)", "SystemExit"),
    ],
)
def test_a_trial_that_fails_is_stored_and_the_rest_are_kept(cli, bench, fault, reason):
    write_text("flaky.py", FLAKY.format(fault=fault))
    result = cli(
        "run --plugin flaky.py --system flaky --system mixture --limit 4 --metric si-sdr --format json", status=1
    )

    assert "flaky failed on 1 of 4 trials" in result.stderr
    assert reason in result.stderr
    assert [(row["system"], row["rank"], row["trials"], row["failed"]) for row in parse_rows(result)] == [
        ("mixture", 1, 4, 0),
        ("flaky", None, 4, 1),
    ]
    [failure] = bench.results.query("FROM failures")
    assert (failure["trial"], reason in failure["failure"]) == (DEMO[1].id, True)
    assert len(bench.results.query("FROM trial_scores WHERE system = 'flaky'")) == 3


def test_one_bad_trial_does_not_fail_its_batch():
    suite, sizes = make_noise_suite(5), []
    failing_enrollment = suite.trials[5].enrollment()

    class Batched:
        def extract_batch(self, mixtures, enrollments):
            sizes.append(len(mixtures))
            if any(np.allclose(enrollment, failing_enrollment, atol=1e-4) for enrollment in enrollments):
                raise ValueError("failing_enrollment")
            return enrollments

    bench = Bench(plugins=[make_plugin(extractors={"batched": Batched})])
    [row] = bench.run("batched", suite=suite, metrics=["si-sdr"]).rows
    assert (row.trials, row.failed, max(sizes)) == (10, 1, 8)
    assert bench.results.query("SELECT trial FROM failures") == [{"trial": suite.trials[5].id}]


@pytest.mark.parametrize(("max_seconds", "expected_sizes"), [(2, [2, 4, 4]), (0.1, [1] * 10)])
def test_a_batch_with_too_much_audio_is_bisected(monkeypatch, max_seconds, expected_sizes):
    """The first batch has two trials. Each trial has half a second of audio, with its enrollment."""
    sizes = []

    class Batched:
        def extract_batch(self, mixtures, enrollments):
            sizes.append(len(mixtures))
            return enrollments

    monkeypatch.setattr(part_executor, "_MAX_BATCH_SAMPLES", max_seconds * 16000)
    bench = Bench(plugins=[make_plugin(extractors={"batched": Batched})])
    [row] = bench.run("batched", suite=make_noise_suite(5), metrics=["si-sdr"]).rows
    assert sizes == expected_sizes and row.metrics["si-sdr"].mean > 60


def test_a_metric_that_fails_fails_the_trial_and_undefined_values_are_counted():
    return_values = iter([1.0, None, float("nan"), Measurement(3.0, {"n": 2}, weight=3)])
    scripted_metric = type("Scripted", (), {"measure": lambda self, trial: next(return_values)})
    bench = Bench(plugins=[make_plugin(metrics={"odd": scripted_metric})])
    board = bench.run("mixture", suite=make_noise_suite(2), metrics=["odd"])
    assert (board.rows[0].failed, board.rows[0].metrics["odd"].mean) == (1, 2.5)
    assert "undefined (1 trial; odd)" in " ".join(map(str, board.notes))


def test_a_plugin_cannot_modify_shared_audio_or_access_the_references():
    def mutating(mixture, enrollment):
        assert mixture.base is None
        mixture[:] = enrollment[:] = 0
        return make_noise(0.25)

    bench = Bench(plugins=[make_plugin(extractors={"mutating": make_extractor(mutating)})])
    together = bench.run("mutating", "mixture", suite=make_noise_suite(), metrics=["si-sdr", "si-sdri"])
    alone = Bench("elsewhere").run("mixture", suite=make_noise_suite(), metrics=["si-sdr", "si-sdri"])
    assert together.complete
    assert together.row("mixture").metrics == alone.row("mixture").metrics
    assert alone.row("mixture").metrics["si-sdri"].mean == 0


def test_choices_rates_timings_and_provenance_are_stored():
    def downsample(mixture, enrollment):
        return Output(mixture[::2], rate=8000, choices={"passes": np.int64(2)})

    bench = Bench(plugins=[make_plugin(extractors={"downsample": make_extractor(downsample, version="7")})])
    bench.run("downsample", suite=make_noise_suite(1), metrics=["si-sdr"])
    output, _ = bench.results.query("FROM outputs")
    assert (output["choices"], output["rate"], output["seconds"]) == ({"passes": 2}, 8000, 0.25)
    assert output["timings"]["extractor"] > 0
    [run] = bench.results.runs()
    assert run.provenance["parts"]["extractor 'downsample'"]["version"] == "7"
    assert run.provenance["libraries"]["numpy"] == np.__version__


@pytest.mark.slow
def test_a_killed_run_keeps_its_cached_results(bench):
    write_text(
        "crashing.py",
        """
        import os, pathlib, tse_bench

        class Crashing:
            def extract(self, mixture, enrollment):
                with open("calls", "a") as log:
                    log.write("x")
                if pathlib.Path("calls").read_text() == "x" * 6:
                    os._exit(9)
                return mixture + enrollment.mean()

        @tse_bench.hookimpl
        def register_extractors(register):
            register("crashing", Crashing, cache=True)
        """,
    )
    line = "run --plugin crashing.py --system crashing --limit 8 --metric si-sdr"
    command = [sys.executable, "-m", "tse_bench", *line.split()]
    assert subprocess.run(command).returncode == 9
    [killed] = bench.leaderboard()[0].rows
    assert (killed.complete, killed.rank) == (False, None)

    assert subprocess.run(command).returncode == 0
    assert len(Path("calls").read_text()) == 8 + 1
    assert len(get_metric_values(bench, "si-sdr")) == 8


def test_a_locked_database_is_retried_until_the_timeout(bench, monkeypatch):
    bench.run("mixture", suite=make_noise_suite(1), metrics=["si-sdr"])
    lock_script = "import duckdb; connection = duckdb.connect('tse-results/results.duckdb'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", lock_script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as locking_process:
        locking_process.stdout.readline()
        with monkeypatch.context() as patch, pytest.raises(InputError, match="Close the DuckDB shell"):
            patch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.1)
            bench.leaderboard()
        release = threading.Thread(target=lambda: (time.sleep(0.3), locking_process.communicate(b"\n")))
        release.start()
        assert bench.run("mixture", suite=make_noise_suite(1), metrics=["si-sdri"]).complete
        release.join()


@pytest.mark.slow
def test_two_commands_can_start_on_one_new_workspace(bench):
    command = [sys.executable, "-m", "tse_bench", "run", "--system", "mixture", "--limit", "4", "--metric"]
    processes = [subprocess.Popen([*command, metric]) for metric in ("si-sdri", "wrong-speaker")]
    assert [process.wait() for process in processes] == [0, 0]
    assert set(bench.leaderboard()[0].rows[0].metrics) == {"si-sdri", "wrong-speaker"}


def test_an_older_store_is_migrated_and_a_newer_one_is_refused(bench, monkeypatch):
    before = bench.run("mixture", suite=make_noise_suite(1), metrics=["si-sdr"])
    released = database.MIGRATIONS
    monkeypatch.setattr(
        database, "MIGRATIONS", [*released, write_text("999_next.sql", "CREATE TABLE next (n INTEGER)")]
    )
    assert bench.leaderboard()[0].rows == before.rows
    with duckdb.connect("tse-results/results.duckdb") as connection:
        assert connection.execute("SELECT max(version) FROM migrations").fetchall() == [(len(released) + 1,)]

    monkeypatch.setattr(database, "MIGRATIONS", released)
    with pytest.raises(InputError, match="newer tse-bench"):
        bench.leaderboard()


def test_extract_writes_one_file_and_stores_nothing(cli):
    cli("extract --system mixture -o out/voice.flac", DEMO[0].mixture, DEMO[0].enrollment)
    assert np.array_equal(load_audio("out/voice.flac"), load_audio(DEMO[0].mixture))
    assert not Path("tse-results").exists()
    assert (
        "overwrite"
        in cli("extract --system mixture -o out/voice.flac out/voice.flac", DEMO[0].enrollment, status=2).stderr
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --system cdcs5", "Did you mean 'cdcs-5'?"),
        ("run --system mixture --metric sisdr", "Did you mean 'si-sdr'?"),
        ("run --system mixture --suite libri2mix-clean --data .", "--split"),
        ("run --system mixture --split dev", "--suite"),
        ("run --system mixture --suite nothing.csv", "nothing.csv"),
        ("run --system mixture --models nothing.toml", "does not exist"),
        ("run --system mixture --format yaml", "no format 'yaml'"),
        ("leaderboard", "no results"),
    ],
)
def test_invalid_arguments_are_named_in_the_error(cli, line, message):
    assert message in cli(line, status=2).stderr
    assert not Path("tse-results").exists()


def test_listing_imports_no_heavy_library():
    code = (
        "import sys; from tse_bench.cli import main; main(['list', 'all', '--format', 'json'], standalone_mode=False)"
    )
    code += "; assert not {'torch', 'transformers', 'duckdb', 'scipy', 'matplotlib'} & set(sys.modules)"
    listing = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert {"qwen-adaptive-csg", "mixture"} <= {system["name"] for system in listing["systems"]}


@pytest.mark.slow
def test_a_resumed_run_estimates_its_time_from_a_batch_that_was_not_cached(monkeypatch, capsys):
    call_timed = part_executor._call_timed
    monkeypatch.setattr(
        part_executor, "_call_timed", lambda *call: (call_timed(*call)[0], 60)
    )  # a minute for each trial
    bench = Bench(plugins=[make_plugin(extractors={"slow": make_extractor(lambda mixture, _: mixture, cache=True)})])
    bench.run("slow", suite=make_noise_suite(15), metrics=["si-sdr"])
    assert "about 28 minutes" in capsys.readouterr().err  # after the first 2 of 30 trials
    bench.run("slow", suite=make_noise_suite(40), metrics=["si-sdr"])
    assert "about 30 minutes" in capsys.readouterr().err  # after 50 of 80. Trials 19 to 34 were mostly cached.
