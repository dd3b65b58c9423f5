"""Training. Most tests use small networks; `test_gpu_paths.py` steps every stage at its shipped size."""

import gc
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file, save_file
from transformers import WhisperConfig

from helpers import load_speech, make_noise, save_audio, write_manifest, write_text
from tse_bench import RATE, InputError
from tse_bench.cli import main
from tse_bench.utils.progress import Progress
from tse_bench_plugins.generators.qwen_tse import QwenTse
from tse_bench_plugins.models.checkpoints import Checkpoint, Config, Link, write_checkpoint
from tse_bench_plugins.models.networks.tokenizer import WhisperLayers
from tse_bench_plugins.models.speaker_encoders import load_ecapa, load_encoder
from tse_bench_plugins.training import compact_set, loop, pitch
from tse_bench_plugins.training.corpus import Corpus, LoopedWaveforms
from tse_bench_plugins.training.muon import Optimiser
from tse_bench_plugins.training.replay_buffer import ReplayBuffer
from tse_bench_plugins.training.stages import synthesiser
from tse_bench_plugins.training.stages.base import ARCHITECTURES, TrainingContext

SILENT_PROGRESS = Progress(is_enabled=False)
SHIPPED = Path(compact_set.__file__).parents[1] / "model_sets" / "compact"
SHIPPED_CHECKPOINTS = {name: SHIPPED / name for name in compact_set.STAGES}
# The hashes of the codec that versions up to 0.3.0 shipped, and of its tokenizer's tensors.
RELEASED_CODEC_HASH = "55831fd2e9bed0bc48e81b376062ce0f2650337a6ce291b517d57d4b187f6aa8"
RELEASED_TOKENIZER_HASH = "db87fb70ad64c45fd1f6341ccc3043f7d3697c48dc42284639a71fdf71ac0c64"
SMALL_NETWORKS = {
    "speaker": {"channels": 32, "embedding": 16},
    "judge": {"channels": [8, 16], "embedding": 16},
    "embedding": {"cue": "embedding", "tf_map": False, "width": 16, "blocks": 1, "hop": 256},
    "context": {"cue": "context", "tf_map": True, "width": 16, "blocks": 1, "hop": 256},
    "codec": {"layers": [1, 2], "features": 64, "width": 32, "voice": 16},
    "generator": {"features": 64, "width": 32, "feed_forward": 32, "layers": 1, "heads": 2, "key_heads": 1},
}


def synthesise_voice(hertz, seconds=11):
    """A distinct synthetic voice for each pitch. The demo's voices are never trained on."""
    time = np.arange(seconds * RATE) / RATE
    phase = 2 * np.pi * hertz * (time + 0.004 * np.sin(5 * time))
    voice = sum(np.sin(k * phase) * np.cos(k * hertz / 90) ** 2 / k for k in range(1, 20))
    return (0.1 * voice * np.sin(hertz / 17 * time) ** 2).astype(np.float32)


def write_training_audio(directory):
    """Return the options of `train` that name the audio, and that limit each stage to one step on two clips."""
    for hertz in 90, 120, 160, 210:
        save_audio(directory / f"speech/{hertz}/take/0.flac", synthesise_voice(hertz), subtype="PCM_16")
    save_audio(directory / "noise/hiss.wav", make_noise(2), rate=44_100)
    return [f"--speech={directory}/speech", f"--noise={directory}/noise", "--steps=1", "--batch-scale=0.001"]


def write_small_configs(directory):
    """Write a small random Whisper, and checkpoints without tensors that size every stage's network."""
    torch.manual_seed(0)
    config = WhisperConfig(d_model=32, encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=32)
    config.save_pretrained(directory / "whisper")
    state = WhisperLayers(config, [1, 2]).state_dict(prefix="model.encoder.")
    save_file(state, directory / "whisper/model.safetensors")
    networks = SMALL_NETWORKS | {"codec": SMALL_NETWORKS["codec"] | {"whisper": str(directory / "whisper")}}
    for name, network in networks.items():
        write_checkpoint(directory / name, Config(architecture=ARCHITECTURES[name], network=network), {})
    return {name: directory / name for name in networks}


