"""Directories of Kaldi lists, under the names that WSJ0-2mix and TSELM's lists have."""

from pathlib import Path

import numpy as np
import pytest

from helpers import DEMO, load_speech, parse_rows, save_audio, write_text
from tse_bench import InputError, load_audio

NAME = "052a050b_0.60383_443c020a_-0.60383"


@pytest.fixture
def write_lists(working_directory):
    def write_files(names=("mix", "aux", "ref"), suffix="", root="wsj"):
        save_audio(f"wsj/tt/mix/{NAME}.wav", load_speech(0, "mixture"))
        lines = dict.fromkeys(names, "")
        for talker in 1, 2:
            save_audio(f"wsj/tt/s{talker}{suffix}/{NAME}.wav", load_speech(talker - 1))
            save_audio(f"wsj/si_et_05/{talker}.wav", load_speech(talker - 1, "enrollment"))
            paths = f"tt/mix/{NAME}", f"si_et_05/{talker}", f"tt/s{talker}{suffix}/{NAME}"
            for name, path in zip(names, paths, strict=False):
                lines[name] += f"{NAME}_{talker} {root}/{path}.wav\n"
        for name, text in lines.items():
            write_text(f"lists/{name}.scp", text)
        return Path("lists")

    return write_files


@pytest.mark.parametrize("names", [("mix", "aux", "ref"), ("mix_clean", "aux_s1", "s1")])
@pytest.mark.parametrize("suffix", ["", "_anechoic"])
def test_interferer_is_inferred_from_sibling_directory(bench, write_lists, names, suffix):
    first, second = bench.suite("kaldi", folder=write_lists(names, suffix)).trials
    assert (first.id, first.enrollment.name, first.tags["talker"]) == (f"{NAME}_1", "1.wav", "1")
    assert first.target.parent.name == f"s1{suffix}"
    assert (first.interferer, second.interferer) == (second.target, first.target)


def test_third_talker_and_interferer_are_optional(bench, write_lists):
    directory, third = write_lists(), save_audio(f"wsj/tt/s3/{NAME}.wav", load_speech(2))
    assert [trial.other_interferers for trial in bench.suite("kaldi", folder=directory).trials] == [(third,)] * 2
    Path(f"wsj/tt/s2/{NAME}.wav").unlink()
    assert bench.suite("kaldi", folder=directory).trials[0].interferer is None


def test_lists_from_another_machine_score_outputs_named_by_id(cli, write_lists):
    write_lists(root="/home/someone/wsj0-mix")
    for talker in 1, 2:
        save_audio(f"out/{NAME}_{talker}.wav", load_speech(talker - 1) + 0.1 * load_speech(talker - 1, "interferer"))
    [row] = parse_rows(cli("score out --name mine --suite lists --data wsj --metric si-sdr --format json"))
    assert row["metrics"]["si-sdr"]["mean"] == pytest.approx(20, abs=0.5)


def test_espnet_directory_gives_one_trial_per_talker(bench):
    write_text("data/wav.scp", f"m {DEMO[0].mixture}\n")
    for talker, trial in enumerate(DEMO[:2], 1):
        write_text(f"data/spk{talker}.scp", f"m {trial.target}\n")
        write_text(f"data/enroll_spk{talker}.scp", f"m {trial.enrollment}\n")
        save_audio(f"out/wavs/{talker}/m.wav", load_speech(talker - 1) + 0.1 * load_speech(talker - 1, "interferer"))
    assert [trial.sources for trial in bench.suite("data").trials] == [trial.sources for trial in DEMO[:2]]
    [row] = bench.score("out", "espnet", suite="data", metrics=["si-sdr"]).rows
    assert row.metrics["si-sdr"].mean == pytest.approx(20, abs=0.5)


def test_inputs_directory_is_a_kaldi_suite(bench):
    bench.inputs("in", limit=2)
    write_text("in/text", "clean_mix01-af_heart  hello there\n")
    text_by_id = {trial.id: trial.text for trial in bench.suite("kaldi", folder="in").trials}
    assert text_by_id == {"clean_mix01-af_heart": "hello there", "clean_mix01-am_michael": None}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ref.scp", f"{NAME}_1 a.wav\n", f"ref.scp lacks '{NAME}_2'"),
        ("mix_both.scp", "", "several lists of mixtures"),
        ("segments", "u1 unknown 0 1\n", "mix.scp lacks 'unknown'"),
        ("segments", f"u1 {NAME}_1 2 1\n", "START < END"),
        ("segments", f"u1 {NAME}_1 0 1 B\n", "expected ID RECORDING START END"),
        ("segments", f"u1 {NAME}_1 0 1\nu1 {NAME}_2 0 1\n", "repeats the id 'u1'"),
        ("segments", "", "has no trials"),
        ("aux.scp", None, "no Kaldi list of enrollments"),
    ],
)
def test_invalid_directory_error_names_cause(bench, write_lists, name, text, cause):
    path = write_lists() / name
    path.unlink() if text is None else write_text(path, text)
    with pytest.raises(InputError, match=cause):
        bench.suite("kaldi", folder="lists")


@pytest.mark.parametrize("espnet", [False, True])
@pytest.mark.parametrize("enrollment_ids", [["r1"], ["u1", "u2"]])
def test_segments_file_gives_one_trial_per_segment(bench, espnet, enrollment_ids):
    names = ("enroll_spk1", "spk1", "text_spk1") if espnet else ("enroll", "ref", "text")
    write_text("data/wav.scp", f"r1 {DEMO[0].mixture}\n")
    write_text(f"data/{names[0]}.scp", "".join(f"{id_} {DEMO[0].enrollment}\n" for id_ in enrollment_ids))
    write_text(f"data/{names[1]}.scp", f"r1 {DEMO[0].target}\n")
    write_text(f"data/{names[2]}", "u2 good morning\n")
    write_text("data/segments", "u1 r1 0.00 1.50\nu2 r1 2.00 -1\n")
    first, second = bench.suite("data").trials
    assert (first.id, second.text) == ("u1:1" if espnet else "u1", "good morning")
    assert first.enrollment == second.enrollment == DEMO[0].enrollment
    for clip in "mixture", "target":
        assert np.array_equal(load_audio(first.sources[clip]), load_speech(0, clip)[:24_000])
        assert np.array_equal(load_audio(second.sources[clip]), load_speech(0, clip)[32_000:])


def test_segment_applies_to_inferred_interferer(bench, write_lists):
    write_text(write_lists() / "segments", f"u1 {NAME}_1 1 2\n")
    [trial] = bench.suite("lists").trials
    assert np.array_equal(load_audio(trial.interferer), load_speech(1)[16_000:32_000])
