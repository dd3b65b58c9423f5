"""The warnings for an output that is misaligned with its target."""

import numpy as np
import pytest
from scipy.signal import istft, stft

from helpers import DEMO, load_speech, make_noise, save_audio
from tse_bench import RATE, fit_length
from tse_bench.audio.samples import resample
from tse_bench_plugins.metrics.confusion import WrongSpeaker
from tse_bench_plugins.metrics.dc_offset import has_dc_offset
from tse_bench_plugins.metrics.sdr import Sdr
from tse_bench_plugins.metrics.si_sdr import SiSdr, SiSdrImprovement
from tse_bench_plugins.metrics.stoi import Stoi

TARGET, INTERFERER = load_speech(), load_speech(0, "interferer")


def randomise_phase(audio):
    """Simulate a vocoder: keep the magnitude spectrogram and replace the phase."""
    magnitudes = np.abs(stft(audio, nperseg=512)[2])
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(magnitudes.shape))
    return fit_length(istft(magnitudes * phases, nperseg=512)[1], len(audio)).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 16_000])
@pytest.mark.parametrize("lag", [1, -1, 3, 64, -160, 1500])
def test_warning_reports_lag_at_trial_rate(make_trial, rate, lag):
    target, interferer = (resample(audio, RATE, rate) for audio in (TARGET, INTERFERER))
    delayed_trial = make_trial(np.roll(target + 0.02 * interferer, lag), target, interferer, rate=rate)
    assert f"{abs(lag) / rate * 1000:g} ms {'late' if lag > 0 else 'early'}" in SiSdr().measure(delayed_trial).warning


@pytest.mark.parametrize("metric", [SiSdr, SiSdrImprovement, Sdr, Stoi, WrongSpeaker])
def test_resynthesis_is_detected(make_trial, metric):
    assert "--resynthesised" in metric().measure(make_trial(randomise_phase(TARGET), TARGET, INTERFERER)).warning


def test_aligned_low_quality_output_has_no_warning(make_trial):
    white_noise = make_noise(len(TARGET) / RATE + 1)[: len(TARGET)]
    for output in INTERFERER, INTERFERER + 0.2 * TARGET, TARGET + INTERFERER, white_noise, randomise_phase(INTERFERER):
        for pause in 0, 4 * RATE:  # shared silence must not raise the correlation
            padded = (np.pad(audio, (0, pause)) for audio in (output, TARGET))
            assert SiSdr().measure(make_trial(*padded)).warning is None


def test_board_suggests_resynthesised_flag_unless_set(bench):
    save_audio(f"out/{DEMO[0].id}.wav", randomise_phase(TARGET))
    options = {"limit": 1, "metrics": ["si-sdr", "false-rejection"]}
    [note] = [note for note in bench.score("out", "vocoder", **options).notes if note.system]
    assert (note.kind, note.metrics, note.trial_count) == ("resynthesis", ("si-sdr",), 1)
    assert not any(note.system for note in bench.score("out", "vocoder", resynthesised=True, **options).notes)


@pytest.mark.parametrize(("offset", "is_flagged"), [(0, False), (0.001, False), (0.4, True), (10, True)])
def test_dc_offset_is_flagged_if_it_lowers_sdr(make_trial, offset, is_flagged):
    output = TARGET + 0.1 * INTERFERER + np.float32(offset * TARGET.std())
    assert (Sdr().measure(make_trial(output, TARGET)).warning_kind == "dc-offset") == is_flagged
    assert has_dc_offset(output) == is_flagged
    assert SiSdr().measure(make_trial(output, TARGET)).warning is None


def test_offset_shared_with_the_target_is_not_flagged(make_trial):
    target = TARGET + TARGET.std()
    assert Sdr().measure(make_trial(target + 0.1 * INTERFERER, target)).warning is None
