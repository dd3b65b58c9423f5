"""The table of docs/speed.md: five jobs with nothing cached, each against a baseline that uses every core.

The WER baseline needs `pip install faster-whisper`. The exit status is 1 if a job's results differ from its baseline's.
"""

import importlib.util
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from timing import TSE_BENCH, Timing, build_parser, time_command
from trial_files import write_outputs, write_trials

from tse_bench import Bench, Trial, Weights, load_audio
from tse_bench.utils.text import normalise_text
from tse_bench_plugins.dsp.si_sdr import compute_si_sdr

SI_SDR_METRICS = ["si-sdr", "si-sdri"]
WAVEFORM_METRICS = [*SI_SDR_METRICS, "sdr", "pesq", "stoi", "estoi"]
EXTRACTIVE_SYSTEMS = ["bsrnn-tse", "cdcs-5"]
GENERATIVE_SYSTEMS = ["qwen-ud", "qwen-fixed-csg", "qwen-adaptive-csg", "resynthesis"]

MAX_METRIC_DIFFERENCE = 1e-6
MIN_AUDIO_AGREEMENT_DB = 30  # SI-SDR of an output against the baseline's
MIN_EQUAL_TRANSCRIPTS = 0.5  # the baseline is quantised, and pads the spectrogram instead of the waveform
MIN_EQUAL_GENERATED_OUTPUTS = 0.8  # rounding can flip a near-tie between tokens, which changes the rest of the clip
OUTPUTS_SQL = (
    "SELECT system, position, outputs.audio FROM outputs JOIN runs USING (run) JOIN trials USING (suite, trial)"
)


class Comparison(NamedTuple):
    job: str
    baseline: Timing
    candidate: Timing
    agreement: str
    is_consistent: bool

    def format_row(self) -> str:
        seconds = [f"{timing.seconds:.1f} s ({timing.cpu_seconds:.1f})" for timing in (self.baseline, self.candidate)]
        ratio = f"{self.baseline.seconds / self.candidate.seconds:.2f}×"
        agreement = self.agreement if self.is_consistent else f"MISMATCH: {self.agreement}"
        return f"| {' | '.join([self.job, *seconds, ratio, agreement])} |"


def time_baseline(script_name: str, *arguments: object) -> Timing:
    os.sync()
    return time_command(sys.executable, Path(__file__).with_name(script_name), *arguments)


def time_tse_bench(workspace: Path, *arguments: object) -> Timing:
    """Run a command in `workspace`, which is emptied first."""
    if workspace.exists():
        shutil.rmtree(workspace)
    os.sync()
    return time_command(*TSE_BENCH, *arguments, "--device=cpu", "--workspace", workspace)


def time_score(workspace: Path, manifest: Path, outputs: Path, metrics: Sequence[str], *options: str) -> Timing:
    metric_options = [f"--metric={metric}" for metric in metrics]
    return time_tse_bench(workspace, "score", outputs, "--name=x", "--suite", manifest, *metric_options, *options)


