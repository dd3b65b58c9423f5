"""Workers on a real local cluster, and the stored state after an interruption."""

import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import LocalCluster

from helpers import (
    DEMO,
    load_speech,
    make_extractor,
    make_noise_suite,
    make_plugin,
    parse_rows,
    save_audio,
    start_cli,
    wait_for_file,
    write_text,
)
from tse_bench import Bench, InputError
from tse_bench._engine.dask_cluster import connect_cluster

pytestmark = pytest.mark.slow

PLUGIN = """
    import os, pathlib, signal, time, tse_bench

    class Model:
        def __init__(self):
            pathlib.Path(f"loaded-{os.getpid()}-{time.time_ns()}").touch()

        def extract(self, mixture, enrollment):
            time.sleep(0.02)
            if "BLOCK" in os.environ:
                pathlib.Path("blocked").touch()
                time.sleep(60)
            if pathlib.Path("crash_length").exists() and len(mixture) == int(pathlib.Path("crash_length").read_text()):
                pathlib.Path("crash_length").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return mixture + 0.3 * tse_bench.fit_length(enrollment, len(mixture))

    @tse_bench.hookimpl
    def register_extractors(register):
        register("model", Model, version="1")
"""
RUN = "run --plugin model.py --system model --system mixture --metric si-sdr --metric wrong-speaker --format json"


def drop_run_ids(board_rows):
    return [{key: value for key, value in row.items() if key != "run"} for row in board_rows]


@pytest.fixture
def expected_rows(cli):
    write_text("model.py", PLUGIN)
    single_process_rows = drop_run_ids(parse_rows(cli(f"{RUN} --workspace single-process")))
    next(Path().glob("loaded-*")).unlink()
    return single_process_rows


def test_workers_give_the_same_rows_even_when_one_is_killed(cli, expected_rows):
    write_text("crash_length", str(len(load_speech(8))))
    assert drop_run_ids(parse_rows(cli(f"{RUN} --workers 2"))) == expected_rows
    assert not Path("crash_length").exists()
    process_ids = [path.name.split("-")[1] for path in Path().glob("loaded-*")]
    assert len(set(process_ids)) == len(process_ids) >= 2


def test_a_running_scheduler_serves_run_and_score(cli, expected_rows):
    for index in range(4):
        save_audio(f"out/{DEMO[index].id}.wav", load_speech(index))
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert drop_run_ids(parse_rows(cli(f"{RUN} --scheduler {cluster.scheduler_address}"))) == expected_rows
        board = Bench(scheduler=cluster.scheduler_address).score("out", "copy", limit=4, metrics=["si-sdr"])
    assert board.complete and board.rows[0].metrics["si-sdr"].mean > 80


def test_a_plugin_object_that_cannot_be_pickled_is_an_input_error():
    lock = threading.Lock()
    locking = make_plugin(extractors={"locking": make_extractor(lambda mixture, enrollment: lock and mixture)})
    with pytest.raises(InputError, match=r"cannot be pickled for the workers: .*lock"):
        Bench(plugins=[locking], workers=2).run("locking", limit=1, metrics=["si-sdr"])
    assert not Bench().results.query("FROM runs")


def test_a_crash_fails_one_trial_of_one_system_and_the_environment_is_restored(monkeypatch):
    suite = make_noise_suite(2)
    crashing_enrollment = suite.trials[3].enrollment()

    def extract(mixture, enrollment):
        if abs(enrollment - crashing_enrollment).max() < 1e-3:
            os.kill(os.getpid(), signal.SIGKILL)
        return mixture

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    original_environment = dict(os.environ)
    bench = Bench(plugins=[make_plugin(extractors={"crashing": make_extractor(extract)})], workers=2)
    board = bench.run("crashing", "mixture", suite=suite, metrics=["si-sdr"])
    assert {row.system: (row.trials, row.failed) for row in board.rows} == {"crashing": (4, 1), "mixture": (4, 0)}
    assert bench.results.query("SELECT trial FROM failures") == [{"trial": "m1-1"}]
    assert dict(os.environ) == original_environment


