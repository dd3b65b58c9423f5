"""The source cache: each file is read once, and again when it has changed."""

import os
import runpy
import shutil
from pathlib import Path

import pytest

from helpers import get_metric_values, load_speech, make_noise, save_audio, write_manifest, write_text
from tse_bench import Bench, InputError, LazyAudio, Suite, Trial, load_audio
from tse_bench._datasets import source_cache, sources


@pytest.fixture
def read_log(monkeypatch):
    """The sources that are read, with every file treated as old enough to be cached."""
    read_sources, load = [], sources.load_recording
    monkeypatch.setattr(source_cache, "is_settled", lambda signature: True)
    monkeypatch.setattr(
        sources, "load_recording", lambda source, channel: read_sources.append(source) or load(source, channel)
    )
    return read_sources


def score_output(bench, **options):
    board = bench.score("out", "mine", suite="m.csv", metrics=["si-sdr"], **options)
    return board.rows[0].metrics["si-sdr"].mean


def write_output(level):
    speech = load_speech()
    return save_audio("out/t0.wav", speech + make_noise(len(speech) / 16000 + 1, level=level)[: len(speech)])


def test_repeat_reads_nothing_and_rewrite_with_equal_size_and_mtime_is_detected(bench, read_log):
    write_manifest("m.csv", {})
    original_status = write_output(0.001).stat()
    first_mean = score_output(bench)
    read_log.clear()
    assert (score_output(bench), read_log) == (first_mean, [])

    os.utime(path := write_output(0.1), ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert path.stat().st_size == original_status.st_size
    assert score_output(bench) == score_output(Bench("fresh", progress=False)) < first_mean - 30


def test_recently_modified_file_is_not_cached(bench):
    write_manifest("m.csv", {})
    write_output(0.1)
    score_output(bench)
    assert not any("t0.wav" in path.read_text() for path in Path("tse-results/cache").rglob("*.json"))


def test_cached_source_is_stored_again_after_clean(bench, read_log):
    write_manifest("m.csv", {})
    write_output(0.01)
    first_mean = score_output(bench)
    bench.delete(bench.results.runs()[0].run)
    bench.clean()
    assert score_output(bench) == first_mean
    shutil.rmtree("out")
    assert bench.rescore(metrics=["si-sdri"])[0].complete


def test_copy_of_wav_file_is_uncompressed_and_survives_overwriting_in_place(bench):
    write_manifest("m.csv", {})
    path = write_output(0.01)
    first_mean = score_output(bench)
    [row] = bench.results.query("FROM outputs")
    assert [copy.suffix for copy in Path("tse-results/audio").rglob(f"{row['audio']}.*")] == [".wav"]
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    bench.clean(everything=True)
    assert bench.rescore(metrics=["si-sdr"])[0].rows[0].metrics["si-sdr"].mean == first_mean

    bench.delete(*(run.run for run in bench.results.runs()))
    bench.clean()
    assert not list(Path("tse-results/audio").rglob("*.*"))


def test_each_channel_is_cached_separately(bench, read_log):
    write_manifest("m.csv", {})
    save_audio("out/t0.wav", list(zip(load_speech(), load_speech(clip="interferer"), strict=True)))
    assert score_output(bench) > 60 > 0 > score_output(bench, channel=2)


def test_no_copy_gives_equal_values_and_stores_no_audio(bench):
    write_manifest("m.csv", {})
    write_output(0.01)
    assert score_output(bench, copy=False) == score_output(Bench("copying", progress=False))
    assert not Path("tse-results/audio").exists()
    with pytest.raises(InputError, match="not in this workspace"):
        bench.rescore()


def test_many_files_are_read_in_several_processes_with_the_same_result(bench, monkeypatch, read_log):
    expected = Bench("threads", progress=False).run("mixture", metrics=["si-sdr"])
    monkeypatch.setattr(sources, "_FILES_PER_PROCESS", 1)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    read_log.clear()
    actual = bench.run("mixture", metrics=["si-sdr"])
    assert (actual.title, actual.rows[0].metrics, read_log) == (expected.title, expected.rows[0].metrics, [])
    assert len(list(Path("tse-results").rglob("*.flac"))) == len(list(Path("threads").rglob("*.flac")))


def load_scaled(path, gain):
    return gain * load_audio(path)


@pytest.mark.slow
def test_lazy_audio_is_computed_again_only_when_its_files_or_arguments_change(bench, read_log):
    def run_with_gain(gain):
        target = LazyAudio(load_scaled, (Path("target.wav"), gain))
        trial = Trial(id="t", mixture=Path("mixture.wav"), enrollment=target, target=target)
        read_log.clear()
        bench.run("mixture", suite=Suite(name="lazy", trials=[trial]), metrics=["si-sdr"])
        return round(get_metric_values(bench, "si-sdr")["t"]), len(read_log)

    save_audio("mixture.wav", make_noise(seed=0) + 0.1 * make_noise(seed=1))
    with pytest.raises(InputError, match=r"do not exist:\s+target.wav"):
        run_with_gain(1)
    save_audio("target.wav", make_noise(seed=0))
    assert [run_with_gain(1), run_with_gain(1), run_with_gain(0.5)] == [(20, 2), (20, 0), (20, 1)]
    save_audio("target.wav", make_noise(seed=0) + 0.2 * make_noise(seed=1))
    assert run_with_gain(1)[1] == 1


def measure_lazy_mixture(bench, mixture):
    trial = Trial(id="t", mixture=mixture, enrollment=make_noise, target=make_noise)
    bench.run("mixture", suite=Suite(name="lazy", trials=[trial]), metrics=["si-sdr"])
    return round(get_metric_values(bench, "si-sdr")["t"])


def test_two_scripts_whose_functions_have_one_name_get_their_own_audio(bench, read_log):
    for level, expected in (0.1, 20), (0.01, 40):
        code = f"from helpers import make_noise\ndef mix(): return make_noise() + {level} * make_noise(seed=1)"
        script = runpy.run_path(write_text(f"exp{expected}.py", code), run_name="__main__")
        assert measure_lazy_mixture(bench, LazyAudio(script["mix"], ())) == expected


def load_joined_path(*parts):
    return load_audio(Path(*parts).with_suffix(".wav"))


@pytest.mark.slow
@pytest.mark.parametrize("parts", [(Path("clips"), "a"), ("clips/a.wav",)])
def test_lazy_audio_with_directory_or_string_path_is_not_cached(bench, read_log, parts):
    for level, expected in (0.1, 20), (0.01, 40):
        save_audio("clips/a.wav", make_noise() + level * make_noise(seed=1))
        assert measure_lazy_mixture(bench, LazyAudio(load_joined_path, parts)) == expected


def test_output_may_be_a_tuple_of_samples_and_rate(bench):
    suite = Suite(name="pair", trials=[Trial(id="t", mixture=make_noise, enrollment=make_noise, target=make_noise)])
    bench.score({"t": (make_noise() + 0.1 * make_noise(seed=1), 16_000)}, "pair", suite=suite, metrics=["si-sdr"])
    assert round(get_metric_values(bench, "si-sdr")["t"]) == 20
