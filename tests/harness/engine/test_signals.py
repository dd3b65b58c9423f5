"""SIGTERM and SIGHUP are handled like Ctrl-C."""

import os
import signal
import threading
from pathlib import Path

import psutil
import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, start_cli, wait_for_file, write_text
from tse_bench import Bench
from tse_bench._engine import recorder


def run_with_signal(signal_number):
    """Run a system that raises `signal_number` in the second batch."""
    call_count = 0

    def extract(mixture, enrollment):
        nonlocal call_count
        call_count += 1
        if call_count == 3:
            signal.raise_signal(signal_number)
        return mixture

    bench = Bench(plugins=[make_plugin(extractors={"signalling": make_extractor(extract)})])
    return bench.run("signalling", suite=make_noise_suite(2), metrics=["si-sdr"])


@pytest.fixture(params=[signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def signal_number(request):
    original_handler = signal.signal(request.param, signal.SIG_DFL)
    yield request.param
    signal.signal(request.param, original_handler)


def test_a_signal_saves_progress_and_the_handler_is_restored(bench, signal_number):
    with pytest.raises(KeyboardInterrupt):
        run_with_signal(signal_number)
    assert [run.done for run in bench.results.runs()] == [2]
    assert signal.getsignal(signal_number) == signal.SIG_DFL


def test_a_signal_during_a_query_stops_the_run_and_saves_the_buffered_rows(bench, signal_number, monkeypatch):
    insert_rows = recorder.insert_rows

    def insert_rows_and_signal(connection, table, rows):
        insert_rows(connection, table, rows)
        if table == "outputs":
            monkeypatch.setattr(recorder, "insert_rows", insert_rows)
            threading.Timer(0.2, os.kill, [os.getpid(), signal_number]).start()
            for _ in range(1000):  # DuckDB checks for signals only between tasks, so each query is short
                connection.execute("SELECT count(*) FROM range(3_000_000) WHERE range % 7 = 3")

    monkeypatch.setattr(recorder, "_WRITE_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(recorder, "insert_rows", insert_rows_and_signal)
    with pytest.raises(KeyboardInterrupt):
        bench.run("mixture", suite=make_noise_suite(2), metrics=["si-sdr"])
    assert [run.done for run in bench.results.runs()] == [2]


def test_a_callers_handler_is_not_replaced(signal_number):
    received_signals = []
    signal.signal(signal_number, lambda number, _: received_signals.append(number))
    assert run_with_signal(signal_number).complete
    assert received_signals == [signal_number]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(("send_signal", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_ends_a_commands_process_tree_and_deletes_its_files(send_signal, number):
    write_text("infer.sh", "sleep 60 & sleep 1; echo $$ $! > pids.tmp; mv pids.tmp pids; wait")
    write_text("command.toml", 'extractor = { use = "command", run = "sh infer.sh {list} {outputs}" }')
    temporary_directory = Path("temporary").absolute()
    temporary_directory.mkdir()
    arguments = "run --system=command.toml --limit=1 --metric=si-sdr"
    with start_cli(arguments, {"TMPDIR": str(temporary_directory)}, process_group=0) as harness_process:
        wait_for_file("pids", harness_process)
        descendants = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
        assert list(temporary_directory.rglob("*.wav"))
        send_signal(harness_process.pid, number)
    assert harness_process.returncode == 1
    assert not any(map(is_running, descendants))
    assert not list(temporary_directory.iterdir())
