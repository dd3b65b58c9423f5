"""A part runs on every command, unless it is registered with `cache=True`."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench
from tse_bench._cache.keys import hash_library_versions

PLUGIN = """
import os, pathlib, tse_bench, sibling
{module_code}
class Model:
    def __init__(self):
        with open("loads.txt", "a") as file:
            file.write("x")
        self.index = int({expression})
    def extract(self, *clips):
        return clips[self.index]
@tse_bench.hookimpl
def register_extractors(register):
    register("model", Model, {keywords})
"""
INPUT_FILES = ["best.pt", "config.yaml", "exp/.hydra/config.yaml"]


def write_plugin(expression, keywords, module_code=""):
    for name in INPUT_FILES:
        write_text(name, "0")
    write_text("sibling.py", "INDEX = 0")
    return write_text("mine.py", PLUGIN.format(expression=expression, keywords=keywords, module_code=module_code))


def open_bench(*plugins, **settings):
    return Bench(plugins=plugins, progress=False, **settings)


def returns_target(bench, system="model"):
    """The enrollments of `noise_suite` are its targets, so this is true of a system that returns input 1."""
    [row] = bench.run(system, suite=make_noise_suite(1), metrics=["si-sdr"]).rows
    return row.metrics["si-sdr"].mean > 30


def count_loads():
    return len(Path("loads.txt").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "keywords"),
    [
        ("pathlib.Path('config.yaml').read_text()", "files=['best.pt']"),
        ("pathlib.Path('exp/.hydra/config.yaml').read_text()", "files=['exp']"),
        ("os.environ['INDEX']", "files=['best.pt']"),
        ("pathlib.Path('best.pt').read_text()", "version='1'"),
    ],
)
def test_undeclared_input_is_never_stale(expression, keywords, monkeypatch):
    monkeypatch.setenv("INDEX", "0")
    path = write_plugin(expression, keywords)
    assert not returns_target(open_bench(path))
    monkeypatch.setenv("INDEX", "1")
    write_text("config.yaml", "1")
    for name in INPUT_FILES:
        if name in expression:
            write_text(name, "1")
    assert returns_target(open_bench(path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text"), [("best.pt", "1"), ("exp/.hydra/config.yaml", "1"), ("sibling.py", "INDEX = 1")]
)
def test_cached_part_runs_again_only_after_a_declared_change(file, text):
    expression = "sibling.INDEX + sum(int(open(name).read()) for name in ('best.pt', 'exp/.hydra/config.yaml'))"
    path = write_plugin(expression, "cache=True, version='1', files=['best.pt', 'exp']")
    assert [returns_target(open_bench(path)) for _ in range(2)] == [False, False]
    assert count_loads() == 1
    write_text(file, text)
    assert returns_target(open_bench(path))


@pytest.mark.slow
@pytest.mark.parametrize(("file", "text"), [("best.pt", "1"), ("sibling.py", "INDEX = 1")])
def test_state_loaded_before_an_edit_is_not_cached_under_the_new_hash(file, text, caplog):
    path = write_plugin("INDEX + sibling.INDEX", "cache=True, files=['best.pt']", "INDEX = int(open('best.pt').read())")
    old_bench = open_bench(path)
    write_text(file, text)
    assert not returns_target(old_bench)
    assert ("sibling.py changed after Python read it" in caplog.text) == (file == "sibling.py")
    assert returns_target(open_bench(path))


@pytest.mark.slow
@pytest.mark.parametrize("cache", [False, True])
def test_checkpoint_replaced_during_a_run_fails_that_run_and_is_not_cached(cache):
    replace_checkpoint = "os.path.exists('new.pt') and os.replace('new.pt', 'best.pt')"
    path = write_plugin(f"({replace_checkpoint}) or open('best.pt').read()", f"cache={cache}, files=['best.pt']")
    write_text("new.pt", "1")
    bench = open_bench(path)
    board = bench.run("model", "mixture", suite=make_noise_suite(1), metrics=["si-sdr"])
    assert {run.system: run.failed for run in board.runs} == {"model": 2, "mixture": 0}
    assert "best.pt changed during the run" in bench.results.query("FROM failures")[0]["failure"]
    write_text("best.pt", "0")
    assert not returns_target(open_bench(path))


@pytest.mark.slow
@pytest.mark.parametrize("is_metric_cached", [False, True])
def test_judge_that_reads_an_undeclared_file_is_never_stale(is_metric_cached):
    class Judge:
        def judge(self, clips):
            return [float(Path("mos.pt").read_text()) for _ in clips]

    metric = type("Mos", (), {"needs": ["mos:output"], "measure": lambda _, trial: trial.verdict("mos")})
    judges, metrics = {"mos": (Judge, {"version": "1"})}, {"mos": (metric, {"cache": is_metric_cached})}
    bench = open_bench(make_plugin(judges=judges, metrics=metrics))
    for value in 1, 4:
        write_text("mos.pt", str(value))
        assert bench.run("mixture", suite=make_noise_suite(1), metrics=["mos"]).rows[0].metrics["mos"].mean == value


@pytest.mark.slow
def test_cached_stages_after_an_uncached_one_are_keyed_by_its_output():
    call_counts, gain = Counter(), 1

    class Stage:
        def enhance(self, audio):
            call_counts["enhancer"] += 1
            return audio

        def judge(self, clips):
            call_counts["judge"] += len(clips)
            return [abs(clip).max() for clip in clips]

        needs = ("peak:output",)

        def measure(self, trial):
            call_counts["metric"] += 1
            return float(abs(trial.output).max())

    cached = Stage, {"cache": True}
    parts = make_plugin(
        extractors={"scaled": make_extractor(lambda _, enrollment: gain * enrollment)},
        enhancers={"identity": cached},
        judges={"peak": cached},
        metrics={"peak": cached},
        systems={"chain": {"extractor": "scaled", "enhancer_after": "identity"}},
    )
    peaks = []
    for gain, expected_count in (1, 2), (1, 2), (2, 4):  # noqa: B007 (the extractor reads it)
        peaks.append(
            open_bench(parts).run("chain", suite=make_noise_suite(1), metrics=["peak"]).rows[0].metrics["peak"].mean
        )
        assert call_counts == dict.fromkeys(["enhancer", "judge", "metric"], expected_count)
    assert peaks[0] == peaks[1] == pytest.approx(peaks[2] / 2)


def test_cached_metric_cannot_use_timings():
    metric = type("Seconds", (), {"measure": lambda _, trial: trial.processing_seconds})
    bench = open_bench(make_plugin(metrics={"seconds": (metric, {"cache": True})}))
    bench.run("mixture", suite=make_noise_suite(1), metrics=["seconds"])
    assert "without `cache=True`" in bench.results.query("FROM failures")[0]["failure"]


def test_command_runs_again_although_its_declared_files_are_unchanged():
    write_text("infer.py", "import shutil, sys\nshutil.copy(sys.argv[int(open('exp/index').read())], sys.argv[3])")
    command = f"'{sys.executable}' -m infer {{mixture}} {{enrollment}} {{output}}"
    recipe = write_text("mine.toml", f'[extractor]\nuse = "command"\nrun = """{command}"""\nfiles = ["infer.py"]')
    for index in 1, 2:
        write_text("exp/index", str(index))
        assert returns_target(open_bench(), recipe) == (index == 2)


def test_equal_command_recipes_share_no_draw_across_commands():
    write_text("infer.py", "import shutil, sys\nshutil.copy(*sys.argv[1:])\nprint(end='x', file=open('draws', 'a'))")
    bench, command = open_bench(), f"'{sys.executable}' infer.py {{mixture}} {{output}}"
    for name in "draw1", "draw2":
        recipe = write_text(
            f"{name}.toml", f'[extractor]\nuse = "command"\nrun = """{command}"""\nfiles = ["infer.py"]'
        )
        assert bench.run(recipe, suite=make_noise_suite(1), metrics=["si-sdr"]).complete
    assert Path("draws").read_text() == "xxxx"


@pytest.mark.slow
def test_each_device_type_has_its_own_results_and_a_hit_resolves_no_device():
    loaded_devices, resolutions = [], []

    class Model:
        def __init__(self, device):
            loaded_devices.append(device)

        def extract(self, mixture, enrollment):
            return mixture

    devices = {"best": lambda: resolutions.append(1) or "gpu:1"}
    parts = make_plugin(extractors={"model": (Model, {"cache": True})}, devices=devices)
    for device in "cpu", "best", "gpu:0", "best", "cpu":
        returns_target(open_bench(parts, device=device))
    assert (loaded_devices, resolutions) == (["cpu", "gpu:1"], [1])


def test_library_upgrade_invalidates_the_cache(monkeypatch):
    path = write_plugin("0", "cache=True")
    monkeypatch.syspath_prepend(write_text("site/library-1.0.dist-info/METADATA", "").parents[1].absolute())
    for version, expected_load_count in ("1.0", 1), ("1.0", 1), ("2.0", 2):
        next(Path("site").iterdir()).rename(f"site/library-{version}.dist-info")
        hash_library_versions.cache_clear()  # as in a new process
        returns_target(open_bench(path))
        assert count_loads() == expected_load_count
    hash_library_versions.cache_clear()


@pytest.mark.slow
def test_repeating_the_built_in_systems_loads_no_model_and_does_not_import_torch():
    script = """
        import sys, tse_bench
        from tse_bench._engine.part_executor import PartExecutor
        called_parts, call_part = [], PartExecutor._call_part
        PartExecutor._call_part = lambda self, part, calls: called_parts.append(part) or call_part(self, part, calls)
        systems = ["bsrnn-tse", "cdcs-5", "qwen-ud", "qwen-fixed-csg", "qwen-adaptive-csg"]
        assert tse_bench.Bench(progress=False).run(*systems, limit=1).complete
        print(len(called_parts), sorted({"torch", "onnxruntime", "transformers"} & sys.modules.keys()))
    """
    command = [sys.executable, write_text("repeat.py", script)]
    first_output, second_output = (subprocess.check_output(command, text=True) for _ in range(2))
    assert "torch" in first_output
    assert second_output == "0 []\n"
