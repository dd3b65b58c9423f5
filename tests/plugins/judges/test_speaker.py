import numpy as np
import pytest

from helpers import load_speech
from tse_bench_plugins.dsp.similarity import compute_cosine
from tse_bench_plugins.judges.speaker import SpeakerJudge


@pytest.mark.parametrize("model_name", ["judge", "speaker"], ids=["resnet", "ecapa"])
def test_embedding_identifies_speaker_at_any_level_and_length(bench, model_name):
    weights = bench.weights("selector").path.parent / model_name
    judge = SpeakerJudge(bench.options("judge", "speaker-encoder", weights=weights), "cpu").judge
    clips = [
        load_speech(),
        load_speech() / 8,
        load_speech(0, "enrollment"),
        load_speech(0, "interferer"),
        load_speech()[8000:9600],
    ]
    reference, quiet, same_speaker, other_speaker, short = judge(clips)
    assert compute_cosine(reference, quiet) > 0.99
    assert compute_cosine(reference, same_speaker) > compute_cosine(reference, other_speaker) + 0.2
    assert np.isfinite(short).all()