@pytest.fixture(scope="module", autouse=True)
def short_batches():
    """Every stage trains on clips of one second, and the replay buffer starts with two refills."""
    with pytest.MonkeyPatch.context() as patch:
        for stage_class, _ in compact_set.STAGES.values():
            size, *seconds = stage_class.shapes[0]
            patch.setattr(stage_class, "shapes", [(size, *(1 for _ in seconds))])
        patch.setattr(synthesiser, "INITIAL_REFILL_COUNT", 2)
        yield


@pytest.fixture(scope="module")
def small_set(tmp_path_factory):
    """The directory in which `train` has built small networks from random weights, moved afterwards."""
    directory = tmp_path_factory.mktemp("small")
    checkpoints = write_small_configs(directory / "configs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.delenv("TSE_BENCH_WORKSPACE", raising=False)
        patch.setattr(compact_set, "find_checkpoints", lambda *_: checkpoints)
        arguments = ["train", "built", "--format=json", *write_training_audio(directory)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    write_text(directory / "report.json", result.stdout)
    return (directory / "built").rename(directory / "moved")


@pytest.fixture(scope="module")
def corpus():
    voices = [torch.from_numpy(synthesise_voice(hertz)) for hertz in (100, 150, 220)]
    return Corpus(voices, [torch.from_numpy(make_noise(2))], "cpu", augment=False)


@pytest.fixture
def build_stage(corpus, small_set):
    """A function that seeds torch and builds a stage on `small_set`, with the output directory `set`."""

    def build(name):
        torch.manual_seed(0)
        context = TrainingContext(Path("set"), corpus, corpus, 0.03, {name: small_set / name for name in ARCHITECTURES})
        return compact_set.STAGES[name][0](name, context)

    return build


def generate_output(bench, models):
    clip = load_speech()[: RATE // 2]
    generator = QwenTse(bench.options("generator", "qwen-tse", models=models), "cpu")
    return generator.generate_batch([clip], [clip], [clip], [None])[0]


def compute_loss(trainer):
    torch.manual_seed(1)
    with torch.no_grad():
        return float(trainer.compute_losses(trainer.context.train, 8, *trainer.shapes[0][1:])["loss"])


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in compact_set.STAGES if name != "synthesiser"])
def test_each_stage_learns(build_stage, name):
    trainer = build_stage(name)
    trainer.learning_rate *= 4  # narrow networks need larger steps
    before = compute_loss(trainer)
    for count in range(14):
        trainer.step(count, (count + 1) / 20)
    after = compute_loss(trainer)
    assert after < before - 0.05 * abs(before)


@pytest.mark.slow
def test_synthesiser_and_discriminators_each_learn_from_their_own_loss(build_stage, corpus):
    trainer = build_stage("synthesiser")
    trainer.learning_rate *= 8
    example = trainer.sample_example(corpus, 4, RATE)

    def compute_losses():
        torch.manual_seed(1)
        return trainer.compute_adversarial_losses(example)

    before = compute_losses()
    for label in synthesiser.LOSS_WEIGHTS:
        assert torch.autograd.grad(before[label], trainer.synthesiser.head.weight, retain_graph=True)[0].any(), label
    for count in range(30, 42):  # after the warm-up
        trainer.step(count, 0.3)
    after = compute_losses()
    assert after["discriminator"] < 0.6 * before["discriminator"]
    assert after["spectral"] < 0.95 * before["spectral"]
    recorded_outputs = trainer.discriminators(example.target)
    synthesised = trainer.synthesiser(example.levels, example.voice, torch.randn_like(example.target)).wave
    for recorded_layers, synthesised_layers in zip(recorded_outputs, trainer.discriminators(synthesised), strict=True):
        assert recorded_layers[-1].mean() > synthesised_layers[-1].mean()


@pytest.mark.slow
def test_synthesiser_saves_moving_average_of_voice_conditioned_layers(build_stage, small_set):
    shutil.copytree(SHIPPED / "speaker", "set/speaker")  # not the encoder that the codec was trained with
    trainer = build_stage("synthesiser")
    trainer.learning_rate = 1
    trainer.step(30, 0.3)
    trained_bias = trainer.synthesiser.head.bias.detach().clone()
    trainer.finish()
    old, new = (Checkpoint(directory, "codec") for directory in (small_set / "codec", Path("set/synthesiser")))
    old_state, new_state = old.read_state(), new.read_state()
    changed_layers = {tuple(name.split(".")[:2]) for name in old_state if not old_state[name].equal(new_state[name])}
    assert changed_layers == {("synthesiser", name) for name in ("slow", "upsample", "fast", "head")}
    old_bias, new_bias = (state["synthesiser.head.bias"].float() for state in (old_state, new_state))
    torch.testing.assert_close(new_bias, old_bias.lerp(trained_bias, 0.01), atol=1e-3, rtol=0)
    assert new.open_link("speaker_encoder", "ecapa").sha256 == old.config.links["speaker_encoder"].sha256


@pytest.mark.slow
def test_seeded_training_is_independent_of_garbage_collection(build_stage, small_set):
    gc.collect()
    uncached_loss = build_stage("synthesiser").step(0, 0.3)["loss"]
    uncollected_encoder = load_ecapa(small_set / "speaker", "cpu")
    trainer = build_stage("synthesiser")
    assert trainer.speaker is uncollected_encoder.network
    assert trainer.step(0, 0.3)["loss"] == uncached_loss


def test_replay_buffer_samples_latest_examples_without_replacement():
    values = torch.arange(1, 7)
    buffer = ReplayBuffer([values[:4], -values[:4]], capacity=5, batch_size=4)
    sampled_values = []
    for refill in values[:0], values[4:]:
        buffer.add_batch([refill, -refill])
        sampled_values.append(set())
        for _ in range(30):
            buffer.select_batch()
            first_field, second_field = buffer.get_batch()
            assert first_field.equal(-second_field) and len(first_field.unique()) == 4
            sampled_values[-1].update(first_field.tolist())
    assert sampled_values == [{1, 2, 3, 4}, {2, 3, 4, 5, 6}]


def test_original_speed_samples_like_unaugmented_corpus():
    waves = [torch.from_numpy(make_noise(seconds, seed)) for seed, seconds in enumerate([1, 2])]
    augmented, unaugmented = (Corpus(waves, waves, "cpu", augment=augment) for augment in (True, False))

    def sample_trials(corpus):
        torch.manual_seed(0)
        return corpus.sample_trials(8, 1600, 1600)[0]

    torch.testing.assert_close(sample_trials(augmented.select_original_speed()), sample_trials(unaugmented))
    assert not torch.allclose(sample_trials(augmented), sample_trials(unaugmented))


@pytest.mark.slow
def test_a_finished_judge_is_centred_and_read_back_as_it_was_trained(build_stage):
    trainer = build_stage("judge")
    trainer.step(0, 0.5)
    trainer.finish()
    waves = trainer.context.train.speech.sample_crops(60, 3 * RATE)
    with torch.no_grad():
        voices = trainer.encoder(waves).embedding
    assert voices.mean(0).norm() < 0.4 * voices.norm(dim=1).mean()
    stored = load_encoder(Path("set/judge"), "cpu").embed(waves[0].numpy())
    assert torch.cosine_similarity(stored, voices[:1]) > 0.9


def test_crops_are_contiguous_and_wrap_around():
    ramps = [sign * torch.arange(1.0, 65) for sign in (1, -1)]
    crops = LoopedWaveforms(ramps, [1], "cpu").crop(torch.tensor([0, 1]), 160, start_blocks=torch.tensor([[3], [3]]))
    expected = torch.stack(ramps).repeat(1, 4)[:, 48:208]
    torch.testing.assert_close(crops / crops.max(), expected / 64, atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["embedding", "synthesiser"])
def test_training_resumes_where_it_was_stopped(build_stage, monkeypatch, name):
    first, second = build_stage(name), build_stage(name)
    step, counts = first.step, []
    for trainer in first, second:
        monkeypatch.setattr(trainer, "evaluate", lambda: {"figure": 1.0})

    def interrupted(count, spent_fraction):
        if count == 3:
            raise KeyboardInterrupt
        return step(count, spent_fraction)

    def resumed(count, spent_fraction, step=second.step):
        if count == 3:
            torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())
            for attribute, optimiser in vars(first).items():
                if isinstance(optimiser, Optimiser):
                    torch.testing.assert_close(getattr(second, attribute)._momenta, optimiser._momenta, atol=0, rtol=0)
        counts.append(count)
        return step(count, spent_fraction)

    first.step, second.step = interrupted, resumed
    with pytest.raises(KeyboardInterrupt):
        loop.run_training("it", first, loop.Budget(steps=5), Path("resume.pt"), SILENT_PROGRESS)
    with pytest.raises(InputError, match=r"resume\.pt was saved with other networks"):
        loop.run_training("it", build_stage("judge"), loop.Budget(steps=5), Path("resume.pt"), SILENT_PROGRESS)
    assert len(loop.run_training("it", second, loop.Budget(steps=5), Path("resume.pt"), SILENT_PROGRESS)) == 6
    assert counts == [3, 4]
    assert second.optimiser._adam.param_groups[0]["lr"] is second.optimiser.learning_rate
    assert Path(f"set/{name}/speaker_encoder").is_dir() and not Path("resume.pt").exists()


