"""Plugins whose annotations name types that are imported only under `TYPE_CHECKING`."""

import subprocess
import sys

import pytest

from helpers import parse_rows, write_text

HEADER = """
import dataclasses, functools, typing
import tse_bench

if typing.TYPE_CHECKING:
    from torch import Device, Tensor

class Extractor:
    def extract(self, mixture: Tensor, enrollment: Tensor) -> Tensor:
        assert self.device == "cpu"
        return mixture
"""
CLASS = """
class Model(Extractor):
    def __init__(self, device: Device):
        self.device = device
"""
DATACLASS = """
@dataclasses.dataclass
class Model(Extractor):
    device: Device
"""
FUNCTION = """
def Model(device: Device) -> Tensor:
    extractor = Extractor()
    extractor.device = device
    return extractor
"""
HOOK = """
@tse_bench.hookimpl
def {hook}({parameter}: Tensor) -> None:
    {parameter}("model", {arguments})
"""
RUN = "run --plugin model.py --limit 1 --metric si-sdr --device cpu --format json"


def write_plugin(definitions, arguments="Model", hook="register_extractors", parameter="register"):
    write_text("model.py", HEADER + definitions + HOOK.format(hook=hook, parameter=parameter, arguments=arguments))


@pytest.mark.parametrize(
    ("definitions", "factory"),
    [
        (CLASS, "Model"),
        (CLASS, "functools.partial(Model)"),
        (CLASS, "f'{__name__}:Model'"),
        (CLASS.replace("Device", "typing.OnlyInStubs"), "Model"),
        (DATACLASS, "Model"),
        (FUNCTION, "Model"),
    ],
    ids=["class", "partial", "string", "missing-attribute", "dataclass", "function"],
)
def test_a_factory_runs_and_receives_its_device(cli, definitions, factory):
    write_plugin(definitions, factory)
    [row] = parse_rows(cli(f"{RUN} --system model"))
    assert (row["trials"], row["failed"]) == (1, 0)


def test_an_invalid_annotation_is_an_input_error_and_does_not_hide_the_device_parameter(cli):
    write_plugin(CLASS.replace("Device", "'Device' | None = None"))
    assert "cannot be read: TypeError: unsupported operand" in cli(f"{RUN} --system model", status=2).stderr


def test_a_hook_with_an_unknown_parameter_is_reported_as_such(cli):
    write_plugin(CLASS, parameter="registry")
    assert "register_extractors has the unknown parameter 'registry'" in cli("list --plugin model.py").stderr


@pytest.mark.parametrize(
    ("hook", "selection"),
    [("register_extractors", "--system model"), ("register_suites", "--system mixture --suite model")],
)
def test_an_option_of_an_undefined_type_is_an_input_error(cli, hook, selection):
    options = "class Settings(tse_bench.Options):\n    gain: Tensor | None = None\n"
    write_plugin(CLASS + options, "Model, options=Settings", hook)
    assert "'model' cannot be validated: name 'Tensor' is not defined" in cli(f"{RUN} {selection}", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("has_file", [True, False], ids=["script", "notebook"])
def test_a_plugin_object_of_the_main_module_runs_on_workers(has_file):
    script = """
class Model(Extractor):
    device: Device = "cpu"

class Plugin:
    @tse_bench.hookimpl
    def register_extractors(self, register: Tensor):
        register("model", Model)

if __name__ == "__main__":
    [row] = tse_bench.Bench(plugins=[Plugin()], workers=2).run("model", limit=1, metrics=["si-sdr"]).rows
    print(row.trials, row.failed)
"""
    arguments = [write_text("script.py", HEADER + script)] if has_file else ["-c", HEADER + script]
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.stdout.split() == ["1", "0"], process.stderr
