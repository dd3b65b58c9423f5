"""Discovering plugins, composing systems, and the contract check."""

import ast
from pathlib import Path

import numpy as np
import pytest

import tse_bench
from helpers import ROOT, make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, Candidate, InputError, Output
from tse_bench.testing import check_plugin

HOOK = "import tse_bench\n@tse_bench.hookimpl\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import not_installed", "ModuleNotFoundError"),
        ("def broken(:", "SyntaxError"),
        ("def register_extractors(register): ...", "no function marked @tse_bench.hookimpl"),
        (HOOK + "def register_extractor(register): ...", "unknown hook 'register_extractor'"),
        (HOOK + "def register_extractors(registry): ...", "registry"),
        (HOOK + "def register_extractors(register): register('halfway-in', dict); 1 / 0", "ZeroDivisionError"),
        (HOOK + "def register_extractors(register): register('x', dict, verison='1')", "Did you mean 'version'"),
        (HOOK + "def register_extractors(register): register('x', dict, default=False)", "'default' of the extractor"),
        (HOOK + "def register_metrics(register): register('x', dict, default='yes')", "`default` of the metric 'x'"),
        (HOOK + "def register_views(register): ...\ndef register_judges(register): ...", "register_judges is not"),
        (HOOK + "def register_extractors(register): register('mixture', dict)", "'tse_bench_plugins' has taken"),
        (HOOK + "def register_extractors(register): register('cdcs-5', dict)", "'tse_bench_plugins' has taken"),
    ],
)
def test_broken_plugin_is_reported_and_others_load(cli, code, message):
    write_text("bad.py", code)
    plugins = ["--plugin", "bad.py", "--plugin", ROOT / "examples/my_model.py"]
    result = cli("run --system mixture --system my-model --limit 2 --metric si-sdr", *plugins)
    assert "'bad.py'" in result.stderr
    assert message in result.stderr
    assert "halfway-in" not in cli("list", *plugins).stdout


def test_two_implementations_of_one_hook_are_both_called():
    hook_template = "@tse_bench.hookimpl(specname='register_views')\ndef {0}(register): register('{0}', dict)\n"
    registry = Bench(
        plugins=[write_text("two.py", "import tse_bench\n" + hook_template.format("a") + hook_template.format("b"))]
    ).registry
    assert ({"a", "b"} <= registry.get_registrations("view").keys(), registry.error_messages) == (True, [])


def test_load_error_names_the_part():
    bench = Bench(plugins=[make_plugin(extractors={"absent": lambda: open("best.pt")})])  # noqa: SIM115, PTH123
    with pytest.raises(InputError, match=r"extractor 'absent' .* could not be loaded: FileNotFoundError"):
        bench.run("absent", suite=make_noise_suite(), metrics=["si-sdr"])


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (
            'base = "qwen-fixed-csg"\ngrounding = { lambda = 2 }',
            "'lambda' is not a known setting. Its options: strength",
        ),
        ('base = "qwen-fixed-csg"\ngrounding = { strength = -1 }', "greater than or equal to 0"),
        ('base = "cdcs-5"\nselector = false', "needs a `selector`"),
        ('base = "cdcs-5"\ngrounding = "csg"', "no `generator`"),
        ('extracter = "mixture"', "Did you mean 'extractor'"),
        ('extractor = { use = "bsrnn-tse", weights = "./gone" }', "does not exist"),
        ('base = "mine.toml"', "its own base"),
        ("base = ", "not valid TOML"),
        ("", "needs an `extractor`"),
    ],
)
def test_invalid_recipe_error_names_the_cause(cli, recipe, message):
    assert message in cli("run --system", write_text("mine.toml", recipe), status=2).stderr


