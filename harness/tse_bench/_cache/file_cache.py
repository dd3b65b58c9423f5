"""Audio and results, as files that are named by their content hash. Every write is atomic."""

import io
import json
import math
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from cachetools import LRUCache

from ..audio.samples import NARROW_RATE, RATE, Audio, is_silent, load_recording, resample
from ..errors import InputError
from ..utils.allocator import release_freed_memory
from ..utils.digests import digest_bytes
from ..utils.files import Signature, get_file_signature, write_atomically

AudioFormat = Literal["flac", "wav"]
"""The extension of a stored clip. FLAC needs about half the space, but encoding it takes longer than SI-SDR does."""

AUDIO_FORMATS: tuple[AudioFormat, ...] = get_args(AudioFormat)

_EMPTY_DIGEST = digest_bytes(b"")
_LONG_RECORDING_SAMPLES = 30 * 60 * RATE


class Clip(NamedTuple):
    """A reference to stored audio."""

    digest: str
    length: int
    silent: bool
    narrowband_digest: str | None = None
    """For 8 kHz input, the digest of the original samples, which resampling would not restore exactly."""


class Original(NamedTuple):
    """The 16 kHz file that a clip was read from, and its signature at that time."""

    path: Path
    channel: int | None
    signature: Signature | None


def quantise(audio: Audio) -> tuple[Audio, int]:
    """Round to 16 bits times 2**exponent. A power of two leaves 16-bit input unchanged, at any level."""
    peak = max(float(audio.max(initial=0)) / 32767, float(audio.min(initial=0)) / -32768)
    mantissa, exponent = math.frexp(peak)
    if mantissa == 0.5:  # the peak is a power of two
        exponent -= 1
    if abs(exponent) > 100:
        return np.ldexp(np.rint(np.ldexp(audio, -exponent)), exponent) + np.float32(0), exponent  # no −0
    # Equivalent in half the passes: at this magnitude, the spacing of float32 is one quantisation step.
    rounding_offset = np.float32(1.5 * 2.0 ** (23 + exponent))
    rounded = audio + rounding_offset
    rounded -= rounding_offset
    return rounded, exponent


def _scale_audio(audio: Audio, exponent: int, out: Audio | None = None) -> Audio:
    """Multiply by 2**exponent. That is several times faster than ldexp, but the factor must fit in float32."""
    if abs(exponent) > 126:
        return np.ldexp(audio, exponent, out=out)
    return np.multiply(audio, np.float32(2.0**exponent), out=out)


