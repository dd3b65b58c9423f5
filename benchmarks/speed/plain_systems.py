"""The baseline of `ratios.py`: the five systems and resynthesis as a researcher's script would run them.

    python plain_systems.py DATA SPLIT TRIALS OUT

It takes one trial at a time through the compact networks, on torch's usual operators and transformers' usual cache.
Like tse-bench, it computes only once what a trial's systems share. It writes OUT/SYSTEM/POSITION.wav.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import soundfile
import torch
import torch.nn.functional as F
from torch import Tensor

from tse_bench import RATE, Bench, Weights, load_audio
from tse_bench_plugins.dsp.peak import PEAK
from tse_bench_plugins.extractors.bsrnn import load_bsrnn
from tse_bench_plugins.groundings.csg import Calibration, compute_xi
from tse_bench_plugins.models.checkpoints import Checkpoint, load_weights
from tse_bench_plugins.models.codec import NOISE_SEED
from tse_bench_plugins.models.compact_codec import CodecConfig, load_whisper_layers, normalise_rms
from tse_bench_plugins.models.networks.ecapa import Conv
from tse_bench_plugins.models.networks.fsq import DIGITS, SAMPLES_PER_TOKEN, to_levels, to_tokens
from tse_bench_plugins.models.networks.qwen import CompactQwen, CompactQwenConfig, Prompt
from tse_bench_plugins.models.networks.synthesiser import Synthesiser
from tse_bench_plugins.models.networks.tokenizer import Tokenizer
from tse_bench_plugins.runtime import cpu
from tse_bench_plugins.views.loudest_window import LoudestInThird


class Systems:
    def __init__(self, bench: Bench) -> None:
        self.extractor, encoder = load_bsrnn(bench.weights("extractor").path, "cpu")
        self.context_extractor, _ = load_bsrnn(bench.weights("context_extractor").path, "cpu")
        self.speaker, embedding = encoder.network, encoder.network.config.embedding
        codec = Checkpoint(bench.weights("codec").path, "codec")
        codec_config = CodecConfig(**codec.config.network)
        self.whisper = load_whisper_layers(Weights.locate(codec_config.whisper), codec_config.layers, "cpu")
        self.tokenizer = load_weights(
            Tokenizer(codec_config.features, codec_config.width), codec.read_state("tokenizer."), "cpu"
        )
        self.synthesiser = load_weights(
            Synthesiser(codec_config.width, codec_config.voice, embedding), codec.read_state("synthesiser."), "cpu"
        )
        generator = Checkpoint(bench.weights("generator").path, "qwen-tse")
        qwen = CompactQwen(CompactQwenConfig(**generator.config.network), embedding)
        self.qwen = load_weights(qwen, generator.read_state(), "cpu")
        self.table = self.qwen.get_token_table()
        self.calibration = Calibration.model_validate_json(bench.weights("calibration").path.read_bytes())

    def run(self, mixture: Tensor, enrollment: Tensor) -> dict[str, Tensor]:
        voice = self.speaker(enrollment)
        views = [torch.from_numpy(LoudestInThird(third).cut(enrollment[0].numpy()))[None] for third in range(3)]
        candidates = [self.extractor(mixture, enrollment, cue) for cue in (voice, *map(self.speaker, views))]
        candidates.append(self.context_extractor(mixture, enrollment, voice))
        candidates = [quantise_to_16_bits(PEAK * candidate / candidate.abs().max()) for candidate in candidates]
        evidence = candidates[
            F.cosine_similarity(self.speaker(torch.cat(candidates)).embedding, voice.embedding).argmax()
        ]

        tokens = {"resynthesis": (evidence_tokens := to_tokens(self.tokenizer(self.encode_layers(evidence)))[0])}
        features = self.tokenizer.standardise(self.encode_layers(mixture))
        prompt = self.qwen.build_prompt(self.table, voice.embedding, features, evidence_tokens[None])
        adaptive = self.calibration.get_strength(compute_xi(mixture[0].numpy(), evidence[0].numpy()))
        for name, rule in {"qwen-ud": (0, 0), "qwen-fixed-csg": (1, 0), "qwen-adaptive-csg": (adaptive, 1)}.items():
            tokens[name] = self.decode(prompt, evidence_tokens, *rule)

        outputs = {"bsrnn-tse": candidates[0], "cdcs-5": evidence}
        timbre = self.synthesiser.encode_voice(normalise_rms(enrollment), voice.embedding)
        for name, system_tokens in tokens.items():
            noise = torch.randn(
                1, len(system_tokens) * SAMPLES_PER_TOKEN, generator=torch.Generator().manual_seed(NOISE_SEED)
            )
            outputs[name] = self.synthesiser(to_levels(system_tokens[None]), timbre, noise).wave[:, : mixture.shape[1]]
        return outputs

    def encode_layers(self, wave: Tensor) -> Tensor:
        return self.whisper(normalise_rms(F.pad(wave, (0, -wave.shape[1] % SAMPLES_PER_TOKEN))))

    def decode(self, prompt: Prompt, evidence_tokens: Tensor, strength: float, window: int) -> Tensor:
        distances = DIGITS.shape[1] - self.qwen.one_hot[evidence_tokens] @ self.qwen.one_hot.T
        inputs, start, cache, tokens = prompt.embeddings, 0, None, []
        for step in range(prompt.steps):
            output = self.qwen.llm(
                inputs_embeds=inputs,
                position_ids=prompt.positions[None, start : prompt.length + step],
                attention_mask={"full_attention": None},
                cache=cache,
                use_cache=True,
            )
            penalty = distances[max(step - window, 0) : step + window + 1].amin(0)
            tokens.append((output.last_hidden_state[0, -1] @ self.table.T - strength * penalty).argmax())
            inputs, start, cache = self.table[tokens[-1]][None, None], prompt.length + step, output.cache
        return torch.stack(tokens)


def quantise_to_16_bits(wave: Tensor) -> Tensor:
    """Round as tse-bench does between stages. Even so small a difference would change some tokens."""
    step = 2 ** torch.maximum(wave.max() / 32767, wave.min() / -32768).log2().ceil()
    return (wave / step).round() * step


def convolve(layer: Conv, x: Tensor) -> Tensor:
    """ECAPA's convolution in the usual way. Ours is a matrix product, which is quick only on oneDNN."""
    return F.conv1d(x.mT, layer.weight, layer.bias, padding="same", dilation=layer.dilation).mT


@torch.no_grad()
@patch.object(Conv, "forward", convolve)
@patch.object(cpu, "_is_onednn_available", lambda: False)
def main(data: str, split: str, count: str, output_directory: str) -> None:
    bench = Bench()
    systems = Systems(bench)
    for position, trial in enumerate(bench.suite("libri2mix-clean", split=split, data=data, limit=int(count)).trials):
        clips = (
            quantise_to_16_bits(torch.from_numpy(load_audio(clip))[None])
            for clip in (trial.mixture, trial.sources["enrollment"])
        )
        for name, wave in systems.run(*clips).items():
            Path(output_directory, name).mkdir(parents=True, exist_ok=True)
            soundfile.write(Path(output_directory, name, f"{position}.wav"), wave[0], RATE, "FLOAT")


if __name__ == "__main__":
    main(*sys.argv[1:])
