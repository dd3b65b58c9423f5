"""`profile`, and its costs in the other commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import make_extractor, make_noise, make_noise_suite, make_plugin, save_audio, write_text
from tse_bench import Bench, InputError, Suite, Trial
from tse_bench.contracts.costs import Cost
from tse_bench_leaderboard.profiling import profile_systems

PLUGIN = """
import torch
import tse_bench

class Filter:
    def __init__(self):
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Conv1d(1, 8, 33, padding=16), torch.nn.Conv1d(8, 1, 1))

    @torch.no_grad()
    def extract(self, mixture, enrollment):
        return self.layers(torch.from_numpy(mixture)[None])[0].numpy()

@tse_bench.hookimpl
def register_extractors(register):
    register("filter", Filter)
"""
COSTS = [Cost("parameters", 5.1, is_declared=True), Cost("macs", 2.5), Cost("look-ahead", is_offline=True)]


def store_costs(bench, costs=COSTS, system="mixture"):
    bench.load_systems(system)[0].store_profile(costs, "made-up inputs")


@pytest.mark.slow
def test_costs_of_a_torch_plugin_apply_until_it_is_edited(cli):
    write_text("model.py", PLUGIN)
    [profile] = json.loads(cli("profile --plugin model.py --system filter --limit 2 --format json").stdout)["profiles"]
    values = {name: cost["value"] for name, cost in profile["costs"].items()}
    assert values["parameters"] == pytest.approx((8 * 33 + 8 + 8 + 1) / 1e6)
    assert values["macs"] == pytest.approx(16_000 * (8 * 33 + 8) / 1e9)
    assert values["peak-memory"] == pytest.approx(4 * 64_000 * (1 + 8 + 1) / 1e6, rel=0.01)
    assert values["look-ahead"] == 1
    assert values["warm-rtf"] > 0

    for source, has_costs in (PLUGIN, True), (PLUGIN.replace("8", "4"), False):
        write_text("model.py", source)
        [run] = Bench(plugins=["model.py"], progress=False).run("filter", limit=1, metrics=["si-sdr"]).runs
        assert bool(run.costs) == has_costs


@pytest.mark.slow
def test_declared_costs_fill_only_what_is_not_measured(bench):
    recipe = 'extractor = { use = "command", run = "cp {mixture} {output}" }\n'
    [run] = bench.run(write_text("copy.toml", recipe), limit=1, metrics=["si-sdr"]).runs
    write_text("copy.toml", recipe + '[costs]\nparameters = 5.1\nlook-ahead = "offline"')
    profile_systems(bench, "copy.toml", limit=1)
    costs = bench.results.find_run(run.run).costs
    assert (str(costs["parameters"]), str(costs["look-ahead"])) == ("5.10 M (declared)", "0.0 ms")
    assert (costs["macs"].value, costs["warm-rtf"].value) == (None, None)


def test_declared_costs_of_an_array_system_apply_to_runs_with_the_same_channel_count():
    def make_array_suite(channel_count):
        mixture = save_audio(f"{channel_count}.wav", np.stack([make_noise(seed=i) for i in range(channel_count)], 1))
        return Suite(name="array", trials=[Trial(id="a", mixture=mixture, enrollment=make_noise, target=make_noise)])

    extractor = make_extractor(lambda mixture, _: mixture.mean(0), channels="all", version="1")
    bench = Bench(plugins=[make_plugin(extractors={"mean": extractor})], progress=False)
    recipe = write_text("mine.toml", 'extractor = "mean"\ncosts.macs = 2')
    profile_systems(bench, recipe, suite=make_array_suite(2))
    runs = [bench.run(recipe, suite=make_array_suite(count), metrics=["si-sdr"]).runs[0] for count in (2, 3)]
    assert (runs[0].costs["macs"].value, runs[1].costs) == (2, {})


@pytest.mark.slow
def test_an_uncounted_operator_gives_no_macs():
    import torch

    def extract(mixture, _enrollment):
        return mixture * np.float32(torch.linalg.det(torch.eye(2)).item())

    bench = Bench(plugins=[make_plugin(extractors={"scaled": make_extractor(extract)})], progress=False)
    [profile] = profile_systems(bench, "scaled", suite=make_noise_suite(1), limit=1)
    assert profile.costs["macs"].value is None
    assert "linalg_det" in profile.costs["macs"].note


@pytest.mark.parametrize("line", ["macs = -1", "macs = '3'", "macs = 'offline'", "macs = nan", "flops = 1"])
def test_invalid_declared_costs_are_refused(bench, line):
    with pytest.raises(InputError, match="macs"):
        bench.load_systems(write_text("mine.toml", f'base = "mixture"\n[costs]\n{line}'))


def test_declared_costs_are_not_inherited(bench):
    write_text("mine.toml", 'base = "mixture"\ncosts.macs = 1')
    systems = bench.load_systems("mine.toml", write_text("child.toml", 'base = "mine.toml"'))
    systems += bench.load_systems("mine.toml", overrides={"window": 2})
    assert [list(system.declared_costs) for system in systems] == [["macs"], [], []]


@pytest.mark.slow
def test_an_exported_profile_gives_columns_to_runs_from_elsewhere(bench, cli):
    store_costs(other := Bench("other", progress=False), [Cost("macs", 9.0)])
    store_costs(other)
    assert "Wrote 1 profile to" in cli("export costs.parquet --workspace other --system mixture").stderr
    bench.run("mixture", suite=make_noise_suite(2), metrics=["si-sdr"])
    assert [len(bench.import_runs("costs.parquet").profiles) for _ in range(2)] == [1, 0]

    [board] = bench.leaderboard()
    assert list(board.metrics) == ["si-sdr", "parameters", "macs", "look-ahead"]
    assert (board.rows[0].metrics["macs"].mean, board.rows[0].metrics["macs"].low) == (2.5, None)
    write_text("spec.toml", 'metrics = ["si-sdr", "parameters", "macs", "look-ahead"]\n[[rows]]\nsystems = "mixture"')
    for command in "leaderboard", "table spec.toml":
        output = cli(f"{command} --format markdown").stdout
        assert "| 5.10§ | 2.50 | offline |" in output
        assert "the recipe declares" in output


@pytest.mark.slow
def test_costs_are_frozen_only_by_name(bench, cli):
    bench.run("mixture", suite=make_noise_suite(2), metrics=["si-sdr"])
    assert "tse-bench profile" in cli("leaderboard --metric macs", status=2).stderr
    store_costs(bench)
    cli("freeze default.toml")
    assert "macs" not in Path("default.toml").read_text()
    cli("freeze costs.toml --metric macs")
    cli("check costs.toml")
    store_costs(bench, [Cost("macs", 2.55)])
    assert "drifted" in cli("check costs.toml", status=1).stdout
