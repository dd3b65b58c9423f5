"""`plot`, from the command line and from Python: it draws the boards' values, and says what it leaves out."""

from pathlib import Path

import pytest

from helpers import make_extractor, make_noise, make_noise_suite, make_plugin, write_manifest, write_text
from tse_bench import Bench, InputError, NoteWarning, Options
from tse_bench_leaderboard.plotting import plot_results

pytestmark = pytest.mark.filterwarnings("ignore::tse_bench.NoteWarning")


class HissOptions(Options):
    hiss: float = 0.01
    seed: int = 0
    checkpoint: str = ""


class Hissing:
    def __init__(self, options):
        self.options = options

    def extract(self, mixture, enrollment):
        return enrollment + make_noise(0.25, 100 + self.options.seed, self.options.hiss)


def fail(mixture, enrollment):
    raise RuntimeError("broken")


PLUGIN = make_plugin(extractors={"hissing": (Hissing, {"options": HissOptions}), "broken": make_extractor(fail)})


@pytest.fixture
def bench():
    return Bench(plugins=[PLUGIN], progress=False)


def run_systems(bench, *systems, **options):
    return bench.run(*systems, **{"suite": make_noise_suite(8), "metrics": ["si-sdr", "si-sdri"]} | options)


def get_legend_names(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def test_tag_plot_has_the_values_and_intervals_of_the_leaderboard(bench):
    run_systems(bench, "hissing", "mixture")
    metrics, where = ["si-sdr", "si-sdri"], {"condition": "noisy"}
    figure = plot_results(bench, x="snr", metrics=metrics, systems=["mixture", "hissing"], where=where)
    [board] = bench.leaderboard(by=["snr"], where=where)
    assert figure.get_figwidth() == 3.15 and get_legend_names(figure) == ["mixture", "hissing"]
    for axes, metric in zip(figure.axes, metrics, strict=True):
        assert axes.get_ylabel() == board.metrics[metric].heading
        for line, bars, system in zip(axes.lines, axes.collections, ("mixture", "hissing"), strict=True):
            expected = {snr: board.row(system, snr=str(snr), **where).metrics[metric] for snr in (0, 10)}
            assert line.get_xydata().tolist() == [[snr, estimate.mean] for snr, estimate in expected.items()]
            assert [bar[:, 1].tolist() for bar in bars.get_segments()] == [
                [estimate.low, estimate.high] for estimate in expected.values()
            ]


def test_tag_values_are_sorted_numerically_and_untagged_trials_are_reported(bench):
    levels = ["10", "2,5", "", "-5", "7,5"]
    run_systems(bench, "mixture", suite=write_manifest("list.csv", *({"snr": level} for level in levels)))
    with pytest.warns(NoteWarning, match=r"without the tag snr are not drawn \(1 trial\)"):
        figure = plot_results(bench, x="snr", metrics="si-sdr")
    assert list(figure.axes[0].lines[0].get_xdata()) == [-5, 2.5, 7.5, 10]


def test_command_writes_the_file_and_prints_what_is_not_drawn(bench, cli):
    run_systems(bench, "hissing", "broken")
    run_systems(bench, "mixture", metrics=["si-sdr"])
    result = cli("plot --x si-sdr --metric si-sdri -o out/figure.pdf")
    assert Path("out/figure.pdf").read_bytes().startswith(b"%PDF")
    assert "broken: not drawn, since its run is incomplete (16 failed)" in result.stdout
    assert "mixture: not drawn where it has no value (si-sdri)" in result.stdout


def test_invalid_arguments_are_refused(bench):
    run_systems(bench, "mixture")
    for arguments, message in (
        ({"x": "snrr"}, "Did you mean 'snr'"),
        ({"metrics": "si-sdrr"}, "Did you mean 'si-sdr'"),
        ({"metrics": []}, "at least one metric"),
        ({"systems": "mixtur"}, "Did you mean 'mixture'"),
        ({"log": "wer"}, "no axis for --log called 'wer'"),
        ({"x": "condition", "log": "condition"}, "needs numbers, got clean, noisy"),
        ({"width": 0}, "width must be from 2 to 20 inches, got 0"),
    ):
        with pytest.raises(InputError, match=message):
            plot_results(bench, **{"x": "snr", "metrics": "si-sdr"} | arguments)
    run_systems(bench, "mixture", suite=make_noise_suite(2, "other"))
    with pytest.raises(InputError, match="A figure shows one board"):
        plot_results(bench, x="snr", metrics="si-sdr")


@pytest.mark.slow
def test_sweep_has_a_line_for_each_remaining_option_and_a_baseline_for_a_named_system(bench):
    run_systems(bench, "mixture", limit=4)  # a smaller board, which the sweep covers
    run_systems(bench, "mixture")
    board = run_systems(bench, "hissing", overrides={"extractor.hiss": [0.1, 0.001, 0.02], "extractor.seed": [10, 2]})
    figure = plot_results(bench, x="extractor.hiss", metrics="si-sdr")
    assert get_legend_names(figure) == ["seed=2", "seed=10"]
    assert figure.axes[0].lines[0].get_xydata().tolist() == [
        [hiss, board.row(f"hissing+hiss={hiss}+seed=2").metrics["si-sdr"].mean] for hiss in (0.001, 0.02, 0.1)
    ]

    figure = plot_results(bench, x="extractor.hiss", metrics="si-sdri", systems=["hissing", "mixture"])
    assert get_legend_names(figure) == ["seed=2", "seed=10", "mixture"]
    assert list(figure.axes[0].lines[2].get_ydata()) == [0, 0]

    [axes] = plot_results(bench, x="si-sdri", metrics="si-sdr", systems="hissing").axes
    assert [len(line.get_xdata()) for line in axes.lines] == [3, 3]
    assert [text.get_text() for text in axes.texts] == ["hiss=0.001", "hiss=0.02", "hiss=0.1"] * 2


@pytest.mark.slow
def test_text_values_are_categories_in_natural_order(bench):
    run_systems(bench, "hissing", overrides={"extractor.checkpoint": ["epoch10", "epoch2", "epoch1"]})
    [axes] = plot_results(bench, x="extractor.checkpoint", metrics="si-sdr").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["epoch1", "epoch2", "epoch10"]


@pytest.mark.slow
def test_line_never_joins_runs_of_an_edited_recipe(bench):
    for seed, levels in (1, [0.1, 0.2]), (2, [0.2, 0.3]):
        recipe = write_text("recipe.toml", f'name = "mine"\nextractor = {{ use = "hissing", seed = {seed} }}')
        run_systems(bench, recipe, overrides={"extractor.hiss": levels})
    with pytest.warns(NoteWarning, match=r"mine\+hiss=0.2 \[seed=1\]: not drawn"):
        figure = plot_results(bench, x="extractor.hiss", metrics="si-sdr")
    assert get_legend_names(figure) == ["seed=1", "seed=2"]
    assert [list(line.get_xdata()) for line in figure.axes[0].lines] == [[0.1], [0.2, 0.3]]


@pytest.mark.slow
def test_cost_is_an_axis_and_a_declared_one_is_marked(bench, cli):
    recipe = write_text("mine.toml", 'name = "mine"\nextractor = "mixture"\ncosts = { macs = 9.5 }')
    run_systems(bench, "hissing")
    with pytest.raises(InputError, match="tse-bench profile"):
        plot_results(bench, x="macs", metrics="si-sdr")
    expected_score = run_systems(bench, recipe).row("mine").metrics["si-sdr"].mean
    cli("profile --limit 1 --system", recipe)
    with pytest.warns(NoteWarning, match="hissing: not drawn"):
        [axes] = plot_results(bench, x="macs", metrics="si-sdr").axes
    assert axes.lines[0].get_xydata().tolist() == [[9.5, expected_score]]
    assert [text.get_text() for text in axes.texts] == ["mine§"]
    assert plot_results(bench, x="si-sdr", metrics="macs").axes[0].get_ylabel() == "MACs (G/s)"
