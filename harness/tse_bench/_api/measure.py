"""`measure`: metrics of arrays, for a training loop or a notebook. It needs no workspace and writes nothing."""

import functools
import gc
import itertools
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cache.memory_cache import MemoryCache
from .._config.panels import Panel
from .._config.parts import PartFactory
from .._config.toml_layers import NameOrFile
from .._datasets.suites import LoadedTrial, truncate_references
from .._engine.inference import TrialRecord
from .._engine.metrics.resolution import ABSENT_TARGETS, ResolvedMetric, select_metrics
from .._engine.metrics.scoring import Scoring
from .._engine.part_executor import PartExecutor
from .._plugins.registry import Registry
from ..audio.samples import CLIPPED, RATE, Audio, Recording, is_clipped
from ..contracts.notes import LENGTH_NOTE, SILENCE_NOTE, Note, NoteWarning
from ..errors import InputError, format_count
from ..io.arrays import as_array, as_recording
from ..utils.files import get_file_signature
from ..utils.text import normalise_language_code

_JUDGE_BATCH_SIZE = 32  # without judges, one clip at a time stays in the processor's cache.


def measure(
    output: Any,
    *,
    target: Any = None,
    interferer: Any = None,
    other_interferers: Sequence[Any] = (),
    mixture: Any = None,
    enrollment: Any = None,
    text: str | Sequence[str] | None = None,
    target_absent: bool | Sequence[bool] = False,
    metrics: Sequence[str] = (),
    rate: int = RATE,
    lengths: Any = None,
    enrollment_lengths: Any = None,
    language: str = "en",
    judges: NameOrFile | None = None,
    device: object = None,
    plugins: Iterable[object] = (),
) -> dict[str, Any]:
    """Measure one clip or a batch, with the same values that `tse-bench score` gives for the same audio.

    Audio is a NumPy array or a torch tensor on any device. One clip has the shape (samples,). A batch has the shape
    (clips, samples) or (clips, 1, samples), or is a list of clips. Judges stay loaded until `release_judges`.

    Args:
        output: What the system made.
        target: The target's clean speech.
        interferer: The other talker's clean speech.
        other_interferers: A list with the same for each further talker.
        mixture: The system's input, which SI-SDRi needs.
        enrollment: The recording that told the system whom to extract.
        text: What the target says, or a list with one text for each clip.
        target_absent: Whether the target does not speak, for all clips or for each.
        metrics: Their names. Without any, the default metrics that the given references allow.
        rate: The sample rate of all the audio, in Hz.
        lengths: The number of samples in each clip of a padded batch. It does not apply to the enrollments.
        enrollment_lengths: The same for the enrollments.
        language: The code of the language that is spoken.
        judges: A panel's name or file. By default, the same as for the command line.
        device: Where the judges run, as a name or a `torch.device`. By default the device of the first tensor among
            the audio arguments, or `auto` if there is none.
        plugins: Files, modules or objects that register more metrics or judges.

    Returns:
        Each metric's value by its name: a float for one clip, or a NumPy array for a batch. NaN marks a value that
        the references leave undefined.

    Warns:
        NoteWarning: For the first note of each kind, such as a lag or a length that differs.

    Raises:
        InputError: If the audio is not finite, the shapes do not fit, or a metric lacks a reference or fails.
    """
    if rate != int(rate) or rate < 1_000:
        raise InputError(f"The rate must be a whole number of Hz, such as 16000, not {rate}.")
    audio_arguments = {
        "output": output,
        "mixture": mixture,
        "enrollment": enrollment,
        "target": target,
        "interferer": interferer,
    }
    audio_arguments |= {f"interferer{number}": audio for number, audio in enumerate(other_interferers, 2)}
    outputs, is_batch = _split_clips(output, lengths, "output")
    clips = {
        name: _split_clips(audio, enrollment_lengths if name == "enrollment" else lengths, name)[0]
        for name, audio in audio_arguments.items()
        if audio is not None and name != "output"
    }
    count = len(outputs)
    texts = [text] * count if isinstance(text, str | None) else list(text)
    absent = [bool(flag) for flag in as_array(target_absent).ravel()]
    if len(absent) == 1:
        absent *= count
    for name, values in {**clips, "text": texts, "target_absent": absent}.items():
        if len(values) != count:
            raise InputError(
                f"`{name}` is for {format_count(len(values), 'clip')}, but `output` has {format_count(count, 'clip')}."
            )

    plugins = (plugins,) if isinstance(plugins, str | os.PathLike) else tuple(plugins)
    files = [get_file_signature(os.fspath(item)) for item in (judges, *plugins) if isinstance(item, str | os.PathLike)]
    device_name = _find_tensor_device(audio_arguments.values()) if device is None else str(device)
    session = _get_session(None if judges is None else os.fspath(judges), device_name, plugins, str(files))
    references = set(clips)
    if text is not None:
        references.add("text")
    if any(absent):
        references.add(ABSENT_TARGETS)
    with session.enter_contexts():
        selected_metrics = session.get_metrics(metrics, references)
        code = normalise_language_code(language)

        values_by_metric = {metric.name: np.full(count, np.nan) for metric in selected_metrics}
        batch_size = _JUDGE_BATCH_SIZE if any(metric.judges for metric in selected_metrics) else 1
        for start in range(0, count, batch_size):
            cache, records = MemoryCache(), {}
            for index in range(start, min(start + batch_size, count)):
                suffix = f" of clip {index}" if is_batch else ""
                trial_clips = {
                    name: cache.put_audio(as_recording(audio[index], rate, f"The {name}{suffix}").samples, int(rate))
                    for name, audio in itertools.chain([("output", outputs)], clips.items())
                }
                output_clip = trial_clips.pop("output")
                trial = LoadedTrial(
                    id=str(index),
                    group=str(index),
                    clips=truncate_references(cache, trial_clips),
                    rate=rate,
                    text=texts[index],
                    tags={},
                    error_message=None,
                    target_absent=absent[index],
                    language=None if code == "en" else code,
                )
                records[index] = TrialRecord(trial, clip=output_clip)
            Scoring(
                PartExecutor(cache), session.parts, [(record, selected_metrics) for record in records.values()]
            ).finish()
            for index, record in records.items():
                if record.failure:
                    raise InputError(f"Clip {index} could not be measured: {record.failure}")
                for name, measurement in record.measurements.items():
                    values_by_metric[name][index] = measurement.value if measurement else np.nan
                session.warn_once(_describe_record(record, outputs[index], rate))
    return dict(values_by_metric) if is_batch else {name: float(values[0]) for name, values in values_by_metric.items()}


