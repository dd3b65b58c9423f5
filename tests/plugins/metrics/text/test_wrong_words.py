import pytest
from hypothesis import given
from hypothesis import strategies as st

from tse_bench_plugins.metrics.text.wrong_words import WrongWords

TARGET = "we walked to the old mill before it got dark"
INTERFERER = "the train to the coast leaves at nine every day"
BYSTANDER = "two coffees please"


@pytest.mark.parametrize(
    ("output", "expected_percent"),
    [
        (TARGET, 0),
        ("", 0),
        (INTERFERER, 100),
        (f"{TARGET} {INTERFERER} {BYSTANDER}", 130),
        ("we walked leaves at nine every before it got dark", 40),
        ("the train we walked at nine before day", 0),
        ("leaves at nine " * 50, 30),
    ],
    ids=["target", "silence", "interferer", "mixture", "one-run", "isolated-words", "recogniser-loop"],
)
def test_counts_runs_of_other_talkers_words(make_judged_trial, output, expected_percent):
    measurement = WrongWords().measure(make_judged_trial(output, TARGET, INTERFERER, BYSTANDER))
    assert (measurement.value, measurement.weight) == (expected_percent, 10)


@given(*[st.lists(st.sampled_from(["a", "of", "the"]), min_size=1).map(" ".join)] * 2)
def test_target_scores_zero_even_if_the_interferer_says_the_same(make_judged_trial, target, interferer):
    assert WrongWords().measure(make_judged_trial(target, target, interferer)).value == 0


def test_one_switch_of_speaker_in_a_long_trial_shows(make_judged_trial):
    target, interferer = (" ".join(f"{talker}{index}" for index in range(800)) for talker in "ab")
    output = " ".join(target.split()[:720] + interferer.split()[720:])
    assert WrongWords().measure(make_judged_trial(output, target, interferer)).value == 10


def test_undefined_without_target_words(make_judged_trial):
    assert WrongWords().measure(make_judged_trial(INTERFERER, "", INTERFERER)) is None
