"""The codec, the decoding loop and CSG, with their real weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import tse_bench_plugins
from helpers import load_speech, make_noise
from tse_bench import RATE, Bench, InputError
from tse_bench_plugins.generators import decoding
from tse_bench_plugins.generators import qwen_tse as generation
from tse_bench_plugins.generators.decoding import Request, decode
from tse_bench_plugins.groundings import FixedCsgOptions, FixedGnrOptions
from tse_bench_plugins.groundings.csg import Calibration, FixedCsg, FixedGnr, HammingGuide, compute_xi
from tse_bench_plugins.models.networks.fsq import DIGITS, to_levels, to_tokens

COMPACT = Path(tse_bench_plugins.__file__).parent / "model_sets" / "compact"
PAPER_MAP = Calibration(
    slope=1,
    intercept=0,
    edges=[-3.013, -1.640, -0.267, 1.179, 2.697, 4.216, 7.515, 13.158],
    strengths=[2, 1.75, 1.5, 1.25, 1, 0.75, 0.5, 0.25, 0],
)


def load_generator(directory):
    bench = Bench()
    return generation.QwenTse(bench.options("generator", "qwen-tse", models=directory), "cpu")


@pytest.fixture(scope="module")
def qwen():
    return load_generator(COMPACT)


def make_csg(strength, window=0):
    return FixedCsg(FixedCsgOptions(strength=strength, window=window))


def make_trial(index=0, length=20_001):
    mixture, target = (load_speech(index, clip)[:length] for clip in ("mixture", "target"))
    return mixture, load_speech(index, "enrollment"), target + 0.2 * mixture


def generate(qwen, *calls):
    return qwen.generate_batch(*map(list, zip(*calls, strict=True)))


def hamming_distance(first, second):
    return sum(first // 3**k % 3 != second // 3**k % 3 for k in range(8))


def test_token_ids_and_digits_are_inverse():
    assert torch.equal(to_tokens(to_levels(torch.arange(6561))), torch.arange(6561))
    assert DIGITS[1 + 2 * 3 + 3**7].tolist() == [1, 2, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(("strength", "window"), [(0, 0), (1, 0), (1.5, 1), (0.25, 3)])
@torch.inference_mode()
@pytest.mark.slow
def test_decoding_matches_the_formula_by_brute_force(qwen, strength, window):
    """Without a cache or our attention: the whole sequence goes through transformers' own for each token."""
    mixture, enrollment, evidence = make_trial(length=12_345)
    [output] = generate(qwen, (mixture, enrollment, evidence, make_csg(strength, window)))

    evidence_tokens, expected = qwen.codec.tokenize(evidence), torch.zeros(1, 20, dtype=torch.long)
    prompt = qwen.model.build_prompt(mixture, enrollment, evidence_tokens)
    qwen.model.network.llm.config._attn_implementation = "sdpa"
    for step in range(20):
        logits = qwen.model.network(qwen.model.table, prompt, expected)[0, step].numpy()
        window_tokens = [
            evidence_tokens[step + shift] for shift in range(-window, window + 1) if 0 <= step + shift < 20
        ]
        penalty = np.min([hamming_distance(np.arange(6561), token) for token in window_tokens], axis=0)
        expected[0, step] = int(np.argmax(logits - strength * penalty))
    assert output.tokens == expected[0].tolist()


@pytest.mark.slow
def test_zero_strength_is_ungrounded_and_high_strength_reproduces_evidence(qwen):
    free, zero, fixed, forced = generate(
        qwen, *((*make_trial(), grounding) for grounding in (None, make_csg(0, 1), make_csg(1), make_csg(1e4)))
    )
    assert zero.tokens == free.tokens != fixed.tokens
    assert np.array_equal(zero.audio, free.audio)
    assert forced.tokens == qwen.codec.tokenize(make_trial()[2]).tolist()


@torch.inference_mode()
@pytest.mark.slow
def test_gnr_takes_the_likeliest_near_token_in_one_pass(qwen):
    gnr = FixedGnr(FixedGnrOptions(strength=2, best=20, radius=2))
    before, after = generate(qwen, (*make_trial(), make_csg(2)), (*make_trial(), gnr))
    mixture, enrollment, evidence = make_trial()
    prompt = qwen.model.build_prompt(mixture, enrollment, qwen.codec.tokenize(evidence))
    logits = qwen.model.network(qwen.model.table, prompt, torch.tensor([before.tokens]))[0]
    expected = [
        max(
            [
                token,
                *(candidate for candidate in row.topk(20).indices.tolist() if hamming_distance(candidate, token) <= 2),
            ],
            key=row.__getitem__,
        )
        for token, row in zip(before.tokens, logits, strict=True)
    ]
    assert after.tokens == expected != before.tokens


