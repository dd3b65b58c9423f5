"""Choosing metrics, their traits, and giving them the right trials, talkers and languages."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from helpers import (
    get_metric_values,
    load_speech,
    make_noise,
    make_noise_suite,
    make_plugin,
    parse_rows,
    save_audio,
    write_text,
)
from tse_bench import Bench, InputError, Options, Suite, Trial
from tse_bench._config.panels import Panel
from tse_bench._config.parts import PartFactory
from tse_bench._engine.metrics import workers as metric_workers
from tse_bench._engine.metrics.resolution import ABSENT_TARGETS, select_metrics
from tse_bench._plugins.registry import Registry
from tse_bench.testing import check_plugin


def make_metric(measure=lambda trial: 1.0, **traits):
    return type("Metric", (), {"measure": staticmethod(measure), **traits})


def make_trial(name="t", **keywords):
    clips = {"mixture": make_noise(), "enrollment": make_noise(seed=1)} | keywords
    return Trial(id=name, **{key: (lambda v=v: v) if isinstance(v, np.ndarray) else v for key, v in clips.items()})


@pytest.mark.parametrize(
    ("traits", "message"),
    [
        ({"directon": "higher"}, "'directon'.*Did you mean 'direction'"),
        ({"need": ["target"]}, "Did you mean 'needs'"),
        ({"per_candidate": True, "needs": ("speaker:output",)}, "cannot be `per_candidate`"),
        ({"binary": True, "silence": 1}, "must be 0 or 100"),
    ],
)
def test_a_trait_that_would_be_ignored_is_refused_by_name(traits, message):
    plugin = make_plugin(metrics={"mine": make_metric(**traits)})
    with pytest.raises(InputError, match=message):
        Bench(plugins=[plugin]).run("mixture", suite=make_noise_suite(1), metrics=["mine"])
    with pytest.raises(AssertionError, match=message):
        check_plugin(plugin)


def test_attributes_that_only_resemble_traits_are_accepted():
    check_plugin(make_plugin(metrics={"mine": make_metric(cache={}, labels=["a", "b"], DIGIT=3)}))


def test_a_binary_metric_must_give_0_or_100(caplog):
    plugin = make_plugin(metrics={"mine": make_metric(binary=True)})
    assert Bench(plugins=[plugin]).run("mixture", suite=make_noise_suite(1), metrics=["mine"]).rows[0].failed == 2
    assert "must be 0 or 100, not 1" in caplog.text
    with pytest.raises(AssertionError, match="0 or 100"):
        check_plugin(plugin)


def test_a_third_talker_counts_as_a_wrong_speaker(bench):
    target, second, third = (make_noise(seed=seed) for seed in range(3))
    three = make_trial(
        mixture=target + second + third, target=target, interferer=second, other_interferers=(lambda: third,)
    )
    bench.score({"t": third + 0.1 * target}, "x", suite=Suite(name="three", trials=[three]), metrics=["wrong-speaker"])
    assert get_metric_values(bench, "wrong-speaker") == {"t": 100}


@pytest.mark.slow
def test_with_the_target_absent_silence_is_right_and_other_metrics_leave_the_trial_out(bench):
    present, absent = (
        make_trial("present", target=make_noise()),
        make_trial("absent", mixture=make_noise(seed=3), target_absent=True),
    )
    suite, names = Suite(name="both", trials=[present, absent]), ["false-alarm", "si-sdr"]
    for name, output in {"quiet": np.zeros(8000), "loud": make_noise(seed=3)}.items():
        bench.score({"present": make_noise(), "absent": output}, name, suite=suite, metrics=names)
        assert (
            get_metric_values(bench, "si-sdr")["absent"] is get_metric_values(bench, "false-alarm")["present"] is None
        )
    [board] = bench.leaderboard(metrics=names)
    assert [(row.system, row.rank, row.metrics["false-alarm"].mean) for row in board.rows] == [
        ("quiet", 1, 0),
        ("loud", 2, 100),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("text", "first"), [(None, "enrollment-similarity"), (True, "wer-text")])
def test_without_references_the_pure_interferer_does_not_rank_first(bench, text, first):
    demo = bench.suite(limit=1).trials[0]
    bare = Trial(id="t", mixture=demo.mixture, enrollment=demo.enrollment, text=text and demo.text)
    for clip in "target", "interferer":
        bench.score({"t": load_speech(clip=clip)}, clip, suite=Suite(name="bare", trials=[bare]))
    [board] = bench.leaderboard()
    assert (next(iter(board.metrics)), "enrollment-similarity" in board.metrics) == (first, True)
    assert [(row.system, row.rank) for row in board.rows] == [("target", 1), ("interferer", 2)]


class RecogniserOptions(Options):
    language: str | None = None


class Recogniser:
    def __init__(self, settings=None):
        self.language = settings and settings.language
        if self.language == "xx":
            raise InputError("it does not know that language")

    def judge(self, clips):
        return [self.language or "en"] * len(clips)


def make_multilingual_bench(**keywords):
    write_text("panel.toml", 'recogniser = { use = "fake-recogniser" }')
    language_match = make_metric(
        lambda trial: 100 * (trial.verdict("recogniser") == trial.language), needs=("recogniser:output",)
    )
    return Bench(
        plugins=[
            make_plugin(judges={"fake-recogniser": (Recogniser, keywords)}, metrics={"language_match": language_match})
        ],
        progress=False,
    )


def test_each_trial_is_judged_in_its_language_even_on_the_same_audio():
    bench = make_multilingual_bench(options=RecogniserOptions)
    suite = Suite(
        name="s", trials=[make_trial("a", language="German"), make_trial("b", language="en-GB"), make_trial("c")]
    )
    bench.run("mixture", suite=suite, language="zh", judges="panel.toml", metrics=["language_match"])
    assert [row["text"] for row in bench.results.query("FROM transcripts ORDER BY trial")] == ["de", "en", "zh"]
    assert set(get_metric_values(bench, "language_match").values()) == {100}


@pytest.mark.parametrize(
    ("keywords", "message"), [({"options": RecogniserOptions}, "does not know"), ({}, "one of these: .*whisper")]
)
def test_a_recogniser_that_lacks_a_language_refuses_before_anything_is_stored(keywords, message):
    bench = make_multilingual_bench(**keywords)
    suite = Suite(name="s", trials=[*make_noise_suite(8).trials, make_trial(language="xx")])
    with pytest.raises(InputError, match=message):
        bench.run("mixture", suite=suite, judges="panel.toml", metrics=["language_match"])
    assert not bench.results.has_database()


def test_judge_batches_are_sorted_by_length_and_outputs_map_to_their_trials():
    batches = []

    class LengthJudge:
        batch_size = 2

        def judge(self, clips):
            batches.append([len(clip) for clip in clips])
            return batches[-1]

    write_text("panel.toml", 'sample_count = { use = "sample_count" }')
    length = make_metric(lambda trial: trial.verdict("sample_count"), needs=("sample_count:output",))
    bench = Bench(
        plugins=[make_plugin(judges={"sample_count": LengthJudge}, metrics={"length": length})], progress=False
    )
    lengths = [4000, 5000, 9000, 2000, 8000, 3000]
    suite = Suite(name="s", trials=[make_trial(str(length), mixture=make_noise(1)[:length]) for length in lengths])
    bench.run("mixture", suite=suite, judges="panel.toml", metrics=["length"])
    assert batches == [[4000, 5000], [2000, 3000], [8000, 9000]]  # the first two trials go ahead
    assert get_metric_values(bench, "length") == {str(length): length for length in lengths}


def test_a_derived_metric_needs_no_more_than_its_own_name(bench):
    suite = make_noise_suite(1)
    outputs = {
        trial.id: source()
        for trial, source in zip(suite.trials, (suite.trials[0].target, suite.trials[1].mixture), strict=True)
    }
    assert list(bench.score(outputs, "x", suite=suite, metrics=["accuracy"]).metrics) == ["accuracy"]
    assert get_metric_values(bench, "accuracy") == {"m0-0": 100, "m0-1": 0}


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(metric_workers, "_TRIALS_PER_PROCESS", 1)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)


@pytest.mark.slow
def test_worker_processes_give_the_same_values(bench, two_cores):
    plugin = make_plugin(metrics={"process": make_metric(lambda trial: os.getpid(), parallel=True)})
    parallel_bench = Bench("parallel_bench", plugins=[plugin], progress=False)
    parallel_bench.run("mixture", suite=make_noise_suite(12), metrics=["si-sdr", "process"])
    assert get_metric_values(parallel_bench, "process")["m0-0"] != os.getpid()
    bench.run("mixture", suite=make_noise_suite(12), limit=10, metrics=["si-sdr"])
    assert get_metric_values(bench, "si-sdr").items() <= get_metric_values(parallel_bench, "si-sdr").items()


@pytest.mark.slow
def test_a_metric_that_crashes_its_worker_fails_only_that_trial(two_cores, caplog):
    parent_id, suite = os.getpid(), make_noise_suite(1)
    first_sample = suite.trials[0].target()[0]

    def measure(trial):
        if os.getpid() != parent_id and abs(trial.target[0] - first_sample) < 1e-4:
            os._exit(1)
        return 1.0

    bench = Bench(plugins=[make_plugin(metrics={"fatal": make_metric(measure, parallel=True)})])
    bench.run("mixture", suite=suite, metrics=["fatal"])  # the first batch always goes to a worker
    assert bench.results.query("SELECT trial FROM failures") == [{"trial": "m0-0"}]
    assert "crashed" in caplog.text


@pytest.mark.slow
def test_a_cached_metric_is_measured_again_when_a_helper_that_it_imports_is_edited():
    write_text(
        "mine.py",
        """
        import pathlib, tse_bench

        class Mine:
            parallel = True

            def measure(self, trial):
                import constants
                with open("calls", "a") as log:
                    log.write("x")
                return constants.VALUE

        @tse_bench.hookimpl
        def register_metrics(register):
            register("mine", Mine, version="1", cache=True)
        """,
    )

    def run_and_get_mean():
        line = "-m tse_bench run --plugin mine.py --system mixture --limit 1 --metric mine --format json"
        process = subprocess.run([sys.executable, *line.split()], capture_output=True, check=True)
        return parse_rows(process)[0]["metrics"]["mine"]["mean"], len(Path("calls").read_text())

    write_text("constants.py", "VALUE = 1")
    assert [run_and_get_mean(), run_and_get_mean()] == [(1, 1), (1, 1)]
    write_text("constants.py", "VALUE = 2")
    assert run_and_get_mean() == (2, 2)


@pytest.mark.slow
def test_a_separators_files_are_scored_by_the_best_permutation_or_a_selector(cli):
    for index in 0, 1:
        save_audio(f"out/s{2 - index}/mix01.wav", load_speech(index) + 0.1 * load_speech(index, "interferer"))
    score = "score out --name blind --limit 2 --metric si-sdr --format json"
    [oracle] = parse_rows(cli(f"{score} --separated"))
    assert (oracle["rank"], round(oracle["metrics"]["si-sdr"]["mean"])) == (None, 20)
    [selected] = parse_rows(cli(f"{score} --separated --selector speaker-cosine"))
    assert (selected["rank"], selected["metrics"]) == (1, oracle["metrics"])
    assert "needs --separated" in cli(f"{score} --selector speaker-cosine", status=2).stderr


def test_an_unpicklable_parallel_metric_runs_in_the_main_process(two_cores):
    lock = threading.Lock()
    locking = make_plugin(metrics={"locking": make_metric(lambda trial: float(lock.locked()), parallel=True)})
    assert (
        Bench(plugins=[locking], progress=False).run("mixture", suite=make_noise_suite(9), metrics=["locking"]).complete
    )


def test_without_references_a_metric_that_silence_wins_does_not_rank():
    quiet = make_metric(lambda trial: 0.0, target_absent=True, direction="lower"), {"default": "with-absent-targets"}
    voice = make_metric(lambda trial: 0.0, direction="higher"), {"default": "without-references"}
    registry = Registry()
    registry.get_registrations("metric").clear()
    registry.add_plugins([make_plugin(metrics={"quiet": quiet, "voice": voice})])
    parts = PartFactory(registry)
    selected_metrics = select_metrics(
        parts, Panel.load(parts, "compact"), [], {"mixture", "enrollment", ABSENT_TARGETS}
    )
    assert [metric.name for metric in selected_metrics] == ["voice", "quiet"]
