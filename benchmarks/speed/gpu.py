"""The paper's network sizes with random weights: our batches against one trial at a time, on one device."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Qwen2Config, Qwen2Model

from tse_bench import RATE, Bench, load_audio
from tse_bench_plugins.extractors import BsrnnOptions
from tse_bench_plugins.extractors.bsrnn import BsrnnExtractor
from tse_bench_plugins.generators import decoding
from tse_bench_plugins.groundings.csg import HammingGuide
from tse_bench_plugins.models.checkpoints import Checkpoint, Config, Link, write_checkpoint
from tse_bench_plugins.models.networks.bsrnn import Bsrnn, BsrnnConfig
from tse_bench_plugins.models.networks.ecapa import EcapaConfig
from tse_bench_plugins.models.networks.fsq import DIGITS, count_tokens
from tse_bench_plugins.models.networks.qwen import FullQwen
from tse_bench_plugins.models.paper_qwen import cast_to_bfloat16

type Arrays = list[NDArray[Any]]


def compare_speed(
    job: str, seconds: float, run_batched: Callable[[], Arrays], run_single: Callable[[], Arrays]
) -> Arrays:
    """Print both real-time factors, and return both results, each as one array."""
    times, results = [], []
    for function in run_batched, run_batched, run_single:  # the first warms up. Both bring their results to the CPU.
        start = time.perf_counter()
        results.append(np.concatenate(function()))
        times.append(time.perf_counter() - start)
    _, candidate, baseline = (elapsed / seconds for elapsed in times)
    print(f"{job}: real-time factor {candidate:.4f}, against {baseline:.4f}: {baseline / candidate:.1f}x")
    return results[1:]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--samples", type=int, default=5 * RATE, help="cut the mixtures, to try this on a CPU")
    arguments, bench = parser.parse_args(), Bench()
    device, trials = bench.device, bench.suite(limit=arguments.trials).trials
    mixtures = [load_audio(trial.mixture)[: arguments.samples] for trial in trials]
    enrollments, seconds = [load_audio(trial.sources["enrollment"]) for trial in trials], sum(map(len, mixtures)) / RATE
    print(torch.cuda.get_device_name() if device.startswith("cuda") else "No GPU: these are a CPU's figures.")

    with tempfile.TemporaryDirectory() as directory:
        speaker = Checkpoint(bench.weights("selector").path, "ecapa")
        bsrnn_config = BsrnnConfig(cue="embedding", tf_map=False, width=128, blocks=6, hop=128)
        links = {"speaker_encoder": Link(path=str(speaker.directory), sha256=speaker.sha256)}
        write_checkpoint(
            Path(directory),
            Config(architecture="bsrnn", network=bsrnn_config.model_dump(), links=links),
            Bsrnn(bsrnn_config, EcapaConfig()).state_dict(),
        )
        extractor = BsrnnExtractor(BsrnnOptions.model_validate({"weights": directory}), device)
    candidate, baseline = compare_speed(
        "Five extractor passes",
        seconds,
        lambda: extractor.extract_batch(5 * mixtures, 5 * enrollments),
        lambda: [
            extractor.extract_batch([mixture], [enrollment])[0]
            for mixture, enrollment in zip(5 * mixtures, 5 * enrollments, strict=True)
        ],
    )
    print(f"  relative difference of the audio: {np.linalg.norm(candidate - baseline) / np.linalg.norm(baseline):.0e}")

    config = Qwen2Config(
        vocab_size=FullQwen.ROWS,
        hidden_size=896,
        intermediate_size=4864,
        num_hidden_layers=24,
        num_attention_heads=14,
        num_key_value_heads=2,
    )
    network = cast_to_bfloat16(FullQwen(Qwen2Model(config), 768, 192)).to(device).eval()
    table, requests = network.get_token_table(), []
    for mixture in mixtures:
        tokens = np.arange(count_tokens(len(mixture)))
        inputs = torch.randn(1, 192), torch.randn(1, 2 * len(tokens), 768), torch.from_numpy(tokens)[None]
        prompt = network.build_prompt(table, *(part.to(device) for part in inputs))
        requests.append(decoding.Request(prompt, HammingGuide(tokens, DIGITS.numpy(), 1, 0).bias))

    def decode_individually() -> Arrays:
        with patch.object(decoding, "is_graph_supported", return_value=False):
            return [decoding.decode(network.llm, table, [request])[0] for request in requests]

    candidate, baseline = compare_speed(
        "Decoding with fixed CSG", seconds, lambda: decoding.decode(network.llm, table, requests), decode_individually
    )
    print(f"  the same tokens, in bfloat16: {np.mean(candidate == baseline):.1%}")


if __name__ == "__main__":
    main()
