import pytest

from tse_bench_plugins.metrics.speaker import AcousticSwitch, SpeakerMargin, TalkerSimilarity, TargetSimilarity

EMBEDDINGS = [1, 0, 0], [0, 1, 0], [0.6, 0, 0.8]  # the target and two interferers


def test_most_similar_interferer_is_used(make_judged_trial):
    judged_trial = make_judged_trial([3, 0, 4], *EMBEDDINGS)
    assert [TargetSimilarity().measure(judged_trial), TalkerSimilarity().measure(judged_trial)] == pytest.approx(
        [0.6, 0.6]
    )
    assert SpeakerMargin().measure(judged_trial).value == pytest.approx(0.6 - 1)
    assert [AcousticSwitch().measure(make_judged_trial(embedding, *EMBEDDINGS)) for embedding in EMBEDDINGS] == [
        0,
        100,
        100,
    ]
