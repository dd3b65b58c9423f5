"""Reading manifests: formats, encodings, columns and segments."""

import gzip
import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from helpers import DEMO, DEMO_DIRECTORY, make_noise, save_audio, write_manifest, write_text
from tse_bench import RATE, InputError, load_audio
from tse_bench.io.file_lists import select_segment
from tse_bench.utils.text_files import read_text
from tse_bench_suites.manifests.manifest import read_trials

CLEAN = """\
id,mixture,enrollment,target,room
007,my clips/m.wav,my clips/e.wav,my clips/t.wav,NA
1e3,my clips/m.wav,my clips/t.wav,my clips/e.wav,#2
"""


@pytest.fixture(autouse=True)
def audio_files(working_directory):
    for seed, name in enumerate("met"):
        save_audio(f"my clips/{name}.wav", make_noise(seed=seed))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("id,mixture", "ID,Mixture"),
        "My trials,,,,\n\n" + CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("/", "\\"),
    ],
)
def test_spreadsheet_dialects_equal_plain_csv(text):
    Path("saved.csv").write_bytes(text.encode())
    trials = read_trials(Path("saved.csv"))
    assert trials == read_trials(write_text("clean.csv", CLEAN))
    assert [(trial.id, trial.tags) for trial in trials] == [("007", {"room": "NA"}), ("1e3", {"room": "#2"})]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_encodings_preserve_accents(encoding):
    Path("a.csv").write_bytes(CLEAN.replace("NA", "Küche “groß”").replace("\n", "\r\n").encode(encoding))
    assert [trial.tags["room"] for trial in read_trials(Path("a.csv"))] == ["Küche “groß”", "#2"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(["utf-8", "utf-16"]))
def test_read_text_round_trips_unicode(tmp_path_factory, text, encoding):
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_interferer_language_and_target_absent_columns():
    m, e, t = (Path(f"my clips/{name}.wav") for name in "met")
    columns = {"interferer10": m, "interferer": e, "Interferer 2": t, "language": "de", "target_absent": "FALSE"}
    path = write_manifest("a.csv", columns, {"target": "", "target_absent": "1"}, {})
    three, absent, plain = read_trials(write_text(path, path.read_text().replace("target_absent", "Target absent")))
    assert (three.interferer, three.other_interferers, three.language) == (e, (t, m), "de")
    assert [trial.target_absent for trial in (three, absent, plain)] == [False, True, False]
    assert [trial.tags.get("target_absent") for trial in (three, absent, plain)] == ["no", "yes", "no"]


def test_offset_and_duration_select_the_segment_of_all_but_the_enrollment():
    segments = {"offset": "1,0", "duration": 1.5}, {"enrollment_offset": 0.5, "enrollment_duration": 1}
    first, second = read_trials(write_manifest("a.csv", *segments))
    for name in "mixture", "target", "interferer":
        assert np.array_equal(load_audio(first.sources[name]), load_audio(DEMO[0].sources[name])[RATE:40_000])
    assert np.array_equal(load_audio(second.enrollment), load_audio(DEMO[1].enrollment)[8000:24_000])
    assert (first.enrollment, second.mixture, first.tags) == (DEMO[0].enrollment, DEMO[1].mixture, {})


@pytest.mark.parametrize(
    "columns",
    [
        {"start": 1, "duration": 1.5},
        {"Start": 1, "END": 2.5},
        {"offset": 1, "stop": 2.5},
        {"start": 1, "offset": 1.0, "end": 2.51, "duration": 1.5},
    ],
)
def test_start_with_duration_or_end_selects_segment(columns):
    [trial] = read_trials(write_manifest("a.csv", columns))
    assert np.array_equal(load_audio(trial.target), load_audio(DEMO[0].target)[RATE:40_000])
    assert trial.tags == {}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"start": 1, "offset": 2}, "contradict each other: start=1.0, offset=2.0"),
        ({"start": 1, "end": 2, "duration": 2}, "contradict each other: start=1.0, end=2.0, duration=2.0"),
        ({"start": 0, "stop": 48000, "duration": 3}, "contradict each other"),
        ({"enrollment_start": 2, "enrollment_end": 1}, "empty segment: enrollment_start=2.0"),
        ({"start": 1, "duration": 0}, "empty segment"),
    ],
)
def test_inconsistent_segment_is_refused(columns, message):
    with pytest.raises(InputError, match=f"line 2 has .*{message}"):
        read_trials(write_manifest("a.csv", columns))


def test_duration_without_start_cuts_nothing_and_mismatch_is_noted(cli):
    actual_duration = round(soundfile.info(DEMO[1].mixture).duration, 2)
    path = write_manifest("a.csv", {"duration": 1.0}, {"duration": actual_duration})
    assert [trial.sources for trial in read_trials(path)] == [trial.sources for trial in DEMO[:2]]
    stdout = cli("run --system mixture --metric si-sdr --suite", path).stdout
    assert re.search(r"listed duration that is not the audio's.*\(1 trial\)", " ".join(stdout.split()))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "[a].parquet"])
def test_compressed_and_parquet_manifests_equal_csv(name):
    path = write_text("clean.csv", CLEAN)
    duckdb.connect().execute(f"COPY (FROM read_csv('clean.csv', all_varchar = true)) TO '{name}'")
    assert read_trials(Path(name)) == read_trials(path)


