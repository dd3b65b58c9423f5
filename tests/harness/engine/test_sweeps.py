"""`run --set` and `Bench.run(overrides=...)`."""

import re
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_noise, make_noise_suite, make_plugin, parse_rows, write_text
from tse_bench import Bench, InputError, Options, Weights
from tse_bench._config.overrides import expand_sweep, format_label, format_system_name, parse_assignments

QUICK = {"suite": make_noise_suite(2), "metrics": ["si-sdr"]}
PLUGIN_FILE = """
    import numpy as np
    import tse_bench

    class NoisyOptions(tse_bench.Options):
        hiss: float = 0.0

    class Noisy:
        def __init__(self, options):
            self.hiss = options.hiss

        def extract(self, mixture, enrollment):
            return mixture + self.hiss * np.random.default_rng(0).standard_normal(len(mixture))

    @tse_bench.hookimpl
    def register_extractors(register):
        register("noisy", Noisy, options=NoisyOptions)
"""


class Filter(Options):
    order: int = 2
    cutoff: float = 100.0


class ModelOptions(Options):
    weights: Weights | None = None
    hiss: float = 0.0
    bands: tuple[int, ...] = ()
    filter: Filter = Filter()


class StrengthOptions(Options):
    strength: float = 1.0


class Observer:
    """A plugin whose parts count their loads, their calls and the extractors that are alive at once."""

    def __init__(self):
        self.loads, self.calls, self.live_counts, self.grounding_counts = Counter(), Counter(), [], []
        self.interrupting_hiss = None
        observer, live_models = self, weakref.WeakSet()

        class Model:
            def __init__(self, options):
                self.options, self.cycle = options, self
                live_models.add(self)
                observer.live_counts.append(len(live_models))

            def extract(self, mixture, enrollment):
                if self.options.hiss == observer.interrupting_hiss:
                    raise KeyboardInterrupt
                observer.calls["extractor"] += 1
                return enrollment + (0.01 + self.options.hiss) * make_noise(0.25, seed=99)

        class Enhancer:
            def __init__(self):
                observer.loads["enhancer"] += 1

            def enhance(self, audio):
                observer.calls["enhancer"] += 1
                return 0.5 * audio

        class Generator:
            batch_size = 1000

            def generate_batch(self, mixtures, enrollments, evidence, groundings):
                observer.grounding_counts.append(len({grounding.strength for grounding in groundings}))
                return evidence

        class Grounding:
            def __init__(self, options):
                self.strength = options.strength

            def prepare(self, *_):
                raise AssertionError("the generator does not call it")

        plugin = make_plugin(
            extractors={"model": (Model, {"options": ModelOptions})},
            enhancers={"half": Enhancer},
            generators={"copy": Generator},
            groundings={"pull": (Grounding, {"options": StrengthOptions})},
        )
        self.bench = Bench(plugins=[plugin], progress=False)

    def run(self, *systems, overrides, **arguments):
        return {run.system: run for run in self.bench.run(*systems, overrides=overrides, **QUICK | arguments).runs}


@pytest.fixture
def observer():
    return Observer()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,0.5, 1e-3", [0, 0.5, 0.001]),
        ("true,false", [True, False]),
        ("epoch3.pt,runs/a b/best.pt,C:\\lr=0.1\\3#a.pt", ["epoch3.pt", "runs/a b/best.pt", "C:\\lr=0.1\\3#a.pt"]),
        ("3#a,Bob's.pt,@extractor", ["3#a", "Bob's.pt", "@extractor"]),
        ("[1,2],[3, [4,5]],[]", [[1, 2], [3, [4, 5]], []]),
        ('"a,b",\'1\',"a,,]"', ["a,b", "1", "a,,]"]),
        ('{use="csg",strength=2},false', [{"use": "csg", "strength": 2}, False]),
    ],
)
def test_values_are_toml_or_bare_strings(text, expected):
    assert parse_assignments([f"a.b={text}"]) == {"a.b": expected}