class Cache:
    """The `audio` and `cache` directories of a workspace."""

    is_persistent = True

    def __init__(self, workspace: Path, max_memory_samples: int = 24_000_000) -> None:
        self.workspace = workspace
        self.audio_directory, self.record_directory = workspace / "audio", workspace / "cache"
        # By digest: the files that clips were read from, which need not have a copy in the workspace.
        self.originals: dict[str, Original] = {}
        self._recent_audio = LRUCache[object, Audio](max_memory_samples, getsizeof=len)
        self._lock = threading.Lock()

    def put_audio(self, audio: Audio, rate: int = RATE, *, store_as: AudioFormat | None = "flac") -> Clip:
        """Store audio that has the sample rate `rate`. With `store_as=None`, only hash it."""
        clip = self._put_samples(resample(audio, rate), store_as)
        if rate == NARROW_RATE:
            return clip._replace(narrowband_digest=self._put_samples(audio, store_as).digest)
        return clip

    def copy_samples(self, clip: Clip, rate: int = RATE) -> Audio:
        """Return a private copy of a clip's audio, at the sample rate `rate`."""
        return self.get_shared_samples(clip, rate).copy()

    def get_shared_samples(self, clip: Clip, rate: int = RATE) -> Audio:
        """Return a clip's audio at the sample rate `rate`, as a read-only array that all callers share."""
        if rate == RATE:
            return self._get_shared_audio(clip.digest)
        if rate == NARROW_RATE and clip.narrowband_digest:
            return self._get_shared_audio(clip.narrowband_digest)
        return self._memoize_audio((clip.digest, rate), lambda: resample(self.get_shared_samples(clip), RATE, rate))

    def get_audio(self, digest: str) -> Audio:
        """Return a private copy of stored audio, which the caller may modify."""
        return self._get_shared_audio(digest).copy()

    def prefetch_audio(self, digests: Iterable[str]) -> None:
        """Prefetch audio into memory. This is thread-safe."""
        for digest in digests:
            if self.has_audio(digest):
                self._get_shared_audio(digest)

    def get_originals(self, digests: Iterable[str]) -> dict[str, Original]:
        """Return the entries of `originals` that another process needs to read this audio."""
        return {digest: self.originals[digest] for digest in digests if digest in self.originals}

    def has_audio(self, digest: str) -> bool:
        return digest in self.originals or self.has_stored_audio(digest)

    def has_stored_audio(self, digest: str) -> bool:
        """Whether the workspace itself contains the audio."""
        return digest == _EMPTY_DIGEST or self._find_audio_path(digest) is not None

    def _find_audio_path(self, digest: str) -> str | None:
        paths = (self._get_audio_path(digest, audio_format) for audio_format in AUDIO_FORMATS)
        return next((path for path in paths if os.access(path, os.F_OK)), None)

    def _get_audio_path(self, digest: str, audio_format: AudioFormat) -> str:
        return f"{self.audio_directory}/{digest[:2]}/{digest}.{audio_format}"

    def read_audio(self, digest: str) -> Audio:
        """Read audio from disk, whether or not it is in memory."""
        import soundfile

        if digest == _EMPTY_DIGEST:  # FLAC cannot encode empty audio
            return np.zeros(0, np.float32)
        if original := self.originals.get(digest):
            if (audio := _read_if_unchanged(original)) is not None:
                return audio
            if not self.has_stored_audio(digest):
                raise InputError(f"{original.path} changed while it was being scored. Run the command again.")
        path = self._find_audio_path(digest) or self._get_audio_path(digest, "flac")
        error_message = f"{path} is missing or damaged. Delete it and run again to recreate it."
        try:
            with soundfile.SoundFile(path) as file:
                samples = file.read(dtype="int16").astype(np.float32)
                gain_exponent = int(file.comment.removeprefix("gain=2^"))
        except (soundfile.LibsndfileError, ValueError) as error:
            raise InputError(error_message) from error
        audio = _scale_audio(samples, gain_exponent - 15, out=samples)
        if path.endswith(".wav") and self._compute_digest(audio) != digest:  # unlike FLAC, WAV has no checksums
            raise InputError(error_message)
        return audio

    def put_record(self, key: str, record: dict[str, Any]) -> None:
        with write_atomically(Path(self._get_record_path(key))) as temporary_path:
            temporary_path.write_bytes(json.dumps(record).encode())

    def get_record(self, key: str) -> dict[str, Any] | None:
        try:
            with open(self._get_record_path(key), "rb", buffering=0) as file:  # noqa: PTH123 (twice as fast as a Path)
                return json.loads(file.read())
        except FileNotFoundError, ValueError:  # a power cut can leave an empty file
            return None

    def _put_samples(self, audio: Audio, store_as: AudioFormat | None) -> Clip:
        audio, exponent = quantise(audio)
        clip = Clip(self._compute_digest(audio), len(audio), is_silent(audio))
        if store_as and not self.has_stored_audio(clip.digest):
            self._write_audio(clip.digest, audio, exponent, store_as)
        self._memoize_audio(clip.digest, lambda: audio)
        return clip

    def _compute_digest(self, audio: Audio) -> str:
        return digest_bytes(audio.data)

    def _write_audio(self, digest: str, audio: Audio, exponent: int, audio_format: AudioFormat) -> None:
        """Write 16-bit samples, with the gain in a tag."""
        import soundfile

        encoded = io.BytesIO()  # libsndfile does not report a full disk when it closes a FLAC file
        with soundfile.SoundFile(encoded, "w", RATE, 1, "PCM_16", format=audio_format.upper()) as file:
            file.comment = f"gain=2^{exponent + 15}"
            file.write(_scale_audio(audio, -exponent).astype(np.int16))
        with write_atomically(Path(self._get_audio_path(digest, audio_format))) as temporary_path:
            temporary_path.write_bytes(encoded.getbuffer())

    def _get_shared_audio(self, digest: str) -> Audio:
        return self._memoize_audio(digest, lambda: self.read_audio(digest))

    def _memoize_audio(self, key: object, load: Callable[[], Audio]) -> Audio:
        with self._lock:
            audio = self._recent_audio.get(key)
        if audio is None:
            audio = load()
            audio.flags.writeable = False
            if len(audio) < self._recent_audio.maxsize:
                with self._lock:
                    self._recent_audio[key] = audio
            if len(audio) > _LONG_RECORDING_SAMPLES:  # its temporary copies would otherwise stay resident
                release_freed_memory()
        return audio

    def _get_record_path(self, key: str) -> str:
        return f"{self.record_directory}/{key[:2]}/{key}.json"


def _read_if_unchanged(original: Original) -> Audio | None:
    try:
        samples = load_recording(original.path, original.channel).samples
    except InputError:
        return None
    return quantise(samples)[0] if get_file_signature(original.path) == original.signature else None
