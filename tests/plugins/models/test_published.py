"""Each full-size network against the upstream code's output on the same weights."""

import copy
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import published
from helpers import load_speech
from tse_bench import RATE, InputError, Weights
from tse_bench.audio.samples import resample
from tse_bench_plugins.extractors import BsrnnOptions
from tse_bench_plugins.extractors.bsrnn import BsrnnExtractor
from tse_bench_plugins.judges import JudgeOptions, RecogniserOptions, WhisperOptions
from tse_bench_plugins.judges.utmos import Utmos
from tse_bench_plugins.models import cosyvoice
from tse_bench_plugins.models.speaker_encoders import load_encoder

MIXTURE, ENROLLMENT = load_speech(10, "mixture")[8192:12_288], load_speech(10, "enrollment")[:24_000]


@pytest.fixture(autouse=True)
def without_speechbrains_lazy_modules():
    """They raise when hypothesis, in a later test, looks through all imported modules."""
    yield
    for name, module in list(sys.modules.items()):
        if type(module).__module__ == "speechbrain.utils.importutils":
            del sys.modules[name]


def assert_close(actual, expected, tolerance=1e-4):
    assert np.linalg.norm(np.asarray(actual) - expected) <= tolerance * np.linalg.norm(expected)


def save_state(name, state):
    Path(name).parent.mkdir(exist_ok=True)
    torch.save(state, name)
    return Path(name)


def load_extractor(directory):
    return BsrnnExtractor(BsrnnOptions(weights=directory), "cpu")


@pytest.mark.slow
@pytest.mark.parametrize("name", published.WESEP_CONFIGS)
def test_wesep(name):
    directory, expected = published.write_wesep("w", name), published.load_recording(name)
    [actual] = load_extractor(directory).extract_batch([MIXTURE], [ENROLLMENT])
    assert_close(actual, 0.9 * expected["output"] / np.abs(expected["output"]).max())
    assert_close(load_encoder(directory, "cpu").embed(ENROLLMENT)[0], expected["embedding"])


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("separator.causal", True, "separator.causal = True"),
        ("speaker.features.usef", {"enabled": True}, "usef"),
        ("speaker.features.spkemb.fusion", "concat", "fusion = concat"),
        ("speaker.features.context", {"enabled": True}, "one of the features"),
        ("speaker.speaker_model.speaker_encoder.model", "ResNet34", "ResNet34"),
        ("separator.num_repeat", 2, "do not fit"),
    ],
)
def test_unsupported_setting_error_names_the_setting(key_path, value, message):
    config = copy.deepcopy(published.WESEP_CONFIGS["wesep-small"])
    *parents, key = key_path.split(".")
    branch = config["model_args"]["tse_model"]
    for parent in parents:
        branch = branch[parent]
    branch[key] = value
    with pytest.raises(InputError, match=message):
        load_extractor(published.write_wesep("w", "wesep-small", config))


def test_unexpected_tensors_and_pickled_code_are_rejected():
    tensors = published.load_state("wesep-small") | {"sep_model.extra": torch.ones(1)}
    with pytest.raises(InputError, match=r"Unexpected.*sep_model\.extra"):
        load_extractor(published.write_wesep("w", "wesep-small", tensors=tensors))
    executable_pickle = type("Trap", (), {"__reduce__": lambda self: (os.mkdir, ("ran",))})()
    with pytest.raises(InputError, match="other than tensors"):
        load_extractor(published.write_wesep("w", "wesep-small", tensors={"x": executable_pickle}))
    assert not Path("ran").exists()


@torch.inference_mode()
def test_cosyvoice():
    flow, tokens = published.load_recording("flow"), torch.arange(15)[None] * 433 % 6561
    assert_close(cosyvoice.compute_prompt_mel(resample(ENROLLMENT[8000:12_000], RATE, 24_000))[0], flow["prompt"])

    prompt = torch.from_numpy(flow["prompt"])[None]
    network = cosyvoice.load_flow(save_state("flow.pt", published.load_state("flow")), "cpu")
    assert_close(network(tokens[:, 6:], tokens[:, :6], prompt, torch.linspace(-1, 2, 192)[None])[0], flow["output"])

    noise = torch.from_numpy(np.random.RandomState(0).rand(1, 12 * 480, 9)).float()
    vocoder = cosyvoice.load_hift(save_state("hift.pt", published.load_state("hift")), "cpu")
    assert_close(vocoder(prompt.mT, noise)[0], published.load_recording("hift")["output"], 1e-3)
    with pytest.raises(InputError, match="not CosyVoice3's"):
        cosyvoice.load_flow(Path("hift.pt"), "cpu")


