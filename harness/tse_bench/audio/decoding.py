"""Decoding audio files.

libsndfile reads the common formats, if the file's header states its length. FFmpeg, which takes longer to start
but reads to the end whatever the header says, reads everything else.
"""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

if TYPE_CHECKING:
    import av
    import soundfile

Audio = NDArray[np.float32]

MAX_SECONDS = 4 * 60 * 60

_WAV_FORMATS = {"WAV", "WAVEX", "RF64"}
_LIBSNDFILE_FORMATS = {"WAV", "WAVEX", "FLAC", "AIFF", "OGG", "MP3"}
# Playlists are not among these, so a file cannot make FFmpeg open another file or a URL.
_FFMPEG_FORMATS = "wav,w64,flac,mp3,aiff,nistsphere,au,caf,mov,aac,matroska,asf,wv,amr"
_FORMATS_WITH_ESTIMATED_LENGTH = {"aac", "amr", "asf", "mp3"}  # FFmpeg estimates their length from the bit rate
_LENGTH_TOLERANCE_SECONDS = 0.1  # compressed formats state their length only roughly
_ROUNDING_SECONDS = 0.01  # a list's rounded duration of a whole file is not meant to cut its last samples off

# libsndfile reads a truncated WAV, AIFF or Ogg file without an error, and only logs the mismatch.
# A length of about 2 GB or more is a placeholder, from a program that wrote to a pipe.
_SHORT_CHUNK = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_PLACEHOLDER_SIZE = 2_000_000_000

_SAVE_AS_WAV = "Save it as WAV with soundfile.write(name, samples, rate)"
UNREADABLE_FORMATS = {
    **dict.fromkeys([".npy", ".npz"], f"a NumPy array, which does not state its sample rate. {_SAVE_AS_WAV}"),
    ".pt": f"a PyTorch file, which does not state its sample rate. {_SAVE_AS_WAV}",
    ".mat": "a MATLAB file. Save it as WAV with audiowrite(name, samples, rate)",
    **dict.fromkeys(
        [".raw", ".pcm"],
        "raw samples, with no header. Convert it, as with: ffmpeg -f s16le -ar 16000 -i in.raw out.wav",
    ),
}
"""By extension, formats that state no sample rate: a description, and how to convert the file."""


class AudioTooLong(InputError):
    def __init__(self, description: object, seconds: float | None = None) -> None:
        duration = f"over {MAX_SECONDS // 60} minutes" if seconds is None else f"{seconds / 60:.1f} minutes"
        super().__init__(f"{description} lasts {duration}; the limit is {MAX_SECONDS // 60}")


class Recording(NamedTuple):
    """One channel of audio at its native sample rate."""

    samples: Audio
    rate: int
    notes: tuple[str, ...] = ()
    """Anomalies of the audio, without any path: tables count the trials that share a note."""


class MultichannelRecording(Recording):
    """A decoded file. `samples` has one column for each channel, of which `load_recording` selects one."""