def test_recipe_applies_views_to_any_extractor():
    lengths = []
    extractor = make_extractor(lambda mixture, enrollment: (lengths.append(len(enrollment)), mixture * len(lengths))[1])
    loudest = type("Loudest", (), {"score": lambda self, candidates, *_: [audio.std() for audio in candidates]})
    bench = Bench(plugins=[make_plugin(extractors={"mine": extractor}, selectors={"loudest": loudest})])
    recipe = write_text("around.toml", 'base = "cdcs-views"\nextractor = "mine"\nselector = "loudest"')
    audio = np.random.default_rng(0).uniform(-1, 1, 80_000)
    output = bench.extract(audio[:9000], audio, recipe)
    assert lengths == [80_000, 32_000, 32_000, 32_000]
    assert list(output.candidates) == ["full", "early", "middle", "late"]
    assert output.choices == {"candidate": "late"}
    assert np.array_equal(output.audio, output.candidates["late"].audio)


def test_model_sets_and_panels_refuse_unknown_roles(cli):
    write_text("models.toml", 'base = "compact"\nextracter = "x"')
    write_text("panel.toml", 'base = "compact"\nrecognizer = "x"')
    assert "Did you mean 'extractor'" in cli("run --system mixture --models models.toml", status=2).stderr
    assert "Did you mean 'recogniser'" in cli("run --system mixture --judges panel.toml", status=2).stderr


def make_part(**methods):
    return type("Part", (), {name: staticmethod(method) for name, method in methods.items()})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "factory", "message"),
    [
        ("extractors", make_part(extract=lambda mixture, _: mixture / np.abs(mixture).max()), "NaN"),
        ("extractors", make_part(extract=lambda mixture, _: mixture[::2]), "16 kHz"),
        ("extractors", make_part(extract_batch=lambda mixtures, _: [m * len(mixtures) for m in mixtures]), "batch"),
        ("extractors", make_part(separate=print), "no method 'extract'"),
        (
            "extractors",
            (make_part(extract=lambda mixture, _: mixture), {"whole_suite": True}),
            "no method 'extract_all'",
        ),
        ("extractors", make_part(extract_all=lambda pairs: [next(iter(pairs))[0]]), "fewer results"),
        ("separators", make_part(separate=lambda mixture: mixture), "a list of 1 to 20 waveforms"),
        ("separators", (make_part(separate=lambda mixture: [mixture.repeat(2)]), {"rate": 8000}), "8 kHz"),
        (
            "enhancers",
            make_part(enhance=lambda audio: Output(audio, candidates={"a": Candidate(audio, 1)})),
            "candidates",
        ),
        ("systems", {"base": "resynthesis", "resynthesised": False}, "resynthesised = false"),
        (
            "groundings",
            make_part(prepare=lambda *_: make_part(bias=lambda _: np.zeros(6561), revise=lambda t, _: t[1:])),
            "rev",
        ),
        ("metrics", type("M", (), {"binary": True, "measure": lambda *_: 1}), "0 or 100"),
        ("metrics", type("M", (), {"directon": "lower", "measure": lambda *_: 1}), "Did you mean 'direction'"),
        ("metrics", type("M", (), {"per_candidate": True, "needs": ["speaker:output"], "measure": id}), "per_cand"),
        ("selectors", make_part(score=lambda *_: [1.0]), "returned shape"),
        ("groundings", make_part(prepare=lambda *_: make_part(bias=lambda step: np.zeros(5))), "6561"),
        ("judges", make_part(judge=lambda clips: [max(map(len, clips))] * len(clips)), "batch"),
        ("metrics", make_part(measure=lambda trial: np.log(trial.output.std())), "silent"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_contract_check_finds_faults(kind, factory, message):
    with pytest.raises(AssertionError, match=f"faulty: .*{message}"):
        check_plugin(make_plugin(**{kind: {"faulty": factory}}))


def list_imports(package):
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_harness_imports_no_plugin_and_plugins_import_only_public_names():
    assert not [
        name for name in list_imports(Path(tse_bench.__file__).parent) if name.startswith(("tse_bench_", "torch"))
    ]
    for package in ROOT.glob("*/tse_bench_*"):
        project_imports = {name for name in list_imports(package) if name.startswith("tse_bench")}
        assert project_imports
        assert not [name for name in project_imports if "._" in name or name.startswith("tse_bench_")]


def test_upper_case_name_gets_a_suggestion(bench):
    with pytest.raises(InputError, match="Did you mean 'si-sdr'"):
        bench.run("mixture", limit=1, metrics=["SI-SDR"])
