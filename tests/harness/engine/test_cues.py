"""Cues and microphone arrays, in combination with the rest of the harness."""

import csv
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from helpers import ROOT, make_extractor, make_noise, make_plugin, parse_rows, save_audio, write_manifest, write_text
from tse_bench import RATE, Bench, InputError, Suite, Trial
from tse_bench.contracts.cues import parse_cue_values
from tse_bench.testing import check_plugin

METRICS = ["si-sdr"]


def write_trials(channel_counts=(3, 3), seconds=0.25, **columns):
    """Write a manifest without enrollments. Channel `c` of mixture `i` is the noise with the seed 10 * i + c."""
    entries = []
    for index, channel_count in enumerate(channel_counts):
        np.save(f"alice{index}.npy", [index])
        mixture = np.stack([make_noise(seconds, 10 * index + channel) for channel in range(channel_count)], axis=1)
        entry = {"mixture": mixture, "enrollment": "", "target": mixture, "interferer": ""}
        entry |= {"cue:azimuth": 30 * index, "cue:words": "7 =up", "cue-file:voice": f"alice{index}.npy"}
        entries.append(entry | {column: values[index] for column, values in columns.items()})
    return write_manifest("trials.csv", *entries)


def create_bench(calls, workspace=None, **details):
    """The extractor `mine` appends its arguments to `calls`, with the name and content of each file."""

    def extract(mixture, enrollment, **cues):
        files = {name: (str(cue), np.load(cue).tolist()) for name, cue in cues.items() if isinstance(cue, Path)}
        calls.append({"mixture": mixture, "enrollment": enrollment} | cues | files)
        return np.atleast_2d(mixture)[cues.get("reference_index", 0)]

    plugin = make_plugin(extractors={"mine": make_extractor(extract, **details)})
    return Bench(workspace, progress=False, plugins=[plugin])


@pytest.mark.slow
def test_beamformer_example_gains_only_with_the_target_azimuth(cli, monkeypatch):
    shutil.copy(ROOT / "examples" / "beamformer.py", ".")
    monkeypatch.setattr(sys, "argv", ["", "array"])
    monkeypatch.setitem(sys.modules, "beamformer", type("beamformer", (), runpy.run_path("beamformer.py")))
    runpy.run_path(str(ROOT / "examples" / "make_array_trials.py"))
    header, *rows = csv.reader(Path("array/trials.csv").read_text("utf-8").splitlines())
    swapped_rows = [[*row[:-1], rows[index ^ 1][-1]] for index, row in enumerate(rows)]
    write_text("array/swapped.csv", "\n".join(map(",".join, [header, *swapped_rows])))

    def measure_gain(options):
        command = "run --plugin beamformer.py --system delay-and-sum --system mixture --metric si-sdr --format json"
        means = {row["system"]: row["metrics"]["si-sdr"]["mean"] for row in parse_rows(cli(f"{command} {options}"))}
        return means["delay-and-sum"] - means["mixture"]

    assert measure_gain("--suite array/trials.csv --channel 3") > 2
    assert measure_gain("--suite array/swapped.csv --channel 3") < 0
    check_plugin("beamformer.py", cues={"azimuth": 45})


def test_extractor_gets_only_its_cues_and_anonymous_temporary_files():
    bench = create_bench(calls := [], cues=["azimuth", "voice"])
    bench.run("mine", suite=write_trials(), metrics=METRICS)
    assert [list(call) for call in calls] == [["mixture", "enrollment", "azimuth", "voice"]] * 2
    assert [(call["enrollment"], call["azimuth"], call["voice"][1]) for call in calls] == [
        (None, 0, [0]),
        (None, 30, [1]),
    ]
    path = calls[0]["voice"][0]
    assert calls[0]["mixture"].ndim == 1
    assert path.endswith("cue.npy")
    assert not Path(path).exists()
    assert [row.slice for row in bench.leaderboard(by=["azimuth"])[0].rows[1:]] == [{"azimuth": "0"}, {"azimuth": "30"}]