def select_median(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def compare_wer(directory: Path, trials: Sequence[Trial]) -> Comparison:
    manifest, outputs = write_trials(directory, trials), write_outputs(directory / "outputs", trials)
    model_directory, workspace = directory / "int8", directory / "workspace"
    time_command(
        *(Path(sys.executable).with_name("ct2-transformers-converter"), "--quantization=int8"),
        *("--model", Weights.locate("openai/whisper-base.en").path, "--output_dir", model_directory),
        *("--copy_files", "tokenizer.json", "preprocessor_config.json"),
    )
    baseline = time_baseline("plain_wer.py", manifest, outputs, model_directory)
    candidate = time_score(workspace, manifest, outputs, ["wer"])

    expected, results = json.loads(baseline.output), Bench(workspace).results
    equal_count = sum(
        normalise_text(row["text"]) == normalise_text(expected[row["trial"]][row["clip"]])
        for row in results.query("FROM transcripts")
    )
    baseline_wer = statistics.mean(values["wer"] for values in expected.values())
    wer = statistics.mean(row["value"] for row in results.query("FROM scores"))
    clip_count = 2 * len(trials)
    return Comparison(
        f"WER of {len(trials)} outputs and their references",
        baseline,
        candidate,
        f"{equal_count} of {clip_count} transcripts; WER {wer:.1f}%, against {baseline_wer:.1f}%",
        is_consistent=equal_count >= MIN_EQUAL_TRANSCRIPTS * clip_count,
    )


def compare_metrics(
    directory: Path, trials: Sequence[Trial], metrics: list[str], option_sets: list[list[str]], run_count: int
) -> Iterator[Comparison]:
    """Yield a comparison for each of `option_sets`, from the median of `run_count` interleaved runs."""
    manifest, outputs = write_trials(directory, trials), write_outputs(directory / "outputs", trials)
    workspaces = [directory / f"workspace-{index}" for index in range(len(option_sets))]
    baselines, candidates = [], {workspace: list[Timing]() for workspace in workspaces}
    for _ in range(run_count):
        baselines.append(time_baseline("plain_signal_metrics.py", manifest, outputs, *metrics))
        for workspace, options in zip(workspaces, option_sets, strict=True):
            candidates[workspace].append(time_score(workspace, manifest, outputs, metrics, *options))

    expected = json.loads(baselines[0].output)
    for workspace, options in zip(workspaces, option_sets, strict=True):
        rows = Bench(workspace).results.query("FROM scores")
        max_difference = max(abs(row["value"] - expected[row["trial"]][row["metric"]]) for row in rows)
        yield Comparison(
            " ".join([f"{', '.join(metrics)} of {len(trials):,} files", *options]),
            select_median(baselines),
            select_median(candidates[workspace]),
            f"within {max_difference:.0e}",
            is_consistent=len(rows) == len(trials) * len(metrics) and max_difference < MAX_METRIC_DIFFERENCE,
        )


def compare_systems(directory: Path, data: Path, split: str, trial_count: int) -> Comparison:
    baseline = time_baseline("plain_systems.py", data, split, trial_count, directory)
    candidate = time_tse_bench(
        workspace := directory / "workspace",
        "run",
        *(f"--system={system}" for system in EXTRACTIVE_SYSTEMS + GENERATIVE_SYSTEMS),
        *("--suite=libri2mix-clean", "--split", split, "--data", data, "--limit", trial_count, "--metric=si-sdr"),
    )

    results, equal_counts = Bench(workspace).results, Counter[str]()
    for row in results.query(OUTPUTS_SQL):
        output, expected = results.audio(row["audio"]), load_audio(directory / row["system"] / f"{row['position']}.wav")
        if output is not None and compute_si_sdr(output, expected) > MIN_AUDIO_AGREEMENT_DB:
            equal_counts[row["system"]] += 1
    extractive_count = min(equal_counts[system] for system in EXTRACTIVE_SYSTEMS)
    generative_count = min(equal_counts[system] for system in GENERATIVE_SYSTEMS)
    return Comparison(
        f"The five systems and resynthesis, {trial_count} trials",
        baseline,
        candidate,
        f"audio of {extractive_count} trials; generative, at least {generative_count}",
        is_consistent=extractive_count == trial_count and generative_count >= MIN_EQUAL_GENERATED_OUTPUTS * trial_count,
    )


def run_comparisons(directory: Path, data: Path, split: str, trial_counts: Sequence[int]) -> Iterator[Comparison]:
    wer_count, si_sdr_count, waveform_count, system_count = trial_counts
    trials = Bench().suite("libri2mix-clean", data=data, split=split).trials
    if wer_count:  # evenly spaced, since adjacent trials share their talkers
        yield compare_wer(directory / "wer", trials[:: len(trials) // wer_count][:wer_count])
    if si_sdr_count:
        yield from compare_metrics(directory / "si-sdr", trials[-si_sdr_count:], SI_SDR_METRICS, [[], ["--no-copy"]], 3)
    if waveform_count:
        yield from compare_metrics(directory / "waveform", trials[-waveform_count:], WAVEFORM_METRICS, [[]], 1)
    if system_count:
        yield compare_systems(directory / "systems", data, split, system_count)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--split", default="test")
    parser.add_argument(
        "--trials",
        type=int,
        nargs=4,
        default=(32, 1500, 200, 18),
        metavar=("WER", "SI_SDR", "WAVEFORM", "SYSTEMS"),
        help="the number of trials of each job; 0 skips it",
    )
    arguments = parser.parse_args()
    if arguments.trials[0] and not importlib.util.find_spec("faster_whisper"):
        parser.error("the WER baseline is not installed: pip install faster-whisper")
    print("| Job | Baseline (CPU s) | tse-bench (CPU s) | Speed-up | Agreement |\n|---|--:|--:|--:|---|")
    comparisons = []
    with tempfile.TemporaryDirectory() as directory:
        for comparison in run_comparisons(Path(directory), arguments.data, arguments.split, arguments.trials):
            print(comparison.format_row(), flush=True)
            comparisons.append(comparison)
    if not all(comparison.is_consistent for comparison in comparisons):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
