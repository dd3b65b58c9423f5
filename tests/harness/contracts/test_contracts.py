"""The hooks' types, and the built-in plugins' conformance to them."""

import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import tse_bench
from helpers import write_text
from tse_bench import hookspecs
from tse_bench._config.parts import METHODS
from tse_bench._plugins.registry import KINDS, Registry
from tse_bench.contracts import systems
from tse_bench.testing import check_plugin

PLUGIN = """
    from typing import Any
    from tse_bench.contracts.registration import *

    class MySelector:
        def score(self, candidates: Any, mixture: Any, enrollment: Any) -> list[float]: return []
    class Model:
        def extract_batch(self, mixtures: list[Any], enrollments: list[Any]) -> list[Any]: return mixtures
    class Count:
        def measure(self, trial: Any) -> float: return 1

    def register_parts(extractor: RegisterExtractor, selector: RegisterSelector, metric: RegisterMetric) -> None:
        extractor("valid", Model, rate=8000)
        extractor("valid", "module:Model")
        selector("valid", MySelector, version="1")
        metric("valid", Count, default="without-references")
        extractor("invalid", MySelector)
        selector("invalid", Model)
        extractor("invalid", Model, default=False)
        metric("invalid", Count, whole_suite=True)
        metric("invalid", Count, default="sometimes")
"""


def test_mypy_rejects_part_or_keyword_under_wrong_hook():
    lines = write_text("plugin.py", PLUGIN).read_text().splitlines()
    contracts = Path(systems.__file__).parent
    # Only the contracts are read, which takes a second; with NumPy and the rest it would take a minute.
    options = ["--follow-imports=skip", "--no-site-packages", "--ignore-missing-imports", "--no-incremental"]
    files = ["plugin.py", *(contracts / f"{name}.py" for name in ("registration", "systems", "scoring"))]
    report = subprocess.run([sys.executable, "-m", "mypy", *options, *files], capture_output=True, text=True).stdout
    rejected_lines = {int(line) for line in re.findall(r"^plugin\.py:(\d+): error", report, re.MULTILINE)}
    assert rejected_lines == {number for number, line in enumerate(lines, 1) if '"invalid"' in line}, report


def test_hook_examples_form_a_valid_plugin():
    source = "import types, click, numpy as np, tse_bench\nfrom pathlib import Path\n"
    source += "my_vocoder = lambda audio: tse_bench.audio.samples.resample(audio, 16000, 24000)\n"
    for hook in KINDS.values():
        lines = inspect.getdoc(getattr(hookspecs, hook)).splitlines()
        *definitions, call = (line[4:] for line in lines if line.startswith("    "))
        source += "\n".join([*definitions, f"@tse_bench.hookimpl\ndef {hook}(register):\n    {call}\n"])
    write_text("expected.toml", "")
    check_plugin(path := write_text("examples.py", source))
    bench = tse_bench.Bench(plugins=[path], progress=False)
    assert {listing.kind for listing in bench.available() if listing.plugin == "examples.py"} == set(KINDS)
    board = bench.run("louder-of-two", limit=1, metrics=["squared-error"])
    assert "demo" in bench.registry.get_registration("format", "titles").resolve_factory()(
        tse_bench.reports.boards.build_report([board])
    )
    assert bench.suite("kitchen").trials[0].text == "Tea is ready"
    assert bench.registry.get_registration("download", "kitchen").resolve_factory()(None)[0].place == "kitchen/ann.wav"


def test_every_hooks_type_is_exported():
    exported = [getattr(tse_bench, name) for name in tse_bench.__all__]
    assert all(getattr(hookspecs, hook).__annotations__["register"] in exported for hook in KINDS.values())


def get_contracts(kind):
    register = getattr(hookspecs, KINDS[kind]).__annotations__["register"]
    if not (contracts := typing.get_args(register)):
        factory = register.__call__.__annotations__["factory"]
        contracts = typing.get_args(typing.get_args(factory)[0])[1:]
    return typing.get_args(contracts[0]) or contracts


def is_compatible(part_class, contract):
    methods = {name: method for name, method in vars(contract).items() if inspect.isfunction(method) and name[0] != "_"}
    for name, method in methods.items():
        if not hasattr(part_class, name):
            return False
        inspect.signature(getattr(part_class, name)).bind(*inspect.signature(method).parameters)
    return True


@pytest.mark.slow  # it imports torch, transformers and SpeechBrain
def test_every_string_factory_resolves_and_satisfies_its_contract():
    registry = Registry()
    assert not registry.error_messages
    checked_count = 0
    for kind in KINDS.keys() - {"system", "model", "panel", "table"}:
        for registration in registry.get_registrations(kind).values():
            factory = registration.resolve_factory()
            assert callable(factory), registration.name
            if kind in METHODS and inspect.isclass(part_class := getattr(factory, "func", factory)):
                assert any(is_compatible(part_class, contract) for contract in get_contracts(kind)), registration.name
                checked_count += 1
    assert checked_count > 30
    assert issubclass(registry.get_registration("extractor", "bsrnn-tse").resolve_factory(), systems.BatchExtractor)
    assert issubclass(registry.get_registration("extractor", "command").resolve_factory(), systems.WholeSuiteExtractor)
    assert issubclass(registry.get_registration("generator", "qwen-tse").resolve_factory(), systems.BatchGenerator)


def test_every_registered_file_exists():
    registry = Registry()
    for kind in "system", "model", "panel", "table":
        assert all(Path(registration.factory).is_file() for registration in registry.get_registrations(kind).values())