@pytest.mark.parametrize(
    ("assignments", "expected_message"),
    [
        (["extractor.hiss"], "expects KEY=VALUE"),
        (["extractor.hiss=1,,2"], "empty value"),
        (["extractor.files=[a.pt,b.pt]"], "need quotes"),
        (["window=1", "window=2"], "given twice"),
        (["extractor.his=1"], "'his' is not a known setting. Its options: hiss"),
        (["extractr.hiss=1"], "Did you mean 'extractor'"),
        (["extractor.hiss=0,loud"], "'hiss': Input should be a valid number"),
        (["grounding.strength=1"], "no grounding for 'grounding.strength'"),
        (["candidates.ful.hiss=1"], "no candidate 'ful'. Did you mean 'full'"),
        (["name=mine", "extractor.hiss=0,1"], "one name to two systems"),
        ([f"{key}={','.join(map(str, range(1, 33)))}" for key in ("window", "extractor.hiss")], "1,024 systems"),
    ],
)
def test_invalid_set_exits_before_any_model_loads(cli, bench, assignments, expected_message):
    write_text("noisy.py", PLUGIN_FILE.replace("self.hiss = options.hiss", "open('loaded', 'w').close()"))
    result = cli("run --plugin noisy.py --system noisy", *(f"--set={item}" for item in assignments), status=2)
    assert expected_message in " ".join(result.stderr.split())
    assert not Path("loaded").exists()
    assert not bench.results.has_database()


def test_limit_counts_every_recipe():
    assert len(expand_sweep({"window": range(500)}, 2)) == 500
    with pytest.raises(InputError, match=r"1,002 systems \(2 × 501\)"):
        expand_sweep({"window": range(501)}, 2)


@pytest.mark.slow
def test_product_over_several_systems(observer):
    write_text("other.toml", 'extractor = "model"\nenhancer_after = "half"')
    runs = observer.run("model", "other.toml", overrides={"window": (2, 4.0), "extractor.hiss": np.linspace(0, 0.5, 2)})
    assert runs.keys() == {
        f"{name}+hiss={hiss}+window={window}" for name in ("model", "other") for hiss in (0, 0.5) for window in (2, 4)
    }
    run = runs["other+hiss=0.5+window=4"]
    assert (run.base_system, run.overrides) == ("other", {"extractor.hiss": 0.5, "window": 4})
    assert (run.options["enhancer_after.use"], run.options["extractor.filter.order"]) == ("half", 2)


def test_override_has_the_recipe_id_of_the_equivalent_file(observer):
    recipe = """
        selector = false
        oracle = true
        [candidates]
        a = {{ use = "model", hiss = 1.0, bands = {bands}, filter = {{ order = 4, cutoff = {cutoff} }} }}
        b = {{ use = "model", hiss = {hiss}, bands = {bands} }}
    """
    write_text("first.toml", recipe.format(bands=[1], cutoff=50, hiss=2))
    write_text("second.toml", recipe.format(bands=[2, 3], cutoff=60, hiss=3))
    expected = observer.run("first.toml", "second.toml", overrides=None)

    [unchanged] = observer.run("first.toml", overrides={"candidates.a.hiss": 1, "extractor.use": "model"}).values()
    assert unchanged.recipe_id == expected["first"].recipe_id
    overrides = {"extractor.bands": [[2, 3]], "candidates.a.filter.cutoff": 60, "candidates.b.hiss": 3}
    [changed] = observer.run("first.toml", overrides=overrides).values()
    assert changed.recipe_id == expected["second"].recipe_id
    assert changed.options["candidates.a.hiss"] == 1


def test_top_level_keys(observer):
    write_text("plain.toml", 'extractor = "model"')
    write_text("recipes/denoised.toml", 'base = "mixture"\nenhancer_after = "half"')
    runs = observer.run("recipes/denoised.toml", overrides={"base": "plain.toml", "enhancer_after": False, "name": "x"})
    assert runs["x"].recipe == observer.run("model", overrides={})["model"].recipe


@pytest.mark.slow
def test_paths_start_from_the_working_directory_and_names_hide_absolute_ones(observer):
    write_text("recipes/mine.toml", 'extractor = "model"')
    paths = [write_text(f"{directory}/best.pt", directory) for directory in ("a", "b", "secret", "recipes/a")]
    runs = observer.run(
        "recipes/mine.toml", overrides={"extractor.weights": ["./a/best.pt", paths[1], paths[2].absolute()]}
    )
    *relative_names, absolute_name = sorted(runs)
    assert relative_names == ["mine+weights=a-best.pt", "mine+weights=b-best.pt"]
    assert re.fullmatch(r"mine\+weights=best\.pt-[0-9a-f]{6}", absolute_name)
    assert runs[relative_names[0]].recipe["candidates"]["full"]["weights"] == Weights.locate("a/best.pt").digest
    assert runs[relative_names[0]].overrides == {"extractor.weights": "a-best.pt"}
    assert "secret" not in str(runs[absolute_name].provenance)