@pytest.mark.slow
def test_one_command_builds_a_set_that_runs(cli, bench, small_set):
    stages = json.loads(small_set.with_name("report.json").read_bytes())["stages"]
    assert list(stages) == list(compact_set.STAGES)
    assert set(stages["generator"][-1]) == {"loss", "evidence", "free", "grounded"}
    assert not list(small_set.glob("*/speaker_encoder"))  # each links to the set's own
    shutil.copytree(small_set, "copy")
    assert "already trained" in cli("train copy --stage codec", *write_training_audio(Path.cwd())).stderr
    assert bench.weights("codec", "copy").path.name == "synthesiser"

    trials = write_manifest(
        "a.csv", {name: load_speech(0, name)[:RATE] for name in ("mixture", "enrollment", "target", "interferer")}
    )
    board = bench.run(
        "qwen-adaptive-csg", suite=trials, models="copy", judges="copy/panel.toml", metrics=["speaker-margin"]
    )
    assert (board.complete, board.rows[0].models) == (True, "copy")
    assert Checkpoint(Path("copy/judge"), "ecapa", "resnet").config.architecture == "resnet"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["context", "codec", "generator"])
def test_fine_tuning_starts_from_shipped_weights(corpus, name):
    context = TrainingContext(Path("set"), corpus, corpus, 0.03, SHIPPED_CHECKPOINTS, is_fine_tuning=True)
    trainer = compact_set.STAGES[name][0](name, context)
    expected = Checkpoint(SHIPPED / name, ARCHITECTURES[name]).read_state()
    torch.testing.assert_close(trainer.model.state_dict(), expected, check_dtype=False)


