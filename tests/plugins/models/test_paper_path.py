"""`--models paper` and `--judges paper` from end to end, on small files in the published formats."""

import argparse
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torchaudio
import whisper
from onnx import numpy_helper, parser, save
from transformers import Qwen2Config, Qwen2ForCausalLM, WavLMConfig, WavLMModel

import published
from helpers import load_speech, parse_rows, write_manifest, write_text
from tse_bench import Bench, InputError
from tse_bench_plugins.generators.qwen_tse import QwenTse
from tse_bench_plugins.models.cosyvoice import CosyVoice
from tse_bench_plugins.models.networks.fsq import to_tokens
from tse_bench_plugins.models.speaker_encoders import load_encoder

pytestmark = pytest.mark.slow

SYSTEMS = ["bsrnn-tse", "cdcs-5", "qwen-ud", "qwen-fixed-csg", "qwen-adaptive-csg"]
PROJECTIONS = published.generate_state({"tokens": [8, 128], "voice": [192, 80]})

# Graphs with the inputs and outputs of CosyVoice's two ONNX files.
HEADER = '<ir_version: 9, opset_import: ["" : 17]>'
TOKENIZER = """tokenizer (float[1, 128, F] feats, int32[1] feats_length) => (int64[1, T] indices)
<int64[1] zero = {0}, int64[1] axis = {2}, int64[1] four = {4},
 float one = {1}, float[1, 8] powers = {1, 3, 9, 27, 81, 243, 729, 2187}> {
    length = Cast<to = 7>(feats_length)
    kept = Slice(feats, zero, length, axis, four)
    mixed = MatMul(projection, kept)
    soft = Tanh(mixed)
    levels = Round(soft)
    digits = Add(levels, one)
    ids = MatMul(powers, digits)
    flat = Squeeze(ids, zero)
    indices = Cast<to = 7>(flat)
}"""
SPEAKER = """speaker (float[1, T, 80] input) => (float[1, 192] output) {
    size = Abs(input)
    mean = ReduceMean<axes = [1], keepdims = 0>(size)
    output = Gemm<transB = 1>(mean, projection)
}"""


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """A model set and a panel that start from `paper`, with every part replaced by a small one."""
    directory = tmp_path_factory.mktemp("paper")
    (
        published.write_wesep(directory / "spk_emb", "wesep-small"),
        published.write_wesep(directory / "context", "wesep-wide"),
    )
    (directory / "cosy").mkdir()
    for name, graph, projection in ("speech_tokenizer_v3", TOKENIZER, "tokens"), ("campplus", SPEAKER, "voice"):
        model = parser.parse_model(HEADER + graph)
        model.graph.initializer.append(numpy_helper.from_array(PROJECTIONS[projection].numpy(), "projection"))
        save(model, directory / f"cosy/{name}.onnx")
    for name in "cosy/flow", "cosy/hift", "utmos":
        torch.save(published.load_state(Path(name).name), directory / f"{name}.pt")

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    WavLMModel(WavLMConfig(**sizes, conv_dim=[16] * 7, num_conv_pos_embedding_groups=2)).save_pretrained(
        directory / "wavlm"
    )
    llm = Qwen2ForCausalLM(Qwen2Config(**sizes, num_key_value_heads=2, tie_word_embeddings=True, initializer_range=0.2))
    llm.save_pretrained(directory / "qwen")
    llm.resize_token_embeddings(158_625, mean_resizing=False)
    shapes = {"speaker": 192, "mixture": 32}
    projectors = published.generate_state(
        {
            f"{name}_projector.{part}": shape
            for name, size in shapes.items()
            for part, shape in {
                "norm.weight": [size],
                "norm.bias": [size],
                "linear.weight": [32, size],
                "linear.bias": [32],
            }.items()
        }
    )
    state = {f"llm.{name}": value for name, value in llm.state_dict().items()} | projectors
    state = {name: value.bfloat16() for name, value in state.items()}
    torch.save({"model": state, "epoch": 5, "args": argparse.Namespace(output=Path("exp"))}, directory / "best.pt")

    roles = {
        "extractor": "spk_emb",
        "context_extractor": "context",
        "selector": "spk_emb",
        "speaker_encoder": "spk_emb",
    }
    roles |= {"base": "paper", "codec": "cosy", "backbone": "qwen", "mixture_encoder": "wavlm"}
    write_text(directory / "untrained.toml", "".join(f'{role} = "{path}"\n' for role, path in roles.items()))
    write_text(directory / "small.toml", 'base = "untrained.toml"\ngenerator = "best.pt"')
    write_text(
        directory / "judges.toml",
        'base = "paper"\nrecogniser = "openai/whisper-tiny"\nspeaker = "cosy/campplus.onnx"\nutmos = "utmos.pt"',
    )
    return directory


def write_short_manifest(count, length=20_001):
    clips = ("mixture", "target", "interferer")
    return write_manifest(
        "short.csv", *({name: load_speech(index, name)[:length] for name in clips} for index in range(count))
    )