@given(st.recursive(st.text() | st.floats() | st.booleans(), lambda inner: st.lists(inner, max_size=3), max_leaves=4))
def test_labels_are_short_and_safe(value):
    assert re.fullmatch(r"[\w.@-]{1,32}", format_label(value))


def test_names_depend_on_neither_order_nor_spelling():
    first, second = expand_sweep({"window": [1, 1.0, 2], "grounding.window": 0, "selector.use": "x"}, 1)
    assert format_system_name("s", first) == "s+grounding.window=0+selector=x+window=1"
    assert expand_sweep({"selector.use": "x", "grounding.window": 0, "window": 2}, 1) == [second]
    with pytest.raises(InputError, match="one name to two systems"):
        expand_sweep({"extractor.weights": ["a/b.pt", "a-b.pt"]}, 1)


@pytest.mark.slow
def test_one_checkpoint_is_in_memory_at_a_time_and_shared_stages_run_once(observer):
    checkpoints = [write_text(f"epoch{epoch}.pt", str(epoch)) for epoch in range(3)]
    runs = observer.run("model", overrides={"extractor.weights": checkpoints, "enhancer_before": "half"})
    assert [run.complete for run in runs.values()] == [True] * 3
    assert observer.live_counts == [1, 1, 1]
    assert observer.loads == {"enhancer": 1}
    assert observer.calls == {"enhancer": 2, "extractor": 3 * 4}  # two mixtures, four trials


@pytest.mark.slow
def test_strengths_share_the_extractor_and_the_generator_batch(observer, monkeypatch):
    monkeypatch.setattr("tse_bench._engine.job._MAX_SWEPT_SYSTEMS_PER_PASS", 3)
    overrides = {"generator": "copy", "grounding": "pull", "grounding.strength": range(4)}
    assert len(observer.run("model", overrides=overrides, suite=make_noise_suite(1))) == 4
    assert observer.grounding_counts == [3, 1]
    assert (observer.live_counts, observer.calls) == ([1], {"extractor": 2})


@pytest.mark.slow
def test_resume_keeps_the_finished_passes(observer):
    overrides, suite = {"extractor.hiss": [0, 1]}, make_noise_suite(3)
    observer.interrupting_hiss = 1
    with pytest.raises(KeyboardInterrupt):
        observer.run("model", overrides=overrides, suite=suite)
    observer.interrupting_hiss = None
    observer.calls.clear()
    assert all(run.complete for run in observer.run("model", overrides=overrides, suite=suite, resume=True).values())
    assert observer.calls["extractor"] == 2 + 6  # the first pass only verifies its first batch


@pytest.mark.slow
def test_commands_accept_the_names_and_keep_the_overrides(cli, bench):
    write_text("noisy.py", PLUGIN_FILE)
    quiet, loud = "noisy+hiss=0", "noisy+hiss=0.5"
    result = cli(
        "run --plugin noisy.py --system noisy --set extractor.hiss=0,0.5 --limit 2 --metric si-sdr --format json"
    )
    assert [row["system"] for row in parse_rows(result)] == [quiet, loud]
    assert loud in cli(f"compare {quiet} {loud}").stdout
    cli(f"trials --system {loud} --worst si-sdr")
    write_text("spec.toml", f'metrics = ["si-sdr"]\nrows = [{{ label = "Loud", systems = ["{loud}"] }}]')
    assert "Loud" in cli("table spec.toml --format csv").stdout
    cli(f"freeze expected.toml --system {loud}")
    cli(f"check expected.toml --system {loud}")
    cli(f"rescore --system {loud} --metric sdr")
    bench.export_runs("runs.parquet")
    (other := Bench("other", progress=False)).import_runs("runs.parquet")
    assert sorted(run.overrides["extractor.hiss"] for run in other.results.runs()) == [0, 0.5, 0.5]


@pytest.mark.slow
def test_workers_apply_the_overrides(cli):
    write_text("noisy.py", PLUGIN_FILE)
    command = "run --plugin noisy.py --system noisy --set extractor.hiss=0,0.5 --limit 2 --metric si-sdr --format json"
    local_rows, worker_rows = parse_rows(cli(command)), parse_rows(cli(command, "--workers", 2))
    assert [row["metrics"] for row in worker_rows] == [row["metrics"] for row in local_rows]
