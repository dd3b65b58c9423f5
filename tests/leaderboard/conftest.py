"""A scripted workspace, in which every system's result on every trial is known."""

import shutil

import numpy as np
import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, Output

SUITE = make_noise_suite(24, name="scripted")
TARGETS = np.array([trial.target() for trial in SUITE.trials])
SPECIAL_CHARACTERS_NAME = "=<script>alert(1)</script> $x^2$ 50%_é|#1 \\ 音"


def find_trial_index(audio):
    """Return the index of the trial whose target correlates most with `audio`."""
    return int((TARGETS @ audio).argmax())


def make_swapping_extractor(swapped_indices):
    def extract(mixture, enrollment):
        return (
            mixture - enrollment if find_trial_index(enrollment) in swapped_indices else enrollment
        ) + 0.05 * mixture

    return make_extractor(extract)


class Recogniser:
    """Transcribes the talker's index, and inserts `word` once for each 0.1 of DC offset."""

    word = "again"

    def judge(self, clips):
        return [
            f"this is talker {find_trial_index(clip)} " + f"{self.word} " * round(10 * clip.mean()) for clip in clips
        ]


class DriftingGenerator:
    """Without a grounding, adds a DC offset to every second trial, which causes insertions."""

    def generate(self, mixture, enrollment, evidence, grounding):
        offset = 0 if grounding or find_trial_index(evidence) % 2 else 0.5
        return Output(0.5 * evidence + offset, choices={"lambda": 1.0 if grounding else 0.0})


class FaultySelector:
    """Prefers the candidate that is most similar to the enrollment, except on trials 2 and 47."""

    def score(self, candidates, mixture, enrollment):
        sign = -1 if find_trial_index(enrollment) in (2, 47) else 1
        return [sign * (candidate @ enrollment) for candidate in candidates]


def make_judge(function):
    return type("Judge", (), {"judge": lambda self, clips: [function(clip) for clip in clips]})


PANEL = {"recogniser": {"use": "scripted"}, "speaker": {"use": "likeness"}, "p808": {"use": "level"}}
PLUGIN = make_plugin(
    extractors={
        "first": make_swapping_extractor(range(0, 20, 2)),
        "second": make_swapping_extractor({0, 47}),
        SPECIAL_CHARACTERS_NAME: make_swapping_extractor({1}),
    },
    selectors={"faulty": FaultySelector},
    generators={"drifting": DriftingGenerator},
    judges={
        "scripted": Recogniser,
        "second": type("Second", (Recogniser,), {"word": "differently"}),
        "likeness": make_judge(lambda clip: TARGETS @ clip),
        "level": make_judge(lambda clip: 3 + 10 * clip.std()),
    },
    panels={"scripted": PANEL, "second": PANEL | {"recogniser": {"use": "second"}}},
)
POOL = 'selector = "faulty"\ncandidates = { full = "first", tf = "second" }\n'
RECIPES = {
    "bsrnn-tse": 'extractor = "first"',
    "cdcs-5": POOL,
    "qwen-ud": POOL + 'generator = "drifting"',
    "qwen-fixed-csg": POOL + 'generator = "drifting"\ngrounding = "csg"',
}


@pytest.fixture(scope="session")
def scripted_workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scripted")
    for name, recipe in RECIPES.items():
        (directory / f"{name}.toml").write_text(f'name = "{name}"\n{recipe}')
    bench = Bench(directory / "workspace", plugins=[PLUGIN])
    assert bench.run(
        *(directory / f"{name}.toml" for name in RECIPES), SPECIAL_CHARACTERS_NAME, suite=SUITE, judges="scripted"
    ).complete
    bench.run(directory / "qwen-ud.toml", suite=SUITE, judges="second", metrics=["wer"])
    return bench.workspace


@pytest.fixture
def scripted(scripted_workspace, working_directory):
    """Copy the workspace to the default path, and return a function that runs a recipe into it under a name."""
    shutil.copytree(scripted_workspace, "tse-results")

    def run_recipe(name, recipe, **options):
        path = write_text("recipe.toml", f'name = "{name}"\n{RECIPES.get(recipe, recipe)}')
        return Bench(plugins=[PLUGIN]).run(path, **{"suite": SUITE, "judges": "scripted"} | options)

    run_recipe.odd_name = SPECIAL_CHARACTERS_NAME
    return run_recipe