def test_parquet_keeps_numbers_and_booleans_and_refuses_embedded_audio():
    columns = "7 id, 'm.wav' enrollment, 0.5 AS start, true target_absent, 'nan'::DOUBLE room"
    duckdb.connect().execute(f"COPY (SELECT {columns}, 'm.wav' mixture) TO 'a.parquet'")
    [trial] = read_trials(Path("a.parquet"))
    assert (trial.id, trial.tags) == ("7", {"target_absent": "yes"})
    assert trial.mixture == select_segment(Path("m.wav"), 0.5, None)
    duckdb.connect().execute(f"COPY (SELECT {columns}, {{'bytes': 'RIFF'::BLOB}} mixture) TO 'a.parquet'")
    with pytest.raises(InputError, match="an object for mixture; expected a file path"):
        read_trials(Path("a.parquet"))


def test_json_lines_give_the_same_trials():
    header, *lines = (line.split(",") for line in CLEAN.splitlines())
    text = "\n\n".join(json.dumps(dict(zip(header, line, strict=True)) | {"interferer": None}) for line in lines)
    assert read_trials(write_text("a.jsonl", text.replace('"1e3"', "1e3"))) == read_trials(write_text("a.csv", CLEAN))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", CLEAN.replace("1e3", "007").encode(), r"repeats trial ids:\s+007"),
        ("a.csv", CLEAN.replace("NA", "hall, east").encode(), "line 2, has more cells"),
        ("a.csv", CLEAN.replace("NA", '"hall').encode(), "unclosed quote"),
        ("a.csv", CLEAN.replace("room", "Target").encode(), "more than one column called 'target'"),
        (
            "a.csv",
            CLEAN.replace("enrollment", "cue").encode(),
            "needs a column enrollment, cue:NAME or cue-file:NAME",
        ),
        ("a.csv", (CLEAN + "total,,,,2\n").encode(), "line 4 has no mixture or enrollment"),
        ("a.csv", CLEAN.replace("NA", "请把备用钥匙").encode("gbk"), "line 2, is not UTF-8 text: save it as UTF-8"),
        ("a.csv", CLEAN.replace("#2", "Łazienka").encode("cp1250"), "line 3, is not UTF-8 text"),
        ("a.csv", b"\xef\xbb\xbfid\r\xfc", "line 2, is not UTF-8 text"),
        ("a.csv", CLEAN.encode("utf-16")[:-1], "line 3, is not UTF-8 text"),
        ("a.csv", CLEAN.encode("utf-16-le"), "line 1, is not UTF-8 text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        ("a.parquet", b"PAR1", "could not be read"),
        ("a.xlsx", b"PK\3\4\x14\0", r"is a \.xlsx file"),
        ("a.csv", CLEAN.replace("room", "offset").encode(), "line 2 has 'NA' for offset"),
        ("a.csv", CLEAN.replace("room", "target_absent").encode(), "line 3 has '#2' for target_absent"),
        ("a.csv", b"", "It is empty"),
        ("a.jsonl", b"[{}]", "line 1, is not a JSON object"),
        ("a.jsonl", b"7", "line 1, is not a JSON object"),
    ],
)
def test_invalid_manifest_error_names_cause(bench, name, data, message):
    Path(name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        bench.suite(name)


def test_metric_without_reference_is_skipped_with_warning(cli):
    result = cli("run --system mixture --metric si-sdr --metric wrong-speaker --suite", write_text("a.csv", CLEAN))
    assert "no interferer, so these metrics are left out: wrong-speaker" in result.stderr
    assert "SI-SDR" in result.stdout


def test_all_missing_files_are_named_at_once(cli):
    message = cli(
        "run --system mixture --suite", write_manifest("a.csv", {"target": "x.wav"}, {"mixture": "y.wav"}), status=2
    ).stderr
    assert "x.wav" in message and "y.wav" in message


@pytest.mark.slow
def test_fingerprint_depends_on_content_not_paths_or_order(bench):
    def compute_fingerprint(text, **options):
        return bench.run("mixture", suite=write_text("a.csv", text), metrics=["si-sdr"], **options).runs[0].suite

    header, first, second = CLEAN.splitlines()
    expected = compute_fingerprint(CLEAN)
    assert compute_fingerprint(f"{header}\n{second}\n{first}") == expected
    assert compute_fingerprint(CLEAN.replace("my clips", "/home/someone/my clips"), data=".") == expected
    assert compute_fingerprint(CLEAN, limit=1) != expected
    save_audio("my clips/e.wav", make_noise(seed=9))
    assert compute_fingerprint(CLEAN) != expected


def test_demo_matches_its_documentation():
    assert len(DEMO) == 20
    assert all(3 <= soundfile.info(trial.mixture).duration <= 5 for trial in DEMO)
    assert {(trial.target, trial.interferer) for trial in DEMO} == {(trial.interferer, trial.target) for trial in DEMO}
    assert sum(trial.tags["condition"] == "noisy" for trial in DEMO) == 10
    assert {trial.tags["sexes"] for trial in DEMO} == {"same", "different"}
    assert sum(path.stat().st_size for path in DEMO_DIRECTORY.iterdir()) < 5e6
