"""Plugins whose modules have the same names get their own, or are refused with both paths."""

import builtins
import importlib
import os
import sys
from pathlib import Path

import pytest

from helpers import make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError

# The enrollments of `noise_suite` are its targets.
RETURNS_TARGET, RETURNS_MIXTURE = "def select(m, e): return e", "def select(m, e): return m"
PLUGIN = """
import importlib, pathlib, sys, tse_bench
HERE = pathlib.Path(__file__).parent
{module_code}
class Model:
    def extract(self, m, e):
        {method_code}
        return select(m, e)

@tse_bench.hookimpl
def register_extractors(register):
    register("{name}", Model)
"""
IMPORT_STYLES = {
    "sibling": ("from model import select", "model.py"),
    "prepended": ("sys.path.insert(0, str(HERE / 'src')); from model import select", "src/model.py"),
    "appended": ("sys.path.append(str(HERE / 'src')); from model import select", "src/model.py"),
    "computed": ("select = importlib.import_module('mod' + 'el').select", "model.py"),
    "package": ("from pkg.model import select", "pkg/model.py"),
}


def write_plugin(name, code, *, is_lazy=False, path=None):
    module_code, method_code = ("", code) if is_lazy else (code, "pass")
    return write_text(
        path or f"{name}/plugin.py", PLUGIN.format(name=name, module_code=module_code, method_code=method_code)
    )


def run_plugins(plugins, *systems, **settings):
    """Whether each system returns the target."""
    bench = Bench(plugins=plugins, progress=False, **settings)
    board = bench.run(*systems, suite=make_noise_suite(1), metrics=["si-sdr"])
    assert board.complete, bench.results.query("FROM failures")
    return [board.row(system).metrics["si-sdr"].mean > 30 for system in systems]


def write_two_experiments(style, is_lazy):
    code, file = IMPORT_STYLES[style]
    write_text(f"a/{file}", RETURNS_TARGET)
    write_text(f"b/{file}", RETURNS_MIXTURE)
    return [write_plugin(name, code, is_lazy=is_lazy) for name in "ab"]


@pytest.mark.slow
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_two_plugin_files_import_their_own_module(style, is_lazy):
    assert run_plugins(write_two_experiments(style, is_lazy), "a", "b") == [True, False]


@pytest.mark.slow
def test_dask_workers_isolate_plugin_files():
    assert run_plugins(write_two_experiments("sibling", is_lazy=True), "a", "b", workers=2) == [True, False]


def test_edit_with_equal_size_and_mtime_does_not_run_stale_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    plugins = write_two_experiments("sibling", is_lazy=False)
    assert run_plugins(plugins, "b") == [False]
    status = Path("b/model.py").stat()
    os.utime(write_text("b/model.py", RETURNS_TARGET), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_plugins(plugins, "b") == [True]


def test_two_plugin_files_in_one_directory_add_their_own_path_entries():
    write_text("a/model.py", RETURNS_TARGET), write_text("b/model.py", RETURNS_MIXTURE)
    code = "sys.path.append(str(HERE / '{}')); from model import select"
    plugins = [write_plugin(name, code.format(name), path=f"{name}.py") for name in "ab"]
    assert run_plugins(plugins, "a", "b") == [True, False]


def test_plugin_is_refused_if_the_program_shadows_its_sibling(monkeypatch, caplog):
    monkeypatch.syspath_prepend(write_text("program/shadowed.py", RETURNS_MIXTURE).parent.absolute())
    write_text("a/shadowed.py", RETURNS_TARGET)
    with pytest.raises(InputError, match="no system 'a'"):
        run_plugins([write_plugin("a", "from shadowed import select")], "a")
    assert all(str(Path(directory, "shadowed.py")) in caplog.text for directory in ("program", "a"))


@pytest.mark.parametrize("add_entry", ["insert(0, directory)", "append(directory)"])
def test_two_parts_of_one_plugin_with_conflicting_modules_are_refused(add_entry):
    code = f"""
        import functools, os, sys, tse_bench
        class Model:
            def __init__(self, name):
                directory = os.path.abspath(name)
                sys.path.{add_entry}
                from network import select
                self.extract = select
        @tse_bench.hookimpl
        def register_extractors(register):
            for name in "ab":
                register(name, functools.partial(Model, name))
    """
    write_text("a/network.py", RETURNS_TARGET), write_text("b/network.py", RETURNS_MIXTURE)
    plugins = [write_text("both.py", code)]
    assert run_plugins(plugins, "a") + run_plugins(plugins, "b") == [True, False]
    with pytest.raises(InputError, match=r"a.network\.py in place of .*b.network\.py"):
        run_plugins(plugins, "a", "b")


def test_grounding_and_generator_import_their_own_sibling():
    code = """
        import tse_bench
        class Part:
            def prepare(self, m, e):
                from helper import select
                return select(m, e)
            def generate(self, m, e, evidence, grounding):
                guided = grounding.prepare(m, e)
                from helper import select
                return guided + 0 * select(m, e)
        @tse_bench.hookimpl
        def register_{kind}s(register):
            register("mine", Part, cache=True)
    """
    plugins = [write_text(f"{kind}/plugin.py", code.format(kind=kind)) for kind in ("generator", "grounding")]
    recipe = write_text("steered.toml", 'extractor = "mixture"\ngenerator = "mine"\ngrounding = "mine"')
    is_target = type("IsTarget", (), {"measure": lambda _, trial: float(abs(trial.output - trial.target).max() < 1e-3)})
    write_text("generator/helper.py", RETURNS_MIXTURE)
    for helper in RETURNS_TARGET, RETURNS_MIXTURE:
        write_text("grounding/helper.py", helper)
        bench = Bench(plugins=[*plugins, make_plugin(metrics={"is-target": is_target})], progress=False)
        [row] = bench.run(recipe, suite=make_noise_suite(1), metrics=["is-target"]).rows
        assert row.metrics["is-target"].mean == (helper == RETURNS_TARGET)


def test_suite_source_imports_its_own_sibling():
    code = """
        import numpy as np, tse_bench
        def make_audio():
            import settings
            return np.sin(np.arange(settings.LENGTH)).astype("f")
        @tse_bench.hookimpl
        def register_suites(register):
            trial = tse_bench.Trial(id="t", mixture=make_audio, enrollment=make_audio, target=make_audio)
            register("{name}", lambda: tse_bench.Suite(name="{name}", trials=[trial]))
    """
    write_text("a/settings.py", "LENGTH = 8000"), write_text("b/settings.py", "LENGTH = 16000")
    bench = Bench(plugins=[write_text(f"{name}/plugin.py", code.format(name=name)) for name in "ab"], progress=False)
    for name in "ab":
        bench.run("mixture", suite=name, metrics=["si-sdr"])
    query = "SELECT seconds FROM trials JOIN suites USING (suite) ORDER BY name"
    assert [row["seconds"] for row in bench.results.query(query)] == [0.5, 1]


def test_import_functions_are_not_patched_while_a_part_runs():
    observed = []

    class Model:
        def extract(self, mixture, enrollment):
            observed.append((builtins.__import__, importlib.import_module))
            return mixture

    run_plugins([make_plugin(extractors={"model": Model})], "model")
    assert set(observed) == {(builtins.__import__, importlib.import_module)}