def test_five_systems_and_table_1(cli, bench, paper):
    systems = [word for system in SYSTEMS for word in ("--system", system)]
    cli(
        "run --suite",
        write_short_manifest(1),
        "--models",
        paper / "small.toml",
        "--judges",
        paper / "judges.toml",
        *systems,
    )
    table = parse_rows(cli("paper table1 --format json"))
    assert [row["system"] for row in table] == SYSTEMS
    for row in table:
        assert list(row["metrics"]) == ["wer", "c-sw", "a-sw", "speaker-margin", "dnsmos-p808", "utmos"]
        assert all(np.isfinite(estimate["mean"]) for estimate in row["metrics"].values())
    outputs = bench.results.query("SELECT DISTINCT rate, seconds, silent FROM outputs ORDER BY rate")
    assert outputs == [{"rate": rate, "seconds": 20_001 / 16_000, "silent": False} for rate in (16_000, 24_000)]


def test_missing_generator_suggests_training_and_other_systems_run(cli, paper, monkeypatch):
    arguments = ["--suite", write_short_manifest(1), "--models", paper / "untrained.toml", "--metric", "dnsmos-p808"]
    assert "tse-bench train my-qwen --models paper" in cli("run --system qwen-ud", *arguments, status=2).stderr
    cli("run --system cdcs-5 --system resynthesis", *arguments)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert "tse-bench prepare --models paper" in cli("run --system bsrnn-tse --models paper", status=2).stderr


@pytest.mark.parametrize("length", [6400, 6401, 6559, 6560])
def test_onnx_inputs_match_upstream_features(paper, length):
    audio = load_speech()[8000:][:length]
    mel = whisper.log_mel_spectrogram(audio, n_mels=128)
    expected = to_tokens((PROJECTIONS["tokens"] @ mel[:, ::4]).tanh().T).tolist()
    assert CosyVoice(paper / "cosy", "cpu").tokenize(audio).tolist() == [*expected, expected[-1]][: -(-length // 640)]

    fbank = torchaudio.compliance.kaldi.fbank(torch.from_numpy(audio)[None], num_mel_bins=80, dither=0)
    embedding = load_encoder(paper / "cosy/campplus.onnx", "cpu").embed(audio)[0]
    torch.testing.assert_close(
        embedding, PROJECTIONS["voice"] @ (fbank - fbank.mean(0)).abs().mean(0), atol=1e-3, rtol=0
    )


@torch.inference_mode()
def test_prompt_layout_matches_paper(paper):
    """Against transformers' Qwen2ForCausalLM, fed by hand as the paper lays the sequence out."""
    generator = QwenTse(Bench().options("generator", "qwen-tse", models=paper / "small.toml"), "cpu")
    mixture, enrollment = load_speech(0, "mixture")[:9000], load_speech(0, "enrollment")
    [output] = generator.generate_batch([mixture], [enrollment], [mixture], [None])

    state = torch.load(paper / "best.pt", weights_only=False)["model"]
    llm = Qwen2ForCausalLM.from_pretrained(paper / "qwen", dtype=torch.bfloat16)
    llm.resize_token_embeddings(158_625, mean_resizing=False)
    llm.load_state_dict({name[4:]: value for name, value in state.items() if name.startswith("llm.")})

    def project(name, values):
        norm, linear = (
            [state[f"{name}_projector.{part}.{kind}"] for kind in ("weight", "bias")] for part in ("norm", "linear")
        )
        return torch.nn.functional.linear(torch.layer_norm(values.bfloat16(), values.shape[-1:], *norm), *linear)

    table, evidence = llm.get_input_embeddings().weight, generator.codec.tokenize(mixture)
    frames = WavLMModel.from_pretrained(paper / "wavlm")(torch.from_numpy(mixture)[None]).last_hidden_state[0]
    speaker = project("speaker", load_encoder(paper / "spk_emb", "cpu").embed(enrollment))
    ending = [158_565, *(152_000 + evidence), 158_564, *(152_000 + token for token in output.tokens[:-1])]
    sequence = torch.cat([table[[158_563]], speaker, table[[158_565]], project("mixture", frames), table[ending]])
    logits = llm(inputs_embeds=sequence[None]).logits[0, -len(evidence) :, 152_000:158_561].float()
    shortfall = logits.amax(1) - logits[range(len(evidence)), output.tokens]
    assert shortfall.max() <= 0.07 < 0.1 * logits.std()  # two steps of bfloat16


def test_paper_recipe_reduces_loss_and_writes_model_set(cli, bench, paper, monkeypatch):
    from tse_bench_plugins.training import full_generator

    monkeypatch.setattr(full_generator, "LEARNING_RATES", dict.fromkeys(full_generator.LEARNING_RATES, 1e-2))
    trials = write_short_manifest(2, 8000)
    train = ["--models", paper / "untrained.toml", "--manifests", trials, trials]
    assert "quality control" in cli("train mine", *train, status=2).stderr
    history = json.loads(cli("train mine --keep-all --steps 10 --format json", *train).stdout)["stages"]["generator"]
    assert history[-1]["loss"] < history[0]["loss"] - 1
    assert torch.load("mine/generator.pt")["best_dev_loss"] == min(metrics["loss"] for metrics in history)
    assert bench.run("qwen-ud", suite=trials, models="mine", metrics=["dnsmos-p808"]).rows[0].models == "mine"

    swapped = write_text("swapped.toml", f'base = "mine/models.toml"\nspeaker_encoder = "{paper / "context"}"')
    with pytest.raises(InputError, match="trained with another speaker encoder"):
        bench.extract(load_speech(), load_speech(), "qwen-ud", models=swapped)