@pytest.mark.slow
def test_generator_of_released_codec_accepts_shipped_and_fine_tuned_synthesisers(cli, bench, monkeypatch):
    tensors = load_file(SHIPPED / "codec/model.safetensors")
    tokenizer = b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors) if name.startswith("tokenizer."))
    assert hashlib.sha256(tokenizer).hexdigest() == RELEASED_TOKENIZER_HASH

    # The directory that `train old --stage generator` wrote in 0.3.0, which takes its codec from the shipped set.
    write_text("old/models.toml", 'base = "compact"\ngenerator = "generator"')
    shutil.copytree(SHIPPED / "generator", "old/generator")
    shutil.copytree(SHIPPED / "speaker", "old/generator/speaker_encoder")
    config = Checkpoint(SHIPPED / "generator", "qwen-tse").config
    speaker_link = Link(path="speaker_encoder", sha256=config.links["speaker_encoder"].sha256)

    def link_codec(sha256):
        links = {"speaker_encoder": speaker_link, "codec": Link(path="../codec", sha256=sha256)}
        write_text("old/generator/config.json", config.model_copy(update={"links": links}).model_dump_json())

    link_codec("0" * 64)
    with pytest.raises(InputError, match="another codec"):
        generate_output(bench, "old")
    link_codec(RELEASED_CODEC_HASH)
    before = generate_output(bench, "old")

    monkeypatch.setattr(synthesiser, "AVERAGING_RATE", 1)  # so that one step survives the 16-bit storage
    monkeypatch.setattr(synthesiser.SynthesiserStage, "learning_rate", 0.01)
    monkeypatch.setattr(synthesiser.SynthesiserStage, "evaluate", lambda _: {"figure": 1.0})
    cli("train old --start-from compact --stage synthesiser", *write_training_audio(Path.cwd()))
    after = generate_output(bench, "old")
    assert after.tokens == before.tokens
    assert not np.allclose(after.audio, before.audio, atol=1e-4)