def decode_audio(
    path: Path, byte_offset: int | None = None, offset: float = 0, duration: float | None = None
) -> MultichannelRecording:
    """Decode a file or a segment of it. A file that is truncated, damaged or too long raises an `InputError`.

    Args:
        path: An audio file, or a Kaldi archive.
        byte_offset: The position of the entry, if `path` is a Kaldi archive.
        offset: How many seconds of the recording to skip.
        duration: How many seconds to decode. None reads to the end.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if advice := UNREADABLE_FORMATS.get(path.suffix.lower()):
        raise InputError(f"{path} is {advice}")
    if byte_offset is None:
        return _Decoder(str(path), path, offset, duration).decode()
    return _Decoder(f"{path}:{byte_offset}", _read_archive_entry(path, byte_offset), offset, duration).decode()


@dataclass
class _Decoder:
    name: str
    content: Path | bytes
    offset: float
    duration: float | None

    def decode(self) -> MultichannelRecording:
        import soundfile

        try:
            file = soundfile.SoundFile(self.content if isinstance(self.content, Path) else self._open_stream())
        except soundfile.LibsndfileError:
            return self._decode_with_ffmpeg(has_length=True)
        with file:
            log = file.extra_info
            chunk = _SHORT_CHUNK.search(log)
            if "lacks an end-of-stream bit" in log or (chunk and int(chunk[2]) + 1 < int(chunk[1]) < _PLACEHOLDER_SIZE):
                raise InputError(f"{self.name} is truncated")
            has_length = 0 < file.frames < 2**62 and (file.format != "MP3" or self._has_mp3_length_header())
            if has_length and file.format in _LIBSNDFILE_FORMATS:
                return self._decode_with_libsndfile(file)
            return self._decode_with_ffmpeg(has_length=has_length, is_wav=file.format in _WAV_FORMATS)

    def _decode_with_libsndfile(self, file: soundfile.SoundFile) -> MultichannelRecording:
        import soundfile

        start, stop = self._get_sample_range(file.samplerate, file.frames)
        if stop - start > MAX_SECONDS * file.samplerate:
            raise AudioTooLong(self.name, (stop - start) / file.samplerate)
        # The MP3 bit reservoir refers to earlier frames, so the first frames after a seek decode incorrectly.
        preroll = min(start, file.samplerate) if file.format == "MP3" else 0
        try:
            if start > preroll:
                file.seek(start - preroll)
            if file.subtype == "PCM_16":  # NumPy converts these to the same floats in a fraction of the time
                samples = file.read(stop - start, "int16", always_2d=True) * np.float32(2**-15)
            else:
                samples = file.read(preroll + stop - start, "float32", always_2d=True)[preroll:]
        except soundfile.LibsndfileError as error:
            raise InputError(f"{self.name} is damaged or truncated") from error
        if len(samples) < stop - start - _LENGTH_TOLERANCE_SECONDS * file.samplerate:
            raise InputError(f"{self.name} is truncated")
        return MultichannelRecording(samples, file.samplerate)

    def _decode_with_ffmpeg(self, *, has_length: bool, is_wav: bool = False) -> MultichannelRecording:
        import av

        options = {"format_whitelist": _FFMPEG_FORMATS}
        if is_wav and not has_length:
            options["ignore_length"] = "1"
        with self._open_stream() as file:
            try:
                container = av.open(file, "r", container_options=options)
            except (av.FFmpegError, OSError) as error:
                raise InputError(
                    f"{self.name} is damaged, or is not WAV, FLAC or another known audio format. "
                    "If it plays elsewhere, convert it to WAV"
                ) from error
            with container:
                if not container.streams.audio or not container.streams.audio[0].codec_context:
                    raise InputError(f"{self.name} holds no audio that can be decoded")
                try:
                    return self._decode_stream(container, has_length)
                except (av.FFmpegError, ValueError) as error:  # ValueError: the rate or the channels change
                    raise InputError(f"{self.name} is damaged or truncated") from error

    def _decode_stream(self, container: av.container.InputContainer, has_length: bool) -> MultichannelRecording:
        import av

        stream = container.streams.audio[0]
        rate, channel_count = stream.codec_context.rate, stream.codec_context.channels
        if not (rate and channel_count):
            raise InputError(f"{self.name} is damaged or truncated")
        start, stop = self._get_sample_range(rate, None)
        if self.duration is None and (seconds := _get_header_duration(container) - self.offset) > MAX_SECONDS:
            raise AudioTooLong(self.name, seconds)
        converter = av.AudioResampler("flt")  # it changes only the type of the samples
        chunks, decoded_count = [np.zeros((0, channel_count), np.float32)], 0
        for packet in container.demux(stream):
            if packet.is_corrupt and has_length:
                raise InputError(f"{self.name} is truncated")
            for frame in (frame for raw in stream.decode(packet) for frame in converter.resample(raw)):
                if decoded_count + frame.samples > start:
                    chunk = frame.to_ndarray().reshape(-1, channel_count).astype(np.float32)
                    chunks.append(chunk[max(start - decoded_count, 0) : max(stop - decoded_count, 0)])
                decoded_count += frame.samples
            if min(decoded_count, stop) - start > MAX_SECONDS * rate:
                raise AudioTooLong(self.name)
            if decoded_count >= stop:
                break
        else:
            if has_length and (
                not decoded_count or decoded_count / rate < _get_header_duration(container) - _LENGTH_TOLERANCE_SECONDS
            ):
                raise InputError(f"{self.name} is truncated")
            self._get_sample_range(rate, decoded_count)
        return MultichannelRecording(np.concatenate(chunks), rate)

    def _get_sample_range(self, rate: int, frame_count: int | None) -> tuple[int, int]:
        """Return the segment's start and stop indices. `frame_count` is the recording's length, or None."""
        start, end = round(self.offset * rate), 2**62 if frame_count is None else frame_count
        stop = end if self.duration is None else start + round(self.duration * rate)
        if (start and start >= end) or stop > end + _LENGTH_TOLERANCE_SECONDS * rate:
            raise InputError(f"{self.name} lasts only {end / rate:.2f} s, so the segment is not inside it")
        return start, end if stop > end - _ROUNDING_SECONDS * rate else stop

    def _has_mp3_length_header(self) -> bool:
        """Whether the first frame, which follows any ID3 tags, is a Xing header. Otherwise libsndfile estimates."""
        with self._open_stream() as file:
            while (header := file.read(10)).startswith(b"ID3"):
                file.seek(sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:]))), os.SEEK_CUR)
            return bool(re.search(b"Xing|Info", file.read(32)))

    def _open_stream(self) -> BinaryIO:
        try:
            return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)
        except OSError as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror}") from error


def _get_header_duration(container: av.container.InputContainer) -> float:
    """Return the duration in the header in seconds, or 0 if it has none."""
    stream = container.streams.audio[0]
    if container.format.name in _FORMATS_WITH_ESTIMATED_LENGTH:
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0


def _read_archive_entry(archive: Path, byte_offset: int) -> bytes:
    """Read the entry at `byte_offset`: a WAV file as Kaldi stores it, or any file as ESPnet's kaldiio does."""
    archive_size = archive.stat().st_size
    with archive.open("rb") as file:
        file.seek(min(byte_offset, archive_size))
        header = file.read(14)
        if header.startswith(b"RIFF"):
            start, size = byte_offset, 8 + int.from_bytes(header[4:8], "little")
        elif header.startswith(b"AUDIO") and len(header) > 5:  # then the number of bytes that give the size
            start, size = byte_offset + 6 + header[5], int.from_bytes(header[6 : 6 + header[5]], "little")
        else:
            raise InputError(
                f"{archive}:{byte_offset} is no audio entry of a Kaldi archive. If it holds a matrix of samples, "
                "load it with kaldiio and save it as WAV"
            )
        if start + size > archive_size:
            raise InputError(f"{archive}:{byte_offset} is truncated")
        file.seek(start)
        return file.read(size)
