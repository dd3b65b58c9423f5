import numpy as np
import pytest

from helpers import DEMO, write_text
from tse_bench import RATE, load_audio


@pytest.mark.slow
@pytest.mark.parametrize(("clip", "expected_muted"), [("target", False), ("interferer", True)])
def test_gate_mutes_any_system_unless_the_enrolled_voice_is_heard(bench, clip, expected_muted):
    recipe = write_text("gated.toml", 'extractor = "mixture"\ngate = "voice-presence"')
    audio = np.resize(load_audio(DEMO[0].sources["interferer"]), 30 * RATE)
    audio[20 * RATE : 23 * RATE] = np.resize(load_audio(DEMO[0].sources[clip]), 3 * RATE)
    output = bench.extract(audio, DEMO[0].enrollment, recipe)
    assert output.choices["muted"] == expected_muted
    np.testing.assert_array_equal(output.audio, 0 * audio if expected_muted else audio)