def test_batch_gets_a_list_for_each_cue():
    calls = []

    class Batched:
        def extract_batch(self, mixtures, enrollments, azimuth, voice):
            calls.append((enrollments, azimuth, [np.load(path).item() for path in voice]))
            return mixtures

    plugin = make_plugin(extractors={"mine": (Batched, {"cues": ["azimuth", "voice"]})})
    Bench(progress=False, plugins=[plugin]).run("mine", suite=write_trials(), metrics=METRICS)
    assert calls == [([None, None], [0, 30], [0, 1])]
    check_plugin(plugin, cues={"azimuth": 1, "voice": Path("alice0.npy")})
    with pytest.raises(AssertionError, match="takes the cue 'voice'"):
        check_plugin(plugin, cues={"azimuth": 1})


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["-30", "+4"], [-30, 4]), (["1", ".5", "2e1"], [1.0, 0.5, 20.0]), (["1", "007"], None), (["1", "nan"], None)],
)
def test_column_has_one_type(texts, expected):
    assert repr(parse_cue_values(texts)) == repr(expected or texts)


def test_cache_and_fingerprint_follow_cue_content():
    bench = create_bench(calls := [], cues=["voice"], cache=True)

    def run_trials(suite):
        calls.clear()
        return bench.run("mine", suite=suite, metrics=METRICS).runs[0].suite, len(calls)

    fingerprint, _ = run_trials(write_trials())
    shutil.copy("alice1.npy", "renamed.npy")
    assert run_trials(write_trials(**{"cue-file:voice": ["alice0.npy", "renamed.npy"]})) == (fingerprint, 0)
    np.save("renamed.npy", [5])
    edited_fingerprint, call_count = run_trials("trials.csv")
    assert call_count == 1
    other_fingerprint, call_count = run_trials(write_trials(**{"cue:azimuth": [0, 31]}))
    assert call_count == 0
    assert len({fingerprint, edited_fingerprint, other_fingerprint}) == 3


@pytest.mark.slow
def test_array_and_mono_systems_share_a_board_through_shards_and_exports():
    suite, calls = write_trials(), []
    for shard in 1, 2:
        bench = create_bench(calls, f"shard{shard}", cues=["voice", "reference_index"], channels="all")
        bench.run("mine", "mixture", suite=suite, metrics=METRICS, channel=2, shard=f"{shard}/2")
        bench.export_runs(f"{shard}.parquet")
    assert np.allclose(calls[1]["mixture"], [make_noise(0.25, seed) for seed in (10, 11, 12)], atol=1e-4)
    bench = Bench(progress=False)
    assert len(bench.import_runs("1.parquet", "2.parquet").joined) == 2
    [board] = bench.leaderboard()
    assert board.row("mine").metrics["si-sdr"].mean == board.row("mixture").metrics["si-sdr"].mean > 50
    assert "alice" not in str(bench.results.query("FROM trials, runs"))


def test_arrays_of_two_sizes_have_separate_rows():
    bench = create_bench([], cues=[], channels="all")
    for channel_count in 2, 3:
        bench.run("mine", suite=write_trials([channel_count] * 2), metrics=METRICS)
    assert sorted(row.label for row in bench.leaderboard()[0].rows) == ["mine [channels=2]", "mine [channels=3]"]