def release_judges() -> None:
    """Free the judges that `measure` has loaded. Its next call loads them again."""
    _get_session.cache_clear()
    gc.collect()  # parts and their factory form reference cycles


def _find_tensor_device(audio_arguments: Iterable[Any]) -> str:
    """Return the device of the first tensor or list of tensors in `audio_arguments`, or else `auto`."""
    for audio in audio_arguments:
        clip = audio[0] if isinstance(audio, list | tuple) and audio else audio
        if hasattr(clip, "detach"):  # NumPy arrays have a `device` too
            return str(clip.device)
    return "auto"


def _describe_record(record: TrialRecord, output: Audio, rate: int) -> Iterator[Note]:
    """The notes on one clip. `output` has its original samples, at the sample rate `rate`."""
    clip, reference = record.clip, record.trial.clips.get("mixture") or record.trial.clips.get("target")
    if clip and clip.silent and not record.trial.target_absent:
        yield SILENCE_NOTE
    if clip and reference and abs(clip.length - reference.length) > RATE // 10:
        yield LENGTH_NOTE
    if rate > RATE:
        yield Note("resampling", f"resampled from {rate / 1000:g} kHz, which removed the band above {RATE // 2000} kHz")
    if is_clipped(output):
        yield Note("clipping", f"the output is {CLIPPED}")
    for name, measurement in record.measurements.items():
        if measurement and measurement.warning:
            yield Note(measurement.warning_kind, measurement.warning, metrics=(name,))


class _Session:
    """The plugins, judges and metrics of one combination of `measure`'s settings."""

    def __init__(self, judges: NameOrFile | None, device: str, plugins: Sequence[object]) -> None:
        self.parts = PartFactory(Registry(plugins), device)
        self._panel = Panel.load(self.parts, judges or self.parts.registry.get_default_name("panel"))
        self._metrics_by_request: dict[Hashable, list[ResolvedMetric]] = {}
        self._warned_kinds: set[str] = set()

    @contextmanager
    def enter_contexts(self) -> Iterator[None]:
        """Enter the plugins' contexts, which isolate the parts from the calling program's global state."""
        with ExitStack() as stack:
            for entry in self.parts.registry.get_registrations("context").values():
                stack.enter_context(entry.resolve_factory()())
            yield

    def warn_once(self, notes: Iterable[Note]) -> None:
        """Warn of the first note of each kind. A training loop would otherwise repeat it at every step."""
        for note in notes:
            if note.kind not in self._warned_kinds:
                self._warned_kinds.add(note.kind)
                warnings.warn(NoteWarning(note), stacklevel=3)

    def get_metrics(self, names: Sequence[str], references: set[str]) -> list[ResolvedMetric]:
        if (key := (tuple(names), frozenset(references))) not in self._metrics_by_request:
            self._metrics_by_request[key] = select_metrics(self.parts, self._panel, names, references, strict=True)
        return self._metrics_by_request[key]


@functools.lru_cache(maxsize=4)
def _get_session(judges: str | None, device: str, plugins: Sequence[object], _file_signatures: str) -> _Session:
    return _Session(judges, device, plugins)


def _split_clips(audio: Any, lengths: Any, name: str) -> tuple[list[NDArray[np.float32]], bool]:
    """The clips in `audio` without their padding, and whether they came as a batch."""
    if isinstance(audio, Recording):
        raise InputError(f"`{name}` is a Recording. Give its samples, and its sample rate as `rate`.")
    first = audio[0] if isinstance(audio, list | tuple) and audio else audio
    if first is None or callable(first) or isinstance(first, str | os.PathLike):
        raise InputError(
            f"`{name}` must be an array or a tensor. `tse_bench.load_audio` reads a file or a trial's clip."
        )
    if isinstance(audio, list | tuple) and not (audio and np.isscalar(audio[0])):
        clips, is_batch = list(map(as_array, audio)), True
    else:
        array = as_array(audio)
        is_batch = array.ndim > 1 and array.shape[-1] > 1
        if array.ndim == 2 and 1 < array.shape[1] < len(array):
            raise InputError(f"`{name}` has the shape {array.shape}. The samples must lie along the last axis.")
        clips = list(array) if is_batch else [array]
    if lengths is None:
        return clips, is_batch
    counts = np.ravel(lengths.tolist() if hasattr(lengths, "tolist") else lengths)
    if len(counts) != len(clips):
        raise InputError(f"`{name}` has {len(clips)} clips, but there are {len(counts)} lengths.")
    if counts.dtype.kind not in "iu" or any(
        not 0 <= length <= max(clip.shape) for length, clip in zip(counts, clips, strict=True)
    ):
        raise InputError(f"Lengths must be whole numbers of samples, and at most as long as the clips of `{name}`.")
    return [clip.squeeze()[..., :length] for length, clip in zip(counts, clips, strict=True)], is_batch
