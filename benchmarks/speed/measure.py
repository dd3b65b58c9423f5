"""SI-SDR of a batch of 32 tensors through `tse_bench.measure`, against torchmetrics."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
import torch
from timing import build_parser, require_agreement
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

from tse_bench import RATE, Bench, fit_length, load_audio, measure


def time_milliseconds(function: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(function, number=1, repeat=60))


def compare_speed(output: torch.Tensor, target: torch.Tensor) -> None:
    def run_candidate() -> np.ndarray:
        return measure(output, target=target, metrics=["si-sdr"])["si-sdr"]

    def run_baseline() -> np.ndarray:
        return scale_invariant_signal_distortion_ratio(output, target, zero_mean=True).numpy()

    candidate_ms, baseline_ms = time_milliseconds(run_candidate), time_milliseconds(run_baseline)
    speedup, seconds = baseline_ms / candidate_ms, output.shape[1] / RATE
    print(f"32 clips of {seconds:g} s: {candidate_ms:.1f} ms, against {baseline_ms:.1f} ms: {speedup:.1f}x")
    max_difference = np.abs(run_candidate() - run_baseline()).max()
    require_agreement(max_difference < 0.01, f"no value differs by more than {max_difference:.1e} dB")


def main() -> None:
    trials = Bench().suite("libri2mix-clean", data=build_parser(__doc__).parse_args().data, split="test").trials[-32:]
    for seconds in 3, 6, 12:
        target, interferer = (
            torch.from_numpy(
                np.stack([fit_length(load_audio(trial.sources[clip]), seconds * RATE) for trial in trials])
            )
            for clip in ("target", "interferer")
        )
        compare_speed(target + 0.2 * interferer, target)


if __name__ == "__main__":
    main()
