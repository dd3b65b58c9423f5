"""Reading audio sources into the cache, on all cores."""

import itertools
import os
from collections.abc import Collection, Container, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from .._cache.file_cache import AudioFormat, Cache, Clip, Original
from .._plugins.import_isolation import ImportScope
from ..audio.samples import RATE, Audio, AudioTooLong, load_recording
from ..contracts.suites import Source
from ..errors import PLUGIN_ERRORS, InputError, format_exception, format_list
from ..utils.process_pool import ProcessPool, make_completed_future
from ..utils.progress import Progress
from .source_cache import SourceCache, get_import_scope

_PENDING_BATCHES = 32  # so that Ctrl-C need not wait for a whole suite
_FILES_PER_PROCESS = 250  # reading fewer takes less time than starting a worker
_MAX_THREADS = 8  # more would only wait for the GIL


class ReadResult(NamedTuple):
    """The stored clip of one source, or the error that reading it raised."""

    clip: Clip | None = None
    rate: int | None = None
    power: float = 0.0  # the mean square of its samples
    notes: tuple[str, ...] = ()
    error_message: str | None = None
    too_long: bool = False


class _ReadTask(NamedTuple):
    source: Source
    channel: int | None
    is_in_shard: bool
    copy: bool

    def is_stored(self, rate: int) -> bool:
        return self.is_in_shard and (self.copy or not _is_plain_file(self.source, rate))

    def select_format(self, rate: int) -> AudioFormat:
        """The copy of a WAV file is not compressed, and so is still no larger than a 16-bit original."""
        return "wav" if _is_plain_file(self.source, rate) and self.source.suffix.lower() == ".wav" else "flac"

    def read(self, cache: Cache) -> ReadResult:
        try:
            samples, rate, notes = load_recording(self.source, self.channel)
        except PLUGIN_ERRORS as error:
            return ReadResult(error_message=format_exception(error), too_long=isinstance(error, AudioTooLong))
        clip = cache.put_audio(samples, rate, store_as=self.select_format(rate) if self.is_stored(rate) else None)
        return ReadResult(clip, rate, _compute_mean_square(samples), notes)

    def restore_result(self, cache: Cache, cached_fields: Sequence[Any] | None) -> ReadResult | None:
        """Return the result of an earlier command, unless there is none or its audio is no longer in `cache`."""
        if not cached_fields:
            return None
        clip_fields, rate, power, notes = cached_fields
        clip = Clip(*clip_fields)
        if self.is_stored(rate) and not all(
            map(cache.has_stored_audio, filter(None, [clip.digest, clip.narrowband_digest]))
        ):
            return None
        return ReadResult(clip, rate, power, tuple(notes))