def test_a_script_without_main_guard_runs_once_and_its_workers_may_have_children():
    script = """
        import multiprocessing, os, loky, tse_bench

        class Model:
            def extract(self, mixture, enrollment):
                assert multiprocessing.get_start_method() == multiprocessing.get_all_start_methods()[0]
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    assert pool.apply(os.getpid) != os.getpid()
                assert os.environ["OMP_NUM_THREADS"] == "3"
                return mixture

        class Plugin:
            @tse_bench.hookimpl
            def register_extractors(self, register):
                register("model", Model)

        print("started", flush=True)
        loky.cpu_count = lambda: 6  # as under a CPU quota
        bench = tse_bench.Bench(plugins=[Plugin()], workers=2)
        bench.run("model", limit=1, metrics=["si-sdr"])
        print([run.complete for run in bench.results.runs()])
    """
    process = subprocess.run([sys.executable, write_text("script.py", script)], capture_output=True, text=True)
    assert process.stdout.split() == ["started", "[True]"], process.stderr


def test_an_unresponsive_worker_is_killed_at_shutdown():
    with connect_cluster(1, None) as client:
        process = client.cluster.workers[0].process.process
        worker_process = psutil.Process(process.pid)
        worker_process.suspend()
    assert not worker_process.is_running()


@pytest.mark.parametrize("worker_count", [0, 1])
def test_losing_the_scheduler_gives_one_error_and_no_empty_run(worker_count, caplog, monkeypatch):
    script = f"""
        import sys, distributed
        cluster = distributed.LocalCluster(
            n_workers={worker_count}, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
    """

    def kill_scheduler(*_):
        process.kill()
        time.sleep(0.5)

    # The scheduler dies during the wait for a worker, or after the run has been stored.
    monkeypatch.setattr("tse_bench._engine.dask_cluster.time", SimpleNamespace(sleep=kill_scheduler))
    monkeypatch.setattr("tse_bench._engine.runner.run_whole_suite_extractors", kill_scheduler)
    arguments = [sys.executable, write_text("cluster.py", script)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().strip()
        bench = Bench(scheduler=address)
        with pytest.raises(InputError, match=f"connection to the scheduler {address} was lost"):
            bench.run("mixture", suite=make_noise_suite(1), metrics=["si-sdr"])
    assert caplog.text.count("has no workers") == 1 - worker_count
    if worker_count:
        assert not bench.results.query("FROM runs")
    else:
        assert not (bench.workspace / "results.duckdb").exists()


def test_kills_at_random_times_and_ctrl_c_change_no_result(cli, bench, expected_rows):
    with start_cli(RUN, {"BLOCK": "1"}, stderr=subprocess.PIPE) as run:
        wait_for_file("blocked", run)
        run.send_signal(signal.SIGINT)
        assert b"Traceback" not in run.stderr.read()
    assert [run.complete for run in bench.results.runs()] == [False, False]
    generator = random.Random(0)
    for _ in range(20):
        with start_cli(RUN, stderr=subprocess.PIPE) as run:
            time.sleep(generator.uniform(0.2, 0.9))
            run.kill()
            assert b"Traceback" not in run.stderr.read()
        assert bench.results.runs()
    assert drop_run_ids(parse_rows(cli(RUN))) == expected_rows


def test_a_full_disk_stops_the_run_and_fails_no_trial(cli, bench, expected_rows, monkeypatch):
    write_bytes, remaining_writes = Path.write_bytes, iter(range(60))

    def write_until_full(path, data):
        if next(remaining_writes, None) is None:
            write_bytes(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert "No space left" in cli(RUN, status=2).stderr
    assert [(run.complete, run.failed) for run in bench.results.runs()] == [(False, 0)] * 2
    assert drop_run_ids(parse_rows(cli(RUN))) == expected_rows
