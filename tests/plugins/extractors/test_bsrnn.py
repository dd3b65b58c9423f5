"""The extractors, the views and the selector, with their real weights."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torchaudio
from hypothesis import given
from hypothesis import strategies as st

import tse_bench_plugins
from helpers import load_speech, make_noise, write_text
from tse_bench import RATE, InputError, load_audio
from tse_bench.audio.samples import crossfade_windows
from tse_bench_plugins.dsp.si_sdr import compute_si_sdr
from tse_bench_plugins.dsp.windows import compute_windows, splice_windows
from tse_bench_plugins.extractors import bsrnn as extraction
from tse_bench_plugins.models.checkpoints import Checkpoint, write_checkpoint
from tse_bench_plugins.models.networks.spectra import KaldiFbank
from tse_bench_plugins.views import loudest_window as views

COMPACT = Path(tse_bench_plugins.__file__).parent / "model_sets" / "compact"


@pytest.mark.parametrize(("system", "name"), [("bsrnn-tse", "embedding"), ("bsrnn-context", "context")])
def test_extractors_match_wesep(bench, reference, system, name):
    directory = reference / "study" / "wesep_case"
    output = bench.extract(directory / "mixture.flac", directory / "enrollment.flac", system)
    np.testing.assert_allclose(output.audio, load_audio(directory / f"{name}.flac"), atol=1e-4)


def test_filterbank_matches_kaldi():
    wave = torch.from_numpy(load_speech(10, "mixture"))[None]
    expected = torchaudio.compliance.kaldi.fbank(wave * 32768, num_mel_bins=80, window_type="hamming")
    torch.testing.assert_close(KaldiFbank()(wave)[0], expected - expected.mean(0), atol=5e-3, rtol=0)


@pytest.mark.slow
def test_cdcs_follows_the_enrolled_speaker_in_both_directions(bench):
    for index in 0, 1:
        output = bench.extract(load_speech(index, "mixture"), load_speech(index, "enrollment"), "cdcs-5")
        assert compute_si_sdr(output.audio, load_speech(index)) > 8
        assert list(output.candidates) == ["full", "early", "middle", "late", "tf"]
        assert output.choices["candidate"] == max(output.candidates, key=lambda name: output.candidates[name].score)
        assert np.abs(output.audio).max() == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize(
    "mixture", [make_noise(0), make_noise(0.005), make_noise(0.031), np.zeros(RATE + 1, np.float32)], ids=len
)
def test_short_and_silent_inputs_are_accepted(bench, mixture):
    output = bench.extract(mixture, load_speech()[8000:10_000], "cdcs-5")
    assert len(output.audio) == len(mixture)
    assert {candidate.score for candidate in output.candidates.values()} == {-2}


def test_a_long_mixture_is_extracted_to_its_end(bench, monkeypatch):
    monkeypatch.setattr(extraction, "WINDOW_SAMPLES", 4 * RATE)
    monkeypatch.setattr(extraction, "OVERLAP_SAMPLES", RATE // 2)
    audio = bench.extract(np.tile(load_speech(0, "mixture"), 2), load_speech(0, "enrollment"), "bsrnn-tse").audio
    assert all(compute_si_sdr(half, load_speech()) > 8 for half in np.split(audio, 2))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bsrnn-tse", "bsrnn-context"])
@pytest.mark.parametrize("samples", [0, extraction.MAX_GPU_GROUP_SAMPLES], ids=["unpadded", "masked"])
def test_variable_length_batch_matches_single_trials(bench, name, samples):
    extractor = extraction.BsrnnExtractor(bench.options("extractor", name), "cpu")
    extractor.max_group_samples = samples
    shapes = [(0, 9001, 20_000), (1, 9001, 20_000), (2, 7099, 17_001), (3, 9001, 9999), (4, 300, 20_000)]
    mixtures = [load_speech(index, "mixture")[8000:][:length] for index, length, _ in shapes]
    enrollments = [load_speech(index, "enrollment")[:length] for index, _, length in shapes]
    for batched, mixture, enrollment in zip(
        extractor.extract_batch(mixtures, enrollments), mixtures, enrollments, strict=True
    ):
        np.testing.assert_allclose(batched, extractor.extract_batch([mixture], [enrollment])[0], atol=1e-4)


def test_mismatched_checkpoints_are_rejected(bench):
    shutil.copytree(COMPACT, "set")
    speaker = Checkpoint(COMPACT / "speaker", "ecapa")
    write_checkpoint(Path("set/speaker"), speaker.config, speaker.read_state() | {"linear.bias": torch.zeros(192)})
    with pytest.raises(InputError, match="trained with another speaker encoder"):
        bench.extract(load_speech(), load_speech(), "bsrnn-tse", models="set/models.toml")
    with pytest.raises(InputError, match="has architecture 'codec'; expected 'bsrnn'"):
        bench.extract(
            load_speech(),
            load_speech(),
            "bsrnn-tse",
            models=write_text("m.toml", 'base = "compact"\nextractor = "set/codec"'),
        )


def compute_reference_view(enrollment, third):
    last_start = len(enrollment) - 32_000
    if last_start <= 0:
        return np.pad(enrollment, (0, -last_start))
    starts = sorted({*range(0, last_start + 1, 160), last_start})
    low, high = third / 3, (third + 1) / 3 if third < 2 else 2
    candidate_starts = [start for start in starts if low <= start / last_start < high]
    candidate_starts = candidate_starts or [min(starts, key=lambda start: abs(start / last_start - third / 2))]
    best = max(candidate_starts, key=lambda start: np.square(enrollment[start : start + 32_000], dtype=float).sum())
    return enrollment[best : best + 32_000]


@given(st.integers(1, 45_000) | st.integers(31_999, 32_500), st.integers(0, 2), st.booleans())
def test_views_follow_the_protocol(length, third, ties):
    steps = np.random.default_rng(length).integers(-99, 99, length)
    enrollment = (np.where(steps < 0, -1, 1) if ties else steps).astype(np.float32) / 128
    assert np.array_equal(views.LoudestInThird(third).cut(enrollment), compute_reference_view(enrollment, third))


@given(st.integers(0, 500), st.integers(10, 60), st.integers(0, 4))
def test_joined_windows_reconstruct_the_signal(length, size, overlap):
    signal, spans = np.arange(length, dtype=np.float32), compute_windows(length, size, overlap)
    segments = [signal[span] for span in spans]
    assert max(map(len, segments)) <= size
    assert np.array_equal(splice_windows(segments, spans), signal)
    np.testing.assert_allclose(crossfade_windows(segments, spans), signal, rtol=1e-5)
