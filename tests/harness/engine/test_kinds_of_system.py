"""Separators, oracles, enhancers, and parts that work at 8 kHz."""

import itertools
import time

import numpy as np
import pytest

from helpers import (
    ROOT,
    get_metric_values,
    load_speech,
    make_extractor,
    make_noise,
    make_noise_suite,
    make_plugin,
    write_text,
)
from tse_bench import Bench, Candidate, InputError, Output, Recording, Suite, Trial
from tse_bench._cache.file_cache import Cache
from tse_bench_plugins.enhancers import WienerOptions
from tse_bench_plugins.enhancers.wiener import Wiener

TALKERS = [make_noise(0.25, seed) for seed in range(3)]
MIXTURE = sum(TALKERS)


def make_part(**methods):
    return type("Part", (), {name: staticmethod(method) for name, method in methods.items()})


NEAREST = make_part(score=lambda candidates, mixture, enrollment: [candidate @ enrollment for candidate in candidates])


def make_three_talker_suite():
    """One trial for each talker of one mixture. As in `make_noise_suite`, the enrollment is the target."""
    mixture, *sources = (lambda audio=audio: audio for audio in (MIXTURE, *TALKERS))
    trials = []
    for index, target in enumerate(sources):
        first, second = (source for source in sources if source is not target)
        clips = {"target": target, "interferer": first, "other_interferers": (second,)}
        trials.append(Trial(id=f"t{index}", mixture=mixture, enrollment=target, **clips))
    return Suite(name="three", trials=trials)


def make_bench(**kinds):
    return Bench(plugins=[make_plugin(**kinds)], progress=False)


def get_selected_candidates(bench):
    latest_run_id = bench.results.runs()[-1].run
    rows = bench.results.query(
        "SELECT choices ->> 'candidate' AS c FROM outputs WHERE run = ? ORDER BY trial", [latest_run_id]
    )
    return [row["c"] for row in rows]


def test_a_separator_runs_once_per_mixture_and_is_scored_by_a_selector_or_an_oracle():
    calls = []

    def separate(*arguments):
        calls.append(arguments)
        return np.stack([TALKERS[index] + 0.1 * make_noise(0.25, 9 + index) for index in (2, 0, 1)])

    selected = {"separator": "blind", "selector": "nearest"}
    bench = make_bench(
        separators={"blind": make_part(separate=separate)}, selectors={"nearest": NEAREST}, systems={"s": selected}
    )
    board = bench.run("s", "blind", suite=make_three_talker_suite(), metrics=["si-sdr"])
    assert [len(arguments) for arguments in calls] == [1]
    assert get_selected_candidates(bench) == ["s2", "s3", "s1"]
    assert [row.metrics["si-sdr"].mean for row in board.rows] == pytest.approx([20, 20], abs=0.3)
    assert {run.system: run.oracle for run in bench.results.runs()} == {"s": False, "blind": True}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_oracle_matches_an_exhaustive_permutation_search(seed):
    outputs = np.random.default_rng(seed).uniform(0, 1, (3, 3)) @ np.stack(TALKERS)

    def compute_si_sdr(output, talker):
        squared_correlation = np.corrcoef(output, talker)[0, 1] ** 2
        return 10 * np.log10(squared_correlation / (1 - squared_correlation))

    best = max(
        itertools.permutations(range(3)),
        key=lambda order: sum(map(compute_si_sdr, outputs[list(order)], TALKERS, strict=True)),
    )
    bench = make_bench(separators={"blind": make_part(separate=lambda mixture: outputs)})
    bench.run("blind", suite=make_three_talker_suite(), metrics=["si-sdr"])
    assert get_selected_candidates(bench) == [f"s{index + 1}" for index in best]


def test_the_oracle_gives_an_absent_target_an_unassigned_output_and_needs_references():
    clips = {"mixture": lambda: MIXTURE, "enrollment": lambda: TALKERS[2]}
    absent = Trial(id="absent", target_absent=True, interferer=lambda: TALKERS[0], **clips)
    outputs = [TALKERS[1], TALKERS[0] / 100, TALKERS[2] / 2]
    bench = make_bench(
        separators={"blind": make_part(separate=lambda _: outputs)}, metrics={"any": make_part(measure=lambda _: 0)}
    )
    bench.run("blind", suite=Suite(name="odd", trials=[absent, Trial(id="bare", **clips)]), metrics=["any"])
    assert get_selected_candidates(bench) == ["s3", None]
    assert "needs the clean target" in bench.results.query("FROM failures")[0]["failure"]


def test_enhancers_run_before_and_after_the_extractor_and_keep_si_sdr():
    received_mixtures = []
    bench = make_bench(
        enhancers={"half": make_part(enhance=lambda audio: audio / 2), "flip": make_part(enhance=lambda audio: -audio)},
        extractors={
            "mine": make_extractor(lambda mixture, enrollment: (received_mixtures.append(mixture), enrollment)[1])
        },
    )
    recipe = write_text("r.toml", 'extractor = "mine"\nenhancer_before = "half"\nenhancer_after = "flip"')
    assert bench.extract(MIXTURE, TALKERS[0], recipe).audio == pytest.approx(-TALKERS[0], abs=1e-4)
    assert received_mixtures[0] == pytest.approx(MIXTURE / 2, abs=1e-4)
    assert bench.run(recipe, suite=make_noise_suite(1), metrics=["si-sdr"]).rows[0].metrics["si-sdr"].mean > 40


