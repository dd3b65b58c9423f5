from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import make_noise, save_audio, write_text
from tse_bench import RATE, InputError, load_audio
from tse_bench_suites.conversations import libri_conversations
from tse_bench_suites.conversations.timeline import SeededSampler, plan_turns

FEMALE_SPEAKERS, MALE_SPEAKERS = (84, 1462, 1673, 1919, 1988), (174, 251, 422, 652)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A corpus in LibriSpeech's layout. Each transcript is its utterance's id."""
    root = tmp_path_factory.mktemp("data")
    for speaker in FEMALE_SPEAKERS + MALE_SPEAKERS:
        chapter_directory = root / f"LibriSpeech/dev-clean/{speaker}/1"
        utterances = [f"{speaker}-1-{index}" for index in range(10)]
        for index, utterance in enumerate(utterances):
            save_audio(
                chapter_directory / f"{utterance}.flac", make_noise(4 + index / 4, speaker + index), subtype="PCM_16"
            )
        write_text(chapter_directory / f"{speaker}-1.trans.txt", "\n".join(f"{name} {name}" for name in utterances))
    return root


@pytest.fixture
def trials(bench, data_directory, monkeypatch):
    monkeypatch.setattr(libri_conversations, "CONVERSATION_SECONDS", (30,) * 20)
    return bench.suite("libri-conversations", split="dev", data=data_directory).trials


def test_target_is_absent_in_a_fifth_of_the_trials(trials):
    assert Counter(trial.target_absent for trial in trials) == {False: 40, True: 10}
    for trial in trials:
        assert (trial.tags["target_share"] == "0") == trial.target_absent


def test_transcripts_cover_every_talker_and_exclude_the_enrollment(trials):
    for trial in trials:
        texts = [trial.text or "", *(text for name, text in trial.tags.items() if name.endswith("_text"))]
        speakers = [{utterance.partition("-")[0] for utterance in text.split()} for text in texts]
        assert speakers[0] == (set() if trial.target_absent else {trial.tags["speaker"]})
        assert [len(ids) for ids in speakers[1:]] == [1] * (1 + len(trial.other_interferers))
        assert trial.tags["speaker"] not in set().union(*speakers[1:])
        assert trial.enrollment.stem.startswith(f"{trial.tags['speaker']}-")
        assert trial.enrollment.stem not in " ".join(texts).split()


def test_sexes_tag_compares_the_two_talkers(trials):
    for trial in trials:
        if not trial.target_absent:
            speakers = trial.tags["speaker"], trial.tags["interferer_text"].partition("-")[0]
            is_same = len({int(speaker) in FEMALE_SPEAKERS for speaker in speakers}) == 1
            assert trial.tags["sexes"] == ("same" if is_same else "different")


@pytest.mark.parametrize("background", ["none", "bystander", "babble"])
def test_mixture_is_the_sum_of_its_talkers_and_any_babble(trials, background):
    trial = next(trial for trial in trials if trial.tags["background"] == background and trial.target)
    clips = {name: load_audio(source) for name, source in trial.sources.items() if name != "enrollment"}
    mixture, speech = clips.pop("mixture"), sum(clips.values())
    assert (len(mixture), len(clips)) == (30 * RATE, 3 if background == "bystander" else 2)
    if background == "babble":
        assert 10 * np.log10(np.square(speech).sum() / np.square(mixture - speech).sum()) == pytest.approx(10, abs=0.01)
    else:
        assert np.abs(mixture - speech).max() <= 3 / 32768


@given(st.text(), st.lists(st.integers(RATE, 12 * RATE), min_size=2, max_size=40), st.integers(10, 300))
def test_turns_fit_the_conversation_and_no_talker_overlaps_themselves(seed, lengths, seconds):
    utterance_lengths = {f"u{index}": length for index, length in enumerate(lengths)}
    for turns in plan_turns(SeededSampler(seed), [utterance_lengths] * 2, seconds * RATE):
        assert len({turn.utterance for turn in turns}) == len(turns)
        assert all(0 <= turn.start <= seconds * RATE - turn.length for turn in turns)
        assert all(first.start + first.length <= second.start for first, second in pairwise(turns))


def test_partial_corpus_is_refused(bench, data):
    with pytest.raises(InputError, match="whole LibriSpeech subset"):
        bench.suite("libri-conversations", split="dev", data=data)