@pytest.mark.slow
def test_variable_length_batch_matches_single_trials(qwen):
    shapes = [
        (0, 20_001, make_csg(1)),
        (2, 1601, None),
        (4, 33_333, make_csg(0.5, 1)),
        (0, 20_001, None),
        (6, 6400, make_csg(2)),
    ]
    calls = [(*make_trial(index, length), grounding) for index, length, grounding in shapes]
    for call, batched in zip(calls, generate(qwen, *calls), strict=True):
        torch.manual_seed(len(call[0]))  # the synthesiser's noise is its own
        [single] = generate(qwen, call)
        assert single.tokens == batched.tokens
        assert np.abs(single.audio - batched.audio).max() < 1e-6
        assert (len(single.audio), len(single.tokens)) == (len(call[0]), -(-len(call[0]) // 640))


@pytest.mark.slow
@pytest.mark.parametrize("length", [1601, 20_001])
def test_synthesis_does_not_depend_on_the_thread_count(qwen, request, length):
    original_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(original_count))
    tokens, waveforms = qwen.codec.tokenize(load_speech()[:length]), []
    for thread_count in 1, 2:
        torch.set_num_threads(thread_count)
        waveforms.append(qwen.codec.synthesise(tokens, load_speech(0, "enrollment"), length))
        assert torch.get_num_threads() == thread_count
    np.testing.assert_array_equal(*waveforms)


@pytest.mark.slow
def test_the_fixed_shape_step_of_a_cuda_graph_gives_the_same_tokens(qwen, monkeypatch):
    calls = [(*make_trial(0, 9001), make_csg(1)), (*make_trial(2, 4000), None)]
    expected = [output.tokens for output in generate(qwen, *calls)]
    monkeypatch.setattr(decoding, "is_graph_supported", lambda device: True)
    monkeypatch.setattr(
        decoding, "capture_graph", lambda step, _: (step(), step(), step)[-1]
    )  # warming up must do no harm
    assert [output.tokens for output in generate(qwen, *calls)] == expected


@pytest.mark.slow
def test_long_audio_has_one_guide_across_its_windows(qwen, monkeypatch):
    monkeypatch.setattr(qwen.model, "window", 60)
    monkeypatch.setattr(qwen.codec, "window", 66)
    mixture, enrollment, evidence = make_trial(2, 3 * RATE)
    [output] = generate(qwen, (mixture, enrollment, evidence, make_csg(1e4)))
    assert output.tokens == qwen.codec.tokenize(evidence).tolist()
    assert len(output.audio) == len(mixture)


@pytest.mark.slow
def test_silent_evidence_gives_silence(qwen):
    mixture, enrollment, evidence = make_trial()
    [output] = generate(qwen, (mixture, enrollment, 0 * evidence, make_csg(1)))
    assert np.array_equal(output.audio, 0 * mixture)


@torch.inference_mode()
@pytest.mark.slow
def test_nan_bias_is_rejected(qwen):
    mixture, enrollment, evidence = make_trial(length=3200)
    prompt = qwen.model.build_prompt(mixture, enrollment, qwen.codec.tokenize(evidence))
    with pytest.raises(InputError, match="NaN"):
        decode(qwen.model.network.llm, qwen.model.table, [Request(prompt, lambda step: np.full(6561, np.nan))])


def test_generator_rejects_mismatched_codec():
    shutil.copytree(COMPACT, "set")
    tensors = load_file("set/codec/model.safetensors")
    save_file(tensors | {"recall.bias": tensors["recall.bias"] + 1}, "set/codec/model.safetensors")
    config = json.loads(Path("set/codec/config.json").read_bytes())
    del config["links"]["tokenizer"]  # the `codec` stage writes none, since it trains a new tokenizer
    Path("set/codec/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="trained with another codec"):
        load_generator("set")


@given(st.lists(st.integers(0, 6560), min_size=1, max_size=6), st.integers(0, 7), st.data())
def test_penalty_is_minimum_distance_in_window(tokens, window, data):
    step, token = data.draw(st.integers(0, len(tokens) - 1)), data.draw(st.integers(0, 6560))
    window_tokens = [evidence_token for index, evidence_token in enumerate(tokens) if abs(index - step) <= window]
    bias = HammingGuide(np.array(tokens), DIGITS.numpy(), 0.75, window).bias(step)
    assert bias[token] == -0.75 * min(hamming_distance(token, evidence_token) for evidence_token in window_tokens)


def test_xi_and_calibration_lookup():
    voice, rest = make_noise(4, 1), make_noise(4, 2)
    assert compute_xi(2 * voice + rest, 0.3 * voice) == pytest.approx(6.02, abs=0.1)
    assert compute_xi(voice, -voice) == compute_xi(voice, 0 * voice) < -100
    assert [PAPER_MAP.get_strength(xi) for xi in (-99, -3.014, -3.013, 2, 13.158)] == [2, 2, 1.75, 1, 0]