@pytest.mark.slow
def test_utmos():
    judge = Utmos(JudgeOptions(weights=save_state("utmos.pt", published.load_state("utmos"))), "cpu")
    actual, expected = (
        judge.judge([load_speech(0)[:16_000], load_speech(10, "mixture")[:16_321]]),
        published.load_recording("utmos")["output"],
    )
    assert actual == pytest.approx(expected, abs=1e-5)
    assert abs(expected[0] - expected[1]) > 1e-3


def fill_parameters(network):
    shapes = {name: list(value.shape) for name, value in network.named_parameters()}
    network.load_state_dict(published.generate_state(shapes), strict=False)
    return network.eval()


def test_speechbrains_ecapa():
    from speechbrain.inference.classifiers import EncoderClassifier
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
    from speechbrain.processing.features import InputNormalization

    network = fill_parameters(
        ECAPA_TDNN(80, channels=[64, 64, 64, 64, 192], kernel_sizes=[5, 3, 3, 3, 1], dilations=[1, 2, 3, 4, 1])
    )
    modules = {
        "compute_features": Fbank(n_mels=80),
        "mean_var_norm": InputNormalization(norm_type="sentence", std_norm=False),
    }
    expected = EncoderClassifier(
        modules | {"embedding_model": network, "classifier": torch.nn.Identity()}, {}, {"device": "cpu"}
    )
    actual = load_encoder(save_state("ecapa/embedding_model.ckpt", network.state_dict()).parent, "cpu")
    assert_close(actual.embed(ENROLLMENT), expected.encode_batch(torch.from_numpy(ENROLLMENT))[0].numpy())


def test_speechbrains_sepformer(bench, monkeypatch):
    from speechbrain.inference.separation import SepformerSeparation
    from speechbrain.lobes.models import dual_path

    from tse_bench_plugins.separators import SepformerOptions, sepformer

    block = dual_path.SBTransformerBlock(2, 16, 8, 24, dropout=0, use_positional_encoding=True, norm_before=True)
    layout = {
        "num_layers": 2,
        "K": 250,
        "norm": "ln",
        "linear_layer_after_inter_intra": False,
        "skip_around_intra": True,
    }
    modules = {
        "encoder": dual_path.Encoder(kernel_size=16, out_channels=16),
        "masknet": dual_path.Dual_Path_Model(16, 16, block, block, num_spks=2, **layout),
        "decoder": dual_path.Decoder(in_channels=16, out_channels=1, kernel_size=16, stride=8, bias=False),
    }
    for name, module in modules.items():
        save_state(f"sep/{name}.ckpt", fill_parameters(module).state_dict())
    mixture = load_speech(0, "mixture")[:20_001]
    expected = SepformerSeparation(modules, {"num_spks": 2}, {"device": "cpu"})(
        torch.from_numpy(resample(mixture, RATE, 8000))[None]
    )
    actual = sepformer.Sepformer(SepformerOptions(weights="sep"), "cpu").separate_unscaled(
        resample(mixture, RATE, 8000)
    )
    assert_close(actual, expected[0].T.numpy())

    Path("mine.toml").write_text('base = "sepformer-select"\nextractor = { weights = "sep" }')
    output = bench.extract(mixture, ENROLLMENT, "mine.toml")
    assert len(output.audio) == len(mixture)
    assert not np.array_equal(*(candidate.audio for candidate in output.candidates.values()))

    Path("oracle.toml").write_text('base = "sepformer-oracle"\nseparator = { weights = "sep" }')
    assert bench.run("oracle.toml", limit=1, metrics=["si-sdr"]).complete


def test_sepformer_keeps_talker_order_across_windows(monkeypatch):
    from tse_bench_plugins.separators import sepformer

    monkeypatch.setattr(sepformer, "WINDOW_SAMPLES", 9000), monkeypatch.setattr(sepformer, "OVERLAP_SAMPLES", 3000)
    orders = iter([1, -1, -1, 1, 1])
    permuting_separator = SimpleNamespace(
        _separate_window=lambda audio: np.stack([audio.clip(0), audio.clip(None, 0)])[:: next(orders)]
    )
    above, below = sepformer.Sepformer.separate_unscaled(permuting_separator, resample(load_speech(), RATE, 8000))
    assert above.min() == below.max() == 0


@pytest.mark.slow
def test_whisper_backends_return_same_transcript():
    from tse_bench_plugins.judges.openai_whisper import OpenAiWhisper, convert_to_openai_checkpoint
    from tse_bench_plugins.judges.whisper import Whisper

    weights = Weights.locate("openai/whisper-tiny")
    expected = Whisper(WhisperOptions(weights=weights, repetition_penalty=1), "cpu").judge([load_speech()])
    for source in weights, save_state("tiny.pt", convert_to_openai_checkpoint(weights.path)):
        assert OpenAiWhisper(RecogniserOptions(weights=source), "cpu").judge([load_speech()]) == expected