def test_user_files_are_not_overwritten(cli):
    for hertz in 90, 120, 160, 210:
        save_audio(f"speech/{hertz}/0.flac", synthesise_voice(hertz), subtype="PCM_16")
    for name in "judge", "embedding":  # as if they had been trained already
        shutil.copytree(SHIPPED / name, f"mine/{name}")
    user_files = {
        "mine/panel.toml": 'base = "paper"  # mine\n',
        "mine/models.toml": 'base = "compact"\nextractor = "elsewhere"  # mine\n',
        "mine/context/notes.txt": "mine",
        "mine/generator.pt": "mine",
        "mine/calibration.json": "{}",
    }
    for name, text in user_files.items():
        write_text(name, text)
    train, trials = "train mine --speech speech --noise speech --stage", write_manifest("a.csv", {})
    assert 'speaker = "judge"' in cli(f"{train} judge --stage embedding").stderr
    assert "not replaced" in cli(f"{train} context", status=2).stderr
    assert "generator.pt" in cli(f"train-paper-generator mine --manifests {trials} {trials}", status=2).stderr
    assert "would be overwritten" in cli(f"calibrate mine --split dev --suite {trials}", status=2).stderr
    assert {name: Path(name).read_text() for name in user_files} == user_files


def test_test_speech_is_refused(cli):
    save_audio("LibriSpeech/test-clean/61/0.flac", synthesise_voice(100), subtype="PCM_16")
    assert "never trained on" in cli("train set --speech LibriSpeech --noise LibriSpeech", status=2).stderr


@pytest.mark.parametrize(("name", "architecture"), [("context", "bsrnn"), ("codec", "codec")])
def test_saving_reproduces_the_shipped_storage(name, architecture):
    shipped = Checkpoint(SHIPPED / name, architecture)
    write_checkpoint(Path("again"), shipped.config, shipped.read_state())
    torch.testing.assert_close(load_file("again/model.safetensors"), load_file(shipped.directory / "model.safetensors"))


def test_pitch_labels():
    log_pitch, voiced = pitch.track_pitch(
        torch.from_numpy(np.stack([synthesise_voice(100, 2), synthesise_voice(220, 2)]))
    )
    assert log_pitch.shape == (2, 200) and voiced.mean() > 0.6
    assert (150 * log_pitch.median(1).values.exp()).tolist() == pytest.approx([100, 220], rel=0.03)