def test_the_examples_of_a_separator_and_an_enhancer_run():
    examples = ROOT / "examples"
    bench = Bench(plugins=[examples / "my_separator.py", examples / "my_model.py"], progress=False)
    assert bench.run("my-separator", examples / "my-denoised.toml", limit=1, metrics=["si-sdr"]).complete


def test_the_wiener_filter_removes_steady_noise():
    clean = load_speech()
    noise = make_noise(len(clean) / 16000 + 1, level=clean.std())[: len(clean)]
    residual = Wiener(WienerOptions()).enhance(clean + noise) - clean
    assert 20 * np.log10(noise.std() / residual.std()) > 6


def test_the_samples_of_an_8_khz_suite_reach_a_system_and_come_back_unchanged():
    samples = np.random.default_rng(0).integers(-9000, 9000, 4001).astype(np.float32) / 32768
    source, received_mixtures = lambda: Recording(samples, 8000), []
    narrow = make_extractor(
        lambda mixture, _: (received_mixtures.append(mixture), Output(mixture, choices={"a": 1}))[1], rate=8000
    )
    copy = 'extractor = { use = "command", run = "cp {mixture} {output}"'
    systems = (
        "narrow",
        "mixture",
        write_text("wide.toml", copy + " }"),
        write_text("own.toml", copy + ", rate = 8000 }"),
    )
    bench = make_bench(extractors={"narrow": narrow})
    suite = Suite(name="narrow", trials=[Trial(id="t", mixture=source, enrollment=source, target=source)])
    bench.run(*systems, suite=suite, metrics=["si-sdr"])
    assert np.array_equal(*received_mixtures, samples)
    outputs = bench.results.query("SELECT narrow, rate FROM outputs")
    assert [row["rate"] for row in outputs] == [8000] * 4
    assert all(np.array_equal(Cache(bench.workspace).get_audio(row["narrow"]), samples) for row in outputs)


@pytest.mark.slow
def test_an_extractors_own_candidates_are_stored_unless_its_recipe_has_a_selector():
    def extract_with_candidates(mixture, enrollment):
        return Output(enrollment, candidates={"poor": Candidate(mixture, 0.1), "good": Candidate(enrollment, 0.9)})

    pooled = {"candidates": {"a": "mine", "b": "mixture"}, "selector": "nearest"}
    bench = make_bench(
        extractors={"mine": make_extractor(extract_with_candidates)},
        selectors={"nearest": NEAREST},
        systems={"pool": pooled},
    )
    bench.run("mine", suite=make_noise_suite(1), metrics=["si-sdr"])
    assert get_selected_candidates(bench) == ["good", "good"]
    stored = bench.results.query("SELECT DISTINCT candidate, score FROM candidates ORDER BY score")
    assert stored == [{"candidate": "poor", "score": 0.1}, {"candidate": "good", "score": 0.9}]
    assert not bench.run("pool", suite=make_noise_suite(1), metrics=["si-sdr"]).complete
    assert "`Output.candidates`" in bench.results.query("FROM failures")[0]["failure"]


@pytest.mark.slow
@pytest.mark.parametrize("is_batched", [False, True])
def test_time_and_hardware_are_kept_with_cached_work(monkeypatch, is_batched):
    now, hardware_names = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def extract_all(pairs):
        for batch in [list(pairs)] if is_batched else ([pair] for pair in pairs):
            now[0] += len(batch)  # a second for each trial
            yield from (enrollment for _, enrollment in batch)

    def measure(trial):
        hardware_names.append(trial.hardware)
        return trial.processing_seconds

    slow = make_part(extract_all=extract_all), {"whole_suite": True, "version": "1"}
    bench = make_bench(extractors={"slow": slow}, metrics={"seconds": make_part(measure=measure)})
    for _ in range(2):
        bench.run("slow", suite=make_noise_suite(2), metrics=["seconds"])
        assert list(get_metric_values(bench, "seconds").values()) == [1] * 4
    assert len(set(hardware_names)) == 1
    assert hardware_names[0]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ('separator = "blind"', "needs a `selector`, or else `oracle = true`"),
        ('separator = "blind"\nextractor = "mixture"', "both a `separator` and extractors"),
        ('separator = "blind"\noracle = true\nselector = "nearest"', "both a `selector` and `oracle = true`"),
        ('base = "blind"\ngenerator = "codec-only"', "means nothing for resynthesised audio"),
        ('extractor = "mixture"\noracle = true', "only one candidate"),
        ('extractor = "mixture"\ngenerator = "codec-only"\nresynthesised = false', "use `enhancer_after`"),
        ('extractor = "mixture"\nresynthesised = "yes"', "true or false"),
        ("x = " + "[" * 5000 + "]" * 5000, "not valid TOML"),
        ("extractor" + ".x" * 2000 + " = 1", "not valid TOML"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_recipe_that_contradicts_itself_is_refused(recipe, message):
    bench = make_bench(separators={"blind": make_part(separate=print)}, selectors={"nearest": NEAREST})
    with pytest.raises(InputError, match=message):
        bench.run(write_text("r.toml", recipe))
