"""Matching output files to trials. Only their names matter, so the files are empty."""

import json
from pathlib import Path

import pytest

from helpers import write_text
from tse_bench import InputError, Trial
from tse_bench.audio.directories import find_audio
from tse_bench.io.output_files import match_outputs, match_separated

MIXTURES = ["19-198-0001_27-123-0002", "27-123-0005_19-227-0009"]
TRIALS = [
    Trial(
        id=f"test:{mixture}:{utterance[:2]}",
        mixture=Path(mixture),
        enrollment=Path(),
        tags={"mixture": mixture, "speaker": utterance[:2], "talker": str(talker)},
    )
    for mixture in MIXTURES
    for talker, utterance in enumerate(mixture.split("_"), 1)
]
# As a manifest or Kaldi lists give them: only the paths tell the mixture and the talker.
UNTAGGED = [
    Trial(
        id=f"t{index}",
        mixture=Path("mix", f"{trial.tags['mixture']}.wav"),
        enrollment=Path(),
        target=Path(f"s{trial.tags['talker']}", "x.wav"),
    )
    for index, trial in enumerate(TRIALS)
]


def write_outputs(layout):
    """A file for each trial, named by its tags and its mixture's number `m`."""
    return [write_text(layout.format(m=index // 2, **trial.tags), "") for index, trial in enumerate(TRIALS)]


def match_paths(outputs, trials=TRIALS, pattern=None):
    return [
        path and path.resolve().relative_to(Path.cwd())
        for path in match_outputs(Path(outputs), trials, pattern).values()
    ]


@pytest.mark.parametrize("trials", [TRIALS, UNTAGGED])
@pytest.mark.parametrize("outputs", ["exp/audio", "exp/audio/spk1.scp", "exp"])
def test_wesep_layout(outputs, trials, caplog):
    paths = write_outputs("exp/audio/Utt{m}-{mixture}-T{speaker}.wav")
    keys = ["s{talker}/{mixture}.wav".format(**trial.tags) for trial in TRIALS]
    write_text(
        "exp/audio/spk1.scp", "".join(f"{key} {path.absolute()}\n" for key, path in zip(keys, paths, strict=True))
    )
    assert match_paths(outputs, trials) == paths
    assert not caplog.text


@pytest.mark.parametrize("trials", [TRIALS, UNTAGGED])
@pytest.mark.parametrize("outputs", ["enhanced", "enhanced/spk1.scp", "enhanced/spk2.scp", "lists"])
def test_espnet_layout(outputs, trials, caplog):
    paths = write_outputs("enhanced/logdir/output.{m}/wavs/{talker}/{mixture}.wav")
    for directory in "enhanced", "lists":
        for talker in 1, 2:
            lines = (f"{path.stem} {path.absolute()}\n" for path in paths[talker - 1 :: 2])
            write_text(f"{directory}/spk{talker}.scp", "".join(lines))
    assert match_paths(outputs, trials) == paths
    assert "blind separator" in caplog.text and "Ignoring" not in caplog.text
    assert [len(sources) for sources in match_separated(Path(outputs), trials, None).values()] == [2] * 4


def test_espnet_outputs_named_by_trial():
    paths = [write_text(f"out/wavs/1/{trial.id}.wav", "") for trial in UNTAGGED]
    assert match_paths("out", UNTAGGED) == paths


def test_outputs_named_after_the_mixture_need_one_trial_for_each():
    paths = [write_text(f"out/{mixture}.wav", "") for mixture in MIXTURES]
    assert match_paths("out", UNTAGGED[::2]) == paths
    with pytest.raises(InputError, match="Nothing in out"):
        match_outputs(Path("out"), UNTAGGED[:1], None, excluded_trials=UNTAGGED[1:])


def test_input_copies_beside_outputs_are_reported_and_ignored(caplog):
    paths = write_outputs("out/{speaker}/{mixture}/estimation.wav")
    write_outputs("out/{speaker}/{mixture}/source.wav")
    assert match_paths("out", pattern="{speaker}/{mixture}/estimation") == paths
    assert "Ignoring 4 outputs" in caplog.text


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("out/s{talker}/{mixture}.wav", None),
        ("out/{mixture}_est{talker}.wav", None),
        ("out/examples/ex_{m}/s{talker}_estimate.wav", None),
        ("out/{mixture}.{talker}.flac", "{mixture}.{source}"),
    ],
)
def test_a_separators_outputs_belong_to_every_trial_of_their_mixture(layout, pattern):
    paths = write_outputs(layout)
    for number, mixture in enumerate(MIXTURES):
        write_text(f"out/examples/ex_{number}/metrics.json", json.dumps({"mix_path": f"/data/mix_clean/{mixture}.wav"}))
    for trials in TRIALS, UNTAGGED:
        assert list(match_separated(Path("out"), trials, pattern).values()) == [paths[:2]] * 2 + [paths[2:]] * 2
    paths[3].unlink()
    assert list(match_separated(Path("out"), TRIALS, pattern).values()) == [paths[:2]] * 2 + [[]] * 2


@pytest.mark.parametrize("numbers", [["00", "01"], ["9", "10"]])
@pytest.mark.parametrize(
    ("layout", "pattern"), [("{mixture}/SPEAKER_{source}", "{mixture}/SPEAKER_{source}"), ("s{source}/{mixture}", None)]
)
def test_source_matches_any_digits_in_numeric_order(layout, pattern, numbers):
    paths = [write_text(f"out/{layout.format(mixture=MIXTURES[0], source=number)}.wav", "") for number in numbers]
    assert match_separated(Path("out"), TRIALS, pattern)[TRIALS[0].id] == paths


def test_file_that_matches_two_mixtures_is_refused():
    trials = [Trial(id=name, mixture=Path(name), enrollment=Path()) for name in ("m1", "m11")]
    for name in "m11", "m12", "m111", "m112":
        write_text(f"out/{name}.wav", "")
    with pytest.raises(InputError, match="matches more than one mixture"):
        match_separated(Path("out"), trials, "{mixture}{source}")


def test_separator_outputs_require_separated_option():
    write_outputs("out/s{talker}/{mixture}.wav")
    with pytest.raises(InputError, match="--separated"):
        match_paths("out")
    with pytest.raises(InputError, match="--separated"):
        match_paths("out", pattern="s{source}/{mixture}")
    with pytest.raises(InputError, match="must tell them apart"):
        match_separated(Path("out"), TRIALS, "s{source}/one")


def test_pattern_can_use_tag_named_source():
    trials = [trial.model_copy(update={"tags": trial.tags | {"source": trial.tags["talker"]}}) for trial in TRIALS]
    paths = write_outputs("out/s{talker}/{mixture}.wav")
    assert match_paths("out", trials, "s{source}/{mixture}") == paths


def test_two_experiments_in_one_directory_are_refused():
    write_outputs("out/a/s{talker}/{mixture}.wav"), write_outputs("out/b/s{talker}/{mixture}.wav")
    with pytest.raises(InputError, match="more than one output"):
        match_separated(Path("out"), TRIALS, None)


def test_warning_lists_only_outputs_outside_the_suite(caplog):
    for name in "t0", "t1", "t2", "unknown":
        write_text(f"out/{name}.wav", "")
    assert match_outputs(Path("out"), UNTAGGED[:1], None, excluded_trials=UNTAGGED[1:]) == {"t0": Path("out/t0.wav")}
    assert "Ignoring 1 output" in caplog.text and "unknown" in caplog.text


def test_an_array_counts_as_an_output_only_where_there_is_no_audio(caplog):
    paths = [write_text(f"out/{name}", "") for name in ("t0.sph", "t1.m4a", "t2.aiff", "t3.npy")]
    write_text("out/t0.npy", ""), write_text("out/embeddings.npy", "")
    assert match_paths("out", UNTAGGED) == paths
    assert not caplog.text


def test_symlinks_are_followed_except_cycles():
    write_text("out/run/a.wav", ""), write_text("elsewhere/b.wav", ""), write_text("beside.wav", "")
    links = {"out/here": ".", "out/up": "..", "out/loop": "loop", "out/latest": "run", "out/more": "../elsewhere"}
    for link, target in (links | {"elsewhere/back": "../out"}).items():
        Path(link).symlink_to(Path(target), target_is_directory=True)
    assert sorted(find_audio(Path("out"))) == ["latest/a", "more/b", "run/a"]


def test_mutually_linked_directories_follow_each_symlink_once():
    for source_index in range(12):
        write_text(f"out/{source_index}/a.wav", "")
        for target_index in range(12):
            Path(f"out/{source_index}/to{target_index}").symlink_to(
                Path("..", str(target_index)), target_is_directory=True
            )
    assert len(find_audio(Path("out"))) == 12 * 12


def test_scp_path_accepts_backslashes_and_refuses_ambiguity():
    paths = write_text("lists/audio/a.wav", "")
    assert match_paths(write_text("lists/wav.scp", "t0 audio\\a.wav\n"), UNTAGGED[:1]) == [paths]
    write_text("audio/a.wav", "")
    with pytest.raises(InputError, match="line 1 could mean"):
        match_paths("lists/wav.scp", UNTAGGED[:1])
