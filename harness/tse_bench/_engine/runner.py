"""The runner: a suite goes through every stage in small batches, and the results go into the store."""

import gc
import itertools
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace

from .._cache.file_cache import Cache
from .._config.parts import Part
from .._datasets.suites import LoadedSuite, LoadedTrial
from ..audio.samples import RATE
from ..errors import format_count
from ..utils.progress import Progress
from ..utils.signals import interrupt_on_termination
from .dask_workers import connect_workers, run_batches_on_cluster
from .external_outputs import ExternalAudio
from .inference import run_whole_suite_extractors
from .job import Batch, FinishedBatch, Job, StartedBatch
from .metrics.judging import check_languages
from .metrics.workers import MetricWorkers
from .part_executor import PartExecutor
from .recorder import Recorder, Run
from .resuming import FIRST_BATCH_SIZE, track_attempts

_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 16, 32  # in trials
_MAX_MEAN_TRIAL_SECONDS = 15  # a batch of longer trials is smaller
_MAX_PENDING_BATCHES = 512
_MIN_REMAINING_BATCHES = 4


@dataclass(frozen=True)
class ComputeSettings:
    """The device and the processes that run the models."""

    device: str = "auto"
    workers: int = 1
    scheduler: str | None = None


@interrupt_on_termination()
def run_job(
    job: Job,
    runs: Sequence[Run],
    suite: LoadedSuite,
    external_outputs: ExternalAudio | None,
    cache: Cache,
    compute: ComputeSettings,
    progress: Progress,
    *,
    resume: bool = False,
) -> None:
    """Run, score and store. `runs` has one run for each system of `job`."""
    trials, executor = suite.shard_trials, PartExecutor(cache, progress.set_stage)
    job = replace(job, metrics=[metric.bind_suite(suite) for metric in job.metrics])
    check_languages(executor, job.parts, job.metrics, trials)

    passes = job.plan_passes()
    time_estimator = _TimeEstimator(len(passes) * sum(trial.length for trial in trials), progress)
    with (
        ExitStack() as recording,  # outermost, so that the recorder sees the `ClusterError` of a lost scheduler
        connect_workers(job, compute.workers, compute.scheduler) as client,
        ExitStack() as attempts,  # the runs of a finished pass stay resumable until the last pass ends
    ):
        progress.print_message(
            f"{format_count(len(runs), 'system')} on {format_count(len(trials), 'trial')} of {suite.suite.title}"
        )
        for number, indices in enumerate(passes, 1):
            pass_job, pass_runs, devices = job.select_systems(indices), [runs[index] for index in indices], set()
            _release_parts(set(job.model_parts) - set(pass_job.model_parts))
            label = f"Pass {number} of {len(passes)}" if len(passes) > 1 else "Running"
            recorder = recording.enter_context(Recorder(cache.workspace, pass_runs))
            recorder.begin(suite, job.panel, job.metrics)
            attempts.enter_context(track_attempts(executor, pass_runs, suite, resume=resume))
            with progress.track_task(label, len(trials), "trials"):
                run_whole_suite_extractors(executor, pass_job.systems, trials)
                batches = (
                    Batch(batch, external_outputs and list(map(external_outputs, batch)))
                    for batch in _split_batches(trials, pass_job)
                )
                if client:
                    finished_batches = run_batches_on_cluster(client, pass_job, executor, batches, compute.device)
                else:
                    finished_batches = _run_batches_locally(pass_job, executor, batches, len(trials))
                for records, seconds, device in finished_batches:
                    devices.add(device)
                    for run, system_records in zip(pass_runs, records, strict=True):
                        recorder.add(run, system_records)
                    progress.advance(len(records[0]))
                    time_estimator.add(sum(record.trial.length for record in records[0]), seconds)
            recorder.finish(", ".join(sorted(devices - {"auto"})) or None)
            recording.close()


def _release_parts(parts: Collection[Part]) -> None:
    for part in parts:
        part.release_instance()
    if parts:
        gc.collect()  # a model may be in a reference cycle


def _run_batches_locally(
    job: Job, executor: PartExecutor, batches: Iterator[Batch], trial_count: int
) -> Iterator[FinishedBatch]:
    """While the models compute, a thread prefetches the next batch's audio."""
    pending_batches = deque[StartedBatch]()
    workers = MetricWorkers(executor.cache, trial_count * len(job.systems))
    with ThreadPoolExecutor(1) as reader:
        for batch, next_batch in itertools.pairwise(itertools.chain(batches, [Batch([])])):
            prefetch = (
                reader.submit(executor.cache.prefetch_audio, next_batch.digests) if executor.compute_seconds else None
            )
            pending_batches.append(job.start_batch(executor, batch, workers))
            while pending_batches and (
                pending_batches[0].scoring.is_ready() or len(pending_batches) > _MAX_PENDING_BATCHES
            ):
                yield pending_batches.popleft().finish()
            if prefetch:
                prefetch.result()
        while pending_batches:
            yield pending_batches.popleft().finish()


def _split_batches(trials: Sequence[LoadedTrial], job: Job) -> Iterator[list[LoadedTrial]]:
    """The first batch is one mixture's two trials, so that errors and the time estimate come early.

    If `job` has no model, the last batches shrink, so that the processes that measure them finish together.
    """
    has_models = bool(job.model_parts)
    batch: list[LoadedTrial] = []
    sample_count = 0
    for count, trial in enumerate(trials, 1):
        batch.append(trial)
        sample_count += trial.length
        size = _GPU_BATCH_SIZE if job.parts.device.startswith("cuda") else _CPU_BATCH_SIZE
        if not has_models:
            size = min(size, (len(trials) - count) // _MIN_REMAINING_BATCHES)
        if (
            len(batch) >= size
            or sample_count >= size * _MAX_MEAN_TRIAL_SECONDS * RATE
            or count in (FIRST_BATCH_SIZE, len(trials))
        ):
            yield batch
            batch, sample_count = [], 0


@dataclass
class _TimeEstimator:
    """Prints the remaining time once, if that is at least 90 seconds."""

    remaining_samples: int
    progress: Progress
    has_printed: bool = False
    was_last_batch_cached: bool = False  # the last batch was cached, so the next one may be partly cached

    def add(self, sample_count: int, seconds: float) -> None:
        """Count a batch with `sample_count` samples, which took the models `seconds`."""
        self.remaining_samples -= sample_count
        if seconds and sample_count and not (self.has_printed or self.was_last_batch_cached):
            self.has_printed, minutes = True, seconds / sample_count * self.remaining_samples / 60
            if minutes >= 1.5:
                duration = f"{minutes:.0f} minutes" if minutes < 90 else f"{minutes / 60:.1f} hours"
                self.progress.print_message(f"This will take about {duration}.")
        self.was_last_batch_cached = not seconds
