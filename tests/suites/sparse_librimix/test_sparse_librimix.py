"""SparseLibriMix, from small lists in its published format."""

import json

import numpy as np
import pyloudnorm
import pytest

from helpers import write_text
from tse_bench import InputError
from tse_bench.audio.samples import load_recording
from tse_bench_suites.sparse_librimix.corpus import LISTS
from tse_bench_suites.sparse_librimix.downloads import list_downloads

PAIRS = {"mix_1": ("1-9-1", "2-20-0"), "mix_2": ("2-20-1", "1-9-2")}


def make_segment(utterance, start, begin, words=("a", "word"), loudness=-30):
    return {"utt_id": utterance, "start": start, "orig_start": begin, "orig_stop": begin + 0.5} | {
        "lvl": loudness,
        "words": words,
    }


def write_lists(data, split, prefix=""):
    for number, name in enumerate(LISTS[split]):
        entries = [
            {
                "mixture_name": prefix + mixture,
                "s1": [make_segment(first, 0.25, 0.25), make_segment(first, 2, 1, ["more"], -25)],
                "s2": [make_segment(second, 1 - number / 8, 0.5, ["<unk>"])],
                "noise": [{"file": "unused.wav"}],
            }
            for mixture, (first, second) in PAIRS.items()
        ]
        write_text(data / "sparselibrimix" / name, json.dumps(entries))
    lines = [
        f"{prefix}{mixture_name} s{source_number}-{utterance} s{3 - source_number}/{prefix}{other_name}"
        for mixture_name, other_name in (("mix_1", "mix_2"), ("mix_2", "mix_1"))
        for source_number, utterance in enumerate(PAIRS[mixture_name], 1)
    ]
    write_text(data / "sparselibrimix" / split / "map_mixture2enrollment", "\n".join(lines))


@pytest.mark.parametrize("rate", [16000, 8000])
def test_segments_have_listed_loudness_and_position(bench, data, rate):
    write_lists(data, "dev", "20_")
    suite = bench.suite("sparse-librimix", data=data, split="dev", rate=rate)
    assert suite.variant == {16000: "own list", 8000: "8 kHz, own list"}[rate]
    first, second, _, fourth = suite.trials
    assert (first.id, first.tags["overlap"]) == ("sparse_dev:20_mix_1:1:overlap0.2", "0.2")
    assert (first.text, second.text) == ("a word more", None)
    assert first.enrollment == fourth.target

    mixture, target, interferer = (
        load_recording(source).samples for source in (first.mixture, first.target, first.interferer)
    )
    assert len(mixture) == len(target) == len(interferer) == 2.5 * rate
    np.testing.assert_allclose(mixture, target + interferer, atol=2 / 32768)
    meter = pyloudnorm.Meter(rate, block_size=0.1)
    for start, loudness in (rate // 4, -30), (2 * rate, -25):
        assert meter.integrated_loudness(target[start : start + rate // 2]) == pytest.approx(loudness, abs=0.01)
    assert not target[: rate // 4].any()
    assert not target[3 * rate // 4 : 2 * rate].any()


def test_overlap_ratios_of_an_utterance_pair_share_a_group(bench, data):
    (data / "LibriSpeech/dev-clean").rename(data / "LibriSpeech/test-clean")
    write_lists(data, "test")
    trials = bench.suite("sparse-librimix", data=data, split="test", limit=12).trials
    assert [trial.tags["overlap"] for trial in trials[::2]] == ["0", "0.2", "0.4", "0.6", "0.8", "1"]
    assert {trial.group for trial in trials} == {"1-9-1_2-20-0"}


@pytest.mark.parametrize("split", ["dev", "test"])
def test_downloads_match_the_files_that_the_suite_reads(data, split):
    write_lists(data, split)
    written = {path.relative_to(data).as_posix() for path in data.glob("sparselibrimix/*/*")}
    assert {download.place for download in list_downloads(split) if download.sha256} == written | {
        f"LibriSpeech/{split}-clean"
    }


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("metadata.json", "<html>", "is not a SparseLibriMix list"),
        ("metadata.json", '[{"mixture_name": "0_a"}]', "is not a SparseLibriMix list"),
        ("map_mixture2enrollment", "a b s1/c", "is not the map of"),
    ],
)
def test_invalid_file_error_names_the_file(bench, data, file, text, message):
    write_lists(data, "dev", "0_")
    write_text(data / "sparselibrimix/dev" / file, text)
    with pytest.raises(InputError, match=f"{file} {message}"):
        bench.suite("sparse-librimix", data=data, split="dev")