@dataclass(frozen=True)
class SourceReader:
    """Checks, hashes and stores audio.

    `channel` selects one of a file's channels. Without `copy`, 16 kHz files are read in place, and not stored.
    """

    cache: Cache
    progress: Progress
    channel: int | None = None
    copy: bool = True

    def read_sources(
        self,
        sources: Sequence[Source],
        description: str,
        *,
        stored_indices: Container[int] | None = None,
        must_exist: bool = False,
    ) -> list[ReadResult]:
        """Read `sources`, except those that an earlier command read and whose files have not changed since.

        Args:
            sources: The sources, without duplicates.
            description: A name for messages, such as "the suite 'demo'". It is also their cache key.
            stored_indices: If given, only the sources with these indices are stored. The others are only hashed.
            must_exist: Raise `InputError` if files are missing. Otherwise each is the error of its source.
        """
        source_cache = SourceCache(self.cache, description, self.channel)
        states = [source_cache.get_state(source) for source in sources]
        if must_exist and (missing_files := source_cache.list_missing_files()):
            heading = f"{description[0].upper()}{description[1:]} names files that do not exist:"
            raise InputError(format_list(heading, missing_files, max_lines=20))

        result_by_index: dict[int, ReadResult] = {}
        pending_tasks: dict[int, _ReadTask] = {}
        for index, source in enumerate(sources):
            task = _ReadTask(source, self.channel, stored_indices is None or index in stored_indices, self.copy)
            if result := task.restore_result(self.cache, source_cache.get_result(states[index])):
                result_by_index[index] = result
            else:
                pending_tasks[index] = task
        if pending_tasks:
            with self.progress.track_task(f"Reading {description}", len(pending_tasks), "clips"):
                new_results = self._run_tasks(pending_tasks)
            source_cache.save_results(
                (states[index], result[:4]) for index, result in new_results.items() if result.clip
            )
            result_by_index |= new_results

        results = [result_by_index[index] for index in range(len(sources))]
        if error_messages := [str(result.error_message) for result in results if result.too_long]:
            raise InputError(format_list("Some audio is too long:", error_messages))
        for source, (clip, rate, *_) in zip(sources, results, strict=True):
            if clip and _is_plain_file(source, rate):
                self.cache.originals[clip.digest] = Original(source, self.channel, source_cache.get_signature(source))
        return results

    def _run_tasks(self, tasks: dict[int, _ReadTask]) -> dict[int, ReadResult]:
        """Read many files in processes, and all other sources in threads, in their plugin's import scope."""
        results: dict[int, ReadResult] = {}
        file_tasks = {index: task for index, task in tasks.items() if isinstance(task.source, Path)}
        if len(file_tasks) >= 2 * _FILES_PER_PROCESS:
            results.update(zip(file_tasks, self._read_in_processes(file_tasks.values()), strict=True))
        tasks_by_scope: dict[ImportScope | None, dict[int, _ReadTask]] = {}
        for index, task in tasks.items():
            if index not in results:
                tasks_by_scope.setdefault(get_import_scope(task.source), {})[index] = task
        for scope, scope_tasks in tasks_by_scope.items():
            with scope.activate() if scope else nullcontext():
                results.update(zip(scope_tasks, self._read_in_threads(scope_tasks.values()), strict=True))
        return results

    def _read_in_processes(self, tasks: Collection[_ReadTask]) -> Iterator[ReadResult]:
        pool, submitted_batches = ProcessPool(len(tasks) // _FILES_PER_PROCESS), []
        for batch in itertools.batched(tasks, 32, strict=False):
            future = pool.try_submit(_read_batch, self.cache.workspace, batch)
            submitted_batches.append((batch, future or make_completed_future(_read_batch(self.cache.workspace, batch))))
            self.progress.advance(len(batch))
        for batch, future in submitted_batches:
            try:
                yield from future.result()
            except BrokenExecutor:
                yield from _read_batch(self.cache.workspace, batch)

    def _read_in_threads(self, tasks: Collection[_ReadTask]) -> Iterator[ReadResult]:
        """Read in this process, since a worker may not be able to import the code of computed audio."""

        def read_batch(batch: Sequence[_ReadTask]) -> list[ReadResult]:
            return [task.read(self.cache) for task in batch]

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            # Adjacent sources go to one thread, since a mixture and its talkers often come from the same files.
            batches = itertools.batched(tasks, 8, strict=False)
            for results in pool.map(read_batch, batches, buffersize=_PENDING_BATCHES):
                yield from results
                self.progress.advance(len(results))


def _read_batch(workspace: Path, tasks: Sequence[_ReadTask]) -> list[ReadResult]:
    cache = Cache(workspace, max_memory_samples=0)
    return [task.read(cache) for task in tasks]


def _compute_mean_square(samples: Audio) -> float:
    """This avoids BLAS, whose rounding depends on its thread count."""
    return float(np.einsum("i,i", samples, samples)) / max(len(samples), 1)


def _is_plain_file(source: Source, rate: int | None) -> TypeGuard[Path]:
    return isinstance(source, Path) and rate == RATE
