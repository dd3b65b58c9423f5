"""Work is keyed by content."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_extractor, make_noise, make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError, Options, Weights
from tse_bench._cache.file_cache import AUDIO_FORMATS, Cache, quantise


@given(st.integers(0, 3000), st.integers(-30, 30), st.integers(0, 99), st.sampled_from(AUDIO_FORMATS))
def test_stored_audio_keeps_its_level_and_is_stored_as_it_is_read(tmp_path_factory, length, exponent, seed, store_as):
    directory = tmp_path_factory.mktemp("cache")
    audio = make_noise(length / 16000, seed, 10.0**exponent)
    clip = Cache(directory).put_audio(audio, store_as=store_as)
    stored = Cache(directory).get_audio(clip.digest)
    assert np.abs(stored - audio).max(initial=0) <= np.abs(audio).max(initial=0) / 2**14.9
    assert Cache(directory).put_audio(stored) == clip


@pytest.mark.parametrize("store_as", AUDIO_FORMATS)
@pytest.mark.parametrize("byte_count", [0, 44, 10_000])
def test_truncated_stored_audio_is_an_error(tmp_path, store_as, byte_count):
    clip = Cache(tmp_path).put_audio(make_noise(1.0), store_as=store_as)
    [path] = tmp_path.rglob(f"{clip.digest}.{store_as}")
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match="missing or damaged"):
        Cache(tmp_path).get_audio(clip.digest)


@given(st.lists(st.integers(-32768, 32767)))
def test_16_bit_audio_is_stored_exactly(steps):
    audio = np.array(steps, np.float32) / 32768
    assert np.array_equal(quantise(audio)[0], audio)


def make_counting_extractor(calls, name, **details):
    return make_extractor(lambda mixture, enrollment: (calls.update([name]), mixture + enrollment)[1], **details)


def test_systems_share_stages_and_only_cached_results_outlive_the_command():
    calls = Counter()
    extractors = {
        "cached": make_counting_extractor(calls, "cached", cache=True),
        "uncached": make_counting_extractor(calls, "uncached", version="1"),
    }
    first = type("First", (), {"score": lambda self, candidates, mixture, enrollment: [0] * len(candidates)})
    both = {"candidates": {"a": "cached", "b": "uncached"}, "selector": "first"}
    bench = Bench(plugins=[make_plugin(extractors=extractors, selectors={"first": first}, systems={"both": both})])
    for _ in range(2):
        bench.run("cached", "uncached", "both", suite=make_noise_suite(2), metrics=["si-sdr"])
    assert calls == {"cached": 4, "uncached": 8}
    assert bench.results.query("SELECT DISTINCT choices ->> 'candidate' AS won FROM outputs WHERE won NOTNULL") == [
        {"won": "a"}
    ]


def test_cached_judge_receives_each_clip_once_and_never_silence():
    judged_clips = []

    class Peak:
        silence = -1.0

        def judge(self, clips):
            judged_clips.extend(clips)
            return [np.abs(clip).max() for clip in clips]

    metric = type("Peak", (), {"needs": ["peak:output"], "measure": lambda self, trial: trial.verdict("peak")})
    extractors = {
        name: make_extractor(lambda mixture, _, gain=gain: gain * mixture)
        for name, gain in {"mute": 0, "loud": 1e4, "faint": 1e-6}.items()
    }
    bench = Bench(
        plugins=[make_plugin(judges={"peak": (Peak, {"cache": True})}, metrics={"peak": metric}, extractors=extractors)]
    )
    for _ in range(2):
        board = bench.run(*extractors, suite=make_noise_suite(2), metrics=["peak"])
    assert len(judged_clips) == 4
    assert {row.system: row.metrics["peak"].mean for row in board.rows} == pytest.approx(
        {"mute": -1, "loud": 0.9, "faint": 0.9}
    )


def test_weights_are_keyed_by_content_not_by_path():
    loads = []

    class Settings(Options):
        weights: Weights

    class Validated:
        def __init__(self, options):
            loads.append(options.weights.path.read_text())

        def extract(self, mixture, enrollment):
            return mixture

    bench = Bench(plugins=[make_plugin(extractors={"model": (Validated, {"options": Settings, "cache": True})})])
    for directory, content in ("a", "one"), ("b", "one"), ("b", "two"):
        write_text(f"{directory}/w.bin", content)
        recipe = write_text(f"{directory}/mine.toml", 'extractor = { use = "model", weights = "w.bin" }')
        bench.run(recipe, suite=make_noise_suite(1), metrics=["si-sdr"])
    assert loads == ["one", "two"]


def test_deleted_audio_and_damaged_records_are_recomputed(bench):
    before = bench.run("mixture", suite=make_noise_suite(), metrics=["si-sdr"])
    shutil.rmtree("tse-results/audio")
    next(Path("tse-results/cache").rglob("*.json")).write_bytes(b"")
    assert bench.run("mixture", suite=make_noise_suite(), metrics=["si-sdr"]).rows[0].metrics == before.rows[0].metrics
