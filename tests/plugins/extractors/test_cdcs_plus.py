"""cdcs-plus, with the real weights."""

import numpy as np
import pytest

from helpers import load_speech, make_noise, make_plugin
from tse_bench import RATE, Bench
from tse_bench.testing import check_plugin
from tse_bench_plugins.dsp.si_sdr import compute_si_sdr
from tse_bench_plugins.extractors import CdcsPlusOptions
from tse_bench_plugins.extractors.bsrnn import BsrnnExtractor
from tse_bench_plugins.extractors.cdcs_plus import CdcsPlus

MIXTURE, ENROLLMENT = load_speech(0, "mixture"), load_speech(0, "enrollment")


@pytest.fixture
def passes(monkeypatch):
    """The enrollment of each pass through an extractor. Set `swap`, and the first one follows the other talker."""
    extract, log = BsrnnExtractor.extract_batch, type("Log", (list,), {"swap": False})()

    def extract_and_log(self, mixtures, enrollments):
        cues = [load_speech(1, "enrollment")] if log.swap and not log else enrollments
        log.extend(enrollments)
        return extract(self, mixtures, cues)

    monkeypatch.setattr(BsrnnExtractor, "extract_batch", extract_and_log)
    return log


def extract(**overrides):
    options = Bench().options("extractor", "cdcs-plus", **overrides)
    return CdcsPlus(options, "cpu").extract_batch([MIXTURE], [ENROLLMENT])[0]


@pytest.mark.slow
def test_confident_trial_uses_one_pass(bench, passes):
    output = bench.extract(MIXTURE, ENROLLMENT, "cdcs-plus")
    assert (len(passes), output.choices["candidate"]) == (1, "tf")
    assert np.array_equal(output.audio, bench.extract(MIXTURE, ENROLLMENT, "bsrnn-context").audio)


def test_speaker_swap_is_detected_and_corrected(passes):
    passes.swap = True
    output = extract()
    assert len(passes) == 3 and output.choices["confidence"] < 0
    assert compute_si_sdr(passes[1], load_speech()) > 5  # the first pass's residual was the target
    assert compute_si_sdr(output.audio, load_speech()) > 8


@pytest.mark.slow
@pytest.mark.parametrize("overrides", [{"lead": 2}, {"doubt": -2}], ids=str)
def test_first_candidate_is_kept_unless_both_thresholds_are_met(passes, overrides):
    passes.swap = True
    assert compute_si_sdr(extract(**overrides).audio, load_speech(0, "interferer")) > 8


@pytest.mark.slow
@pytest.mark.parametrize(
    "mixture", [make_noise(0), make_noise(0.005), np.zeros(RATE, np.float32), 1e30 * make_noise(0.3)], ids=len
)
def test_degenerate_mixtures_are_accepted(bench, mixture):
    assert len(bench.extract(mixture, ENROLLMENT, "cdcs-plus").audio) == len(mixture)


@pytest.mark.slow
def test_plugin_contract_is_satisfied():
    check_plugin(make_plugin(extractors={"again": (CdcsPlus, {"options": CdcsPlusOptions})}))
