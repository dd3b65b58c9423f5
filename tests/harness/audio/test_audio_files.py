"""Audio files as other programs write them: complete files decode exactly, and truncated ones fail."""

import io
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from helpers import load_speech, make_noise, save_audio, write_text
from tse_bench import RATE, InputError, load_audio
from tse_bench.audio.samples import CLIPPED, load_recording
from tse_bench.io.file_lists import read_scp, select_segment

SPEECH = load_speech()
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # which a library would print for each file


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encode_speech(name, container, codec, *, piped=False, title=None, **options):
    """Write `SPEECH` with FFmpeg. To a pipe, it cannot seek back to write the length into the header."""
    target = Pipe() if piped else io.BytesIO()
    with av.open(target, "w", format=container, container_options=options) as file:
        file.metadata.update({"title": title} if title else {})
        stream = file.add_stream(codec, RATE, layout="mono", options={"abr": "1"} if codec == "mp3" else {})
        frame = av.AudioFrame.from_ndarray((SPEECH * 32768).astype(np.int16)[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    Path(name).write_bytes(target.getvalue())
    return Path(name)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


LOSSLESS = [
    ("a.wav", "wav", "pcm_s16le", {}),
    ("a.wav", "wav", "pcm_s24le", {}),
    ("a.wav", "wav", "pcm_f32le", {}),
    ("a.wav", "wav", "pcm_s16le", {"rf64": "always"}),
    ("a.flac", "flac", "flac", {}),
    ("a.aiff", "aiff", "pcm_s16be", {}),
    ("a.au", "au", "pcm_s16be", {}),
]


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(("name", "container", "codec", "options"), LOSSLESS)
def test_lossless_files_give_the_same_samples_also_from_a_pipe(name, container, codec, options, piped):
    assert np.array_equal(load_audio(encode_speech(name, container, codec, piped=piped, **options)), SPEECH)


@pytest.mark.parametrize(
    ("name", "container", "codec", "options"),
    [*LOSSLESS, ("a.mp3", "mp3", "mp3", {}), ("a.m4a", "ipod", "aac", {}), ("a.webm", "webm", "libopus", {})],
)
def test_truncated_file_is_refused(name, container, codec, options):
    with pytest.raises(InputError, match=r"truncated|damaged"):
        load_audio(truncate_file(encode_speech(name, container, codec, **options)))


@pytest.mark.parametrize(
    ("create_file", "delay"),
    [
        (lambda: encode_speech("a.mp3", "mp3", "mp3", piped=True), 1105),
        (lambda: save_audio("a.mp3", SPEECH, subtype="MPEG_LAYER_III"), 0),  # some FFmpegs state the wrong delay
        (lambda: encode_speech("a.m4a", "ipod", "aac"), 0),
    ],
)
def test_compressed_files_decode_to_the_end(create_file, delay):
    audio = load_audio(create_file())[delay:]
    assert len(SPEECH) <= len(audio) < len(SPEECH) + RATE / 10
    assert np.corrcoef(audio[: len(SPEECH)], SPEECH)[0, 1] > 0.95


def test_an_mp3_file_with_a_length_header_keeps_libsndfiles_samples():
    path = encode_speech("a.mp3", "mp3", "mp3")
    with soundfile.SoundFile(path) as file:
        assert np.array_equal(load_audio(path), file.read(dtype="float32"))


@pytest.mark.parametrize("header_size", [0, 0x7FFFEFFF, 0x7FFF0000, 0xFFFFFFFF])
def test_a_wav_header_that_holds_a_placeholder_is_ignored(header_size):
    data = bytearray(save_audio("a.wav", SPEECH, subtype="PCM_16").read_bytes())
    data[4:8], data[40:44] = min(header_size + 36, 0xFFFFFFFF).to_bytes(4, "little"), header_size.to_bytes(4, "little")
    Path("a.wav").write_bytes(data)
    assert np.array_equal(load_audio("a.wav"), SPEECH)


def test_sphere_is_decoded_unless_truncated():
    path = save_audio("a.sph", SPEECH, subtype="PCM_16", format="NIST")
    assert np.array_equal(load_audio(path), SPEECH)
    with pytest.raises(InputError, match="truncated"):
        load_audio(truncate_file(path))


@pytest.mark.parametrize(("name", "container", "codec"), [("a.wav", "wav", "pcm_s16le"), ("a.flac", "flac", "flac")])
def test_non_utf8_metadata_is_ignored(name, container, codec):
    path = encode_speech(name, container, codec, piped=True, title="Cafe")
    data = path.read_bytes()
    assert b"Cafe" in data
    path.write_bytes(data.replace(b"Cafe", "Café".encode("cp1252")))
    assert np.array_equal(load_audio(path), SPEECH)


def test_a_file_with_no_samples_is_empty_audio():
    assert len(load_audio(save_audio("a.wav", SPEECH[:0], subtype="PCM_16"))) == 0


def test_a_playlist_does_not_open_the_files_that_it_names():
    save_audio("other.wav", SPEECH)
    with pytest.raises(InputError, match="is not WAV"):
        load_audio(write_text("a.wav", "ffconcat version 1.0\nfile other.wav\n"))


@pytest.mark.slow
@given(st.sampled_from(["WAV", "FLAC", "NIST", "RF64"]), st.integers(0, 200), st.binary(min_size=1, max_size=8))
def test_corrupt_header_gives_audio_or_input_error(tmp_path_factory, file_format, position, damage):
    path = save_audio(tmp_path_factory.getbasetemp() / "damaged", make_noise(0.1), subtype="PCM_16", format=file_format)
    data = path.read_bytes()
    path.write_bytes(data[:position] + damage + data[position + len(damage) :])
    try:
        assert np.isfinite(load_recording(path).samples).all()
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("file_format", ["WAV", "NIST"])
def test_channel_selection_defaults_to_first(file_format):
    path = save_audio("a.wav", np.stack([SPEECH, -SPEECH, SPEECH[::-1]], 1), subtype="PCM_16", format=file_format)
    first, third = load_recording(path), load_recording(path, 3)
    assert np.array_equal(first.samples, SPEECH) and first.notes == ("read from channel 1 of 3",)
    assert np.array_equal(third.samples, SPEECH[::-1]) and third.notes == ("read from channel 3 of 3",)
    assert np.array_equal(load_recording(select_segment(Path("a.wav"), 0, 1), 2).samples, -SPEECH[:RATE])
    with pytest.raises(InputError, match="3 channels, so it has no channel 4"):
        load_recording(path, 4)
    assert load_recording(save_audio("mono.wav", SPEECH), 3).notes == ()


@pytest.mark.parametrize(
    ("audio", "subtype", "clipped"),
    [
        (SPEECH * 20, "PCM_16", True),
        (SPEECH * 20, "PCM_24", True),
        ((SPEECH * 20).clip(-1, 1), "FLOAT", True),
        (SPEECH * 20, "FLOAT", False),
        (SPEECH / abs(SPEECH).max(), "PCM_16", False),
    ],
)
def test_clipping_is_noted_but_a_normalised_peak_is_not(audio, subtype, clipped):
    assert (CLIPPED in load_recording(save_audio("a.wav", audio, subtype=subtype)).notes) == clipped


@pytest.mark.parametrize("file_format", ["WAV", "FLAC", "NIST"])
def test_a_segment_is_read_from_a_recording_past_the_limit(file_format, monkeypatch):
    monkeypatch.setattr("tse_bench.audio.decoding.MAX_SECONDS", 60)
    recording = np.resize(SPEECH, 120 * 100)
    save_audio("long.wav", recording, rate=100, subtype="PCM_16", format=file_format)
    segment = load_recording(select_segment(Path("long.wav"), 10.5, 30))
    assert np.array_equal(segment.samples, recording[1050:4050])
    assert len(load_recording(select_segment(Path("long.wav"), 110, None)).samples) == 1000
    with pytest.raises(InputError, match="the limit is 1"):
        load_audio("long.wav")
    for start, duration in (120, None), (110, 20):
        with pytest.raises(InputError, match=r"lasts only 120\.00 s"):
            load_recording(select_segment(Path("long.wav"), start, duration))


def test_mp3_segment_equals_slice_of_full_decode():
    full_audio = load_recording(
        save_audio("a.mp3", np.stack([make_noise(12), make_noise(12, 1)], 1), rate=44_100, subtype=None)
    ).samples
    for offset in 0.5, 1.5, 2.1, 3.3:
        segment = load_recording(select_segment(Path("a.mp3"), offset, 1)).samples
        np.testing.assert_allclose(segment, full_audio[round(offset * 44_100) :][:44_100], atol=1e-5)


def test_a_rounded_duration_of_the_whole_file_cuts_nothing():
    save_audio("a.wav", SPEECH[: RATE + 60])
    assert len(load_audio(select_segment(Path("a.wav"), 0, 1.0))) == RATE + 60


def test_entries_of_a_kaldi_archive():
    wav, flac = (save_audio(name, SPEECH, subtype="PCM_16").read_bytes() for name in ("a.wav", "a.flac"))
    entries = {"wav": wav, "flac": b"AUDIO\3" + len(flac).to_bytes(3, "little") + flac, "matrix": b"\0BFM "}
    archive, lines = b"", []
    for key, entry in (entries | {"cut": wav[:-9000]}).items():
        archive += f"{key} ".encode()
        lines.append(f"{key} d.ark:{len(archive)}\n")
        archive += entry
    Path("d.ark").write_bytes(archive)
    sources = read_scp(write_text("wav.scp", "".join(lines)))
    assert np.array_equal(load_audio(sources["wav"]), SPEECH) and np.array_equal(load_audio(sources["flac"]), SPEECH)
    assert np.array_equal(load_audio(select_segment(sources["flac"], 1, 1)), SPEECH[RATE : 2 * RATE])
    for key, cause in ("matrix", "no audio entry of a Kaldi archive"), ("cut", "truncated"):
        with pytest.raises(InputError, match=cause):
            load_audio(sources[key])