def test_window_cuts_all_channels():
    bench = create_bench(calls := [], cues=["azimuth"], channels="all")
    recipe = write_text("windowed.toml", 'extractor = "mine"\nwindow = 1')
    board = bench.run(recipe, suite=write_trials([2], seconds=1.5), metrics=METRICS)
    assert [(call["mixture"].shape, call["azimuth"]) for call in calls] == [((2, RATE), 0)] * 2
    assert np.allclose(calls[1]["mixture"][1], make_noise(1.5, 1)[RATE // 2 :], atol=1e-4)
    assert board.rows[0].metrics["si-sdr"].mean > 50


@pytest.mark.parametrize(
    ("recipe", "cues", "message"),
    [
        ("", ["face"], "'system' needs the cue 'face' .* suite 'trials.csv' .* 't0' has: azimuth, words, voice"),
        ("", ["enrollment", "azimuth"], "needs an enrollment for its extractor 'mine'"),
        ('gate = "voice-presence"', [], "needs an enrollment for its selector"),
        ('generator = "codec-only"', [], "needs an enrollment for its generator"),
        ('base = "cdcs-views"', [], "needs an enrollment for its view"),
        ('enhancer_before = "wiener"', [], "takes all channels"),
        ("window = 1", ["voice"], "a cue file, which cannot be cut"),
        ("", "azimuth", "expected a list"),
    ],
)
def test_unsupported_combination_is_refused_before_loading(recipe, cues, message):
    plugin = make_plugin(extractors={"mine": (lambda: pytest.fail("loaded"), {"cues": cues, "channels": "all"})})
    recipe_file = write_text("system.toml", f'{recipe}\nextractor = "mine"')
    with pytest.raises(InputError, match=message):
        Bench(progress=False, plugins=[plugin]).run(recipe_file, suite=write_trials(), metrics=METRICS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cue-file:voice": ["alice0.npy", "absent.npy"]}, "t1: the cue 'voice', absent.npy"),
        ({"cue:azimuth": [0, ""]}, "line 3 has no cue:azimuth"),
        ({"channel_counts": [3, 2, 3]}, r"expected 3:\s+t1: 2 channels"),
        ({"cue:lip video": [1, 2]}, "cue name 'lip video' is invalid"),
        ({"cue:voice": [1, 2]}, "name the same cue"),
        ({"enrollment": ["alice0.npy"] * 2}, "t0: .*cue-file:NAME"),
    ],
)
def test_invalid_manifest_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        create_bench([], cues=[], channels="all").run("mine", suite=write_trials(**arguments), metrics=METRICS)


def test_cue_file_that_changes_during_a_run_is_refused():
    def extract(mixture, enrollment, voice):
        np.save("alice1.npy", [9])
        return mixture

    plugin = make_plugin(extractors={"mine": make_extractor(extract, cues=["voice"])})
    with pytest.raises(InputError, match=r"alice1\.npy has changed"):
        Bench(progress=False, plugins=[plugin]).run("mine", suite=write_trials(), metrics=METRICS)


def test_inputs_score_and_rescore_without_enrollments(cli, bench):
    cli("inputs inputs --all-channels --channel 2 --suite", write_trials())
    assert Path("inputs/inputs.csv").read_text("utf-8").splitlines()[::2] == [
        "id,mixture,cue:azimuth,cue:words,cue-file:voice,cue:reference_index",
        "t1,mixture/t1.wav,30,7 =up,cue-voice/t1.npy,1",
    ]
    assert np.load("inputs/cue-voice/t1.npy") == [1]
    assert soundfile.info("inputs/mixture/t1.wav").channels == 3
    bench.score("inputs/mixture", "mine", suite="trials.csv", metrics=[*METRICS, "enrollment-similarity"])
    [board] = bench.rescore(metrics=["si-sdri"])
    assert board.rows[0].metrics["si-sdri"].mean == 0
    with pytest.raises(InputError, match="needs an enrollment for its selector"):
        bench.score({"t0": []}, "mine", suite="trials.csv", separated=True, selector="speaker-cosine")


def test_command_list_has_cues_and_channels(bench):
    script = """
        import shutil, sys, pathlib
        shutil.copytree(pathlib.Path(sys.argv[1]).parent, "received")
        shutil.copytree("mono", sys.argv[2], dirs_exist_ok=True)
    """
    write_text("infer.py", script)
    for index in 0, 1:
        save_audio(f"mono/t{index:06}.wav", make_noise(0.25))
    command = f'"{sys.executable}" infer.py {{list}} {{outputs}}'
    recipe = write_text("mine.toml", f"extractor = {{use = 'command', run = '{command}', channels = 'all'}}")
    assert bench.run(recipe, suite=write_trials(), metrics=METRICS).complete
    listing = Path("received/inputs.csv").read_text("utf-8")
    _, row = csv.DictReader(listing.splitlines())
    assert [row[f"cue:{name}"] for name in ("azimuth", "words", "reference_index")] == ["30", "7 =up", "0"]
    assert row["cue-file:voice"].endswith("cue-voice/t000001.npy")
    assert np.load("received/cue-voice/t000001.npy") == [1]
    assert soundfile.info("received/mixture/t000001.wav").channels == 3


def test_extract_takes_cues_and_channels():
    bench, mixture = create_bench(calls := [], cues=["words", "reference_index"], channels="all"), make_noise()
    file = save_audio("array.wav", np.stack([mixture, -mixture], axis=1))
    assert np.allclose(bench.extract(file, None, "mine", cues={"words": "up"}, channel=2).audio, -mixture, atol=1e-4)
    assert calls[0]["words"] == "up"
    with pytest.raises(InputError, match="needs the cue 'words'"):
        bench.extract(file, mixture, "mine")


def test_suite_plugin_gives_cues(bench):
    trial = Trial(
        id="a", mixture=make_noise, target=make_noise, cues={"azimuth": np.float32(22.5), "index": np.int64(3)}
    )
    bench.run("mixture", suite=Suite(name="mine", trials=[trial]), metrics=METRICS)
    assert bench.results.query("SELECT tags.azimuth, tags.index FROM trials") == [{"azimuth": "22.5", "index": "3"}]
    with pytest.raises(InputError, match="no enrollment and no cue"):
        Trial(id="a", mixture=make_noise)
