import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from helpers import get_metric_values, make_extractor, make_noise, make_noise_suite, make_plugin, save_audio, write_text
from tse_bench import RATE, Bench, InputError, Recording
from tse_bench.errors import SystemFailure

ENROLLMENT = make_noise(seed=9)


def create_bench(extract, **kinds):
    return Bench(progress=False, plugins=[make_plugin(extractors={"mine": make_extractor(extract)}, **kinds)])


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(RATE // 2, 6 * RATE), st.sampled_from([1, 1.37, 2]), st.sampled_from([8000, RATE]))
def test_windowed_identity_extractor_returns_the_mixture(length, window_seconds, rate):
    lengths = []
    bench = create_bench(lambda mixture, enrollment: lengths.append(len(mixture)) or mixture)
    recipe = write_text("windowed.toml", f'extractor = "mine"\nwindow = {window_seconds}')
    mixture = Recording(make_noise(7)[:length], rate)
    expected = bench.extract(mixture, ENROLLMENT, "mixture").audio
    np.testing.assert_allclose(bench.extract(mixture, ENROLLMENT, recipe).audio, expected, atol=1e-4)
    assert set(lengths) == {min(round(window_seconds * RATE), len(expected))}


def test_failure_in_one_window_fails_the_trial():
    mixture = np.concatenate([make_noise(3), np.zeros(2 * RATE, np.float32)])
    bench = create_bench(lambda mixture, enrollment: mixture / float(mixture.any() or 1 / 0))
    with pytest.raises(SystemFailure, match="ZeroDivisionError"):
        bench.extract(mixture, ENROLLMENT, write_text("windowed.toml", 'extractor = "mine"\nwindow = 1'))


def test_whole_suite_extractor_gets_all_windows_in_one_call():
    call_sizes = []

    class WholeSuite:
        def extract_all(self, pairs):
            mixtures = [mixture for mixture, _ in pairs]
            call_sizes.append(len(mixtures))
            return mixtures

    bench = Bench(progress=False, plugins=[make_plugin(extractors={"mine": (WholeSuite, {"whole_suite": True})})])
    suite = make_noise_suite(2)
    clips = {"mixture": save_audio("long.wav", make_noise(2.5))}
    suite = suite.model_copy(update={"trials": [trial.model_copy(update=clips) for trial in suite.trials]})
    bench.run(write_text("windowed.toml", 'extractor = "mine"\nwindow = 1'), suite=suite, metrics=["si-sdr"])
    assert call_sizes == [4 * 3]


@pytest.mark.parametrize("value", ["0", "0.5", "-10", "true", '"10"', "nan", "inf"])
def test_invalid_window_is_refused(bench, value):
    with pytest.raises(InputError, match=r"`window` must be"):
        bench.run(write_text("windowed.toml", f'extractor = "mixture"\nwindow = {value}'))


def test_window_is_refused_for_a_separator(bench):
    with pytest.raises(InputError, match=r"`window`.*`separator`"):
        bench.run(write_text("windowed.toml", 'separator = "mine"\noracle = true\nwindow = 10'))


def test_audio_over_four_hours_is_refused(bench):
    soundfile.write("long.flac", np.zeros(241 * 60 * 100, np.int16), 100)
    with pytest.raises(InputError, match=r"241\.0 minutes; the limit is 240"):
        bench.extract("long.flac", ENROLLMENT, "mixture")


def test_gate_mutes_the_outputs_that_score_below_silence():
    class FirstSampleSelector:
        def score(self, candidates, mixture, enrollment):
            return [enrollment[0] * candidate.any() for candidate in candidates]

    bench = create_bench(lambda mixture, enrollment: mixture, selectors={"first-sample": FirstSampleSelector})
    suite = make_noise_suite(4)
    bench.run(write_text("gated.toml", 'extractor = "mine"\ngate = "first-sample"'), suite=suite, metrics=["si-sdr"])
    expected_muted = {trial.id: bool(trial.enrollment()[0] < 0) for trial in suite.trials}
    assert set(expected_muted.values()) == {True, False}
    assert {trial: value == -50 for trial, value in get_metric_values(bench, "si-sdr").items()} == expected_muted
    rows = bench.results.query("SELECT trial, choices FROM outputs")
    assert {row["trial"]: row["choices"]["muted"] for row in rows} == expected_muted
