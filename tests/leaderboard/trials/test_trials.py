"""`tse-bench trials` and `listen`. conftest.py says on which trials each system swaps the talkers."""

import csv
import io
import json
from pathlib import Path

import pytest

from helpers import make_noise, make_noise_suite


@pytest.fixture
def list_trials(cli, scripted):
    def run_command(line, *arguments):
        return json.loads(cli(f"trials --judges scripted --format json {line}", *arguments).stdout)["trials"]

    return run_command


def get_trial_ids(records):
    return list(dict.fromkeys(record["trial"] for record in records))


def test_worst_trials_have_tags_choices_and_transcripts(list_trials, cli):
    all_records = sorted(list_trials("--system cdcs-5"), key=lambda record: record["values"]["si-sdr"])
    worst_records = list_trials("--system cdcs-5 --worst si-sdr --limit 3")
    assert len(all_records) == 48 and worst_records == all_records[:3]
    assert set(get_trial_ids(worst_records)) == {"m0-0", "m1-0", "m23-1"}
    [record] = list_trials("--system cdcs-5 m1-0")
    assert (record["tags"]["condition"], record["choices"]["candidate"]) == ("noisy", "full")
    assert [record["transcripts"][clip].strip() for clip in ("target", "output")] == [
        *("this is talker 2", "this is talker 3")
    ]
    assert {record["values"]["wer"] for record in list_trials("--system cdcs-5 --worst wer --limit 3")} == {25}

    text = cli("trials --system cdcs-5 m1-0").stdout
    assert all(part in text for part in ("condition=noisy", "candidate=full", "Output says: this is talker 3"))
    [row] = csv.DictReader(io.StringIO(cli("trials --system cdcs-5 m1-0 --format csv").stdout))
    assert (row["condition"], float(row["si-sdr"])) == ("noisy", record["values"]["si-sdr"])


def test_filters_on_tags_ids_and_values(list_trials):
    swap_options = "--system bsrnn-tse --where wrong-speaker=100 --where"
    assert get_trial_ids(list_trials(swap_options, "condition=noisy")) == [f"m{n}-0" for n in (1, 3, 5, 7, 9)]
    assert get_trial_ids(list_trials(swap_options, "snr < 0")) == ["m0-0", "m4-0", "m8-0"]
    assert get_trial_ids(list_trials(swap_options, "id=m2*")) == ["m2-0"]
    assert get_trial_ids(list_trials(swap_options, "si-sdr>0")) == []
    assert len(list_trials("--system bsrnn-tse --where id!=m2-*")) == 46


def test_worse_than_sorts_by_gap(list_trials):
    records = list_trials("--system cdcs-5 --worse-than bsrnn-tse --worst wrong-speaker")
    assert [(record["trial"], record["system"]) for record in records] == [("m23-1", "cdcs-5"), ("m23-1", "bsrnn-tse")]
    records = list_trials("--system bsrnn-tse --worse-than cdcs-5 --worst si-sdr")
    gaps = [b["values"]["si-sdr"] - a["values"]["si-sdr"] for a, b in zip(records[::2], records[1::2], strict=True)]
    assert len(gaps) == 8 and gaps == sorted(gaps, reverse=True)


def test_failed_trial_sorts_first(cli, bench):
    suite = make_noise_suite(2)
    outputs = {trial.id: trial.target() for trial in suite.trials} | {"m1-0": float("nan") * make_noise(0.25)}
    bench.score(outputs, "mine", suite=suite, metrics=["si-sdr"])
    report = json.loads(cli("trials --worst si-sdr --format json").stdout)
    assert (
        [record["trial"] for record in report["trials"] if record["failure"]]
        == get_trial_ids(report["trials"])[:1]
        == ["m1-0"]
    )
    assert any("incomplete" in note["message"] for note in report["notes"])


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("--worst wer", "with --system"),
        ("--worse-than cdcs-5", "needs --system"),
        ("--system cdcs-5 --worst were", "Did you mean 'wer'"),
        ("--system qwen-ud --judges scripted --worst si-sdr", "resynthesised"),
        ("--system cdcs-5 --where wer", "in quotes"),
        ("--system cdcs-5 --where wer>much", "not a number"),
        ("--system cdcs-5 --where conditon=noisy", "Did you mean 'condition'"),
        ("--system cdcs-5 --where condition=nosy", "Did you mean 'noisy'"),
        ("m0-0 m99-0", "m99-0"),
    ],
)
def test_invalid_query_error_names_the_cause(cli, scripted, line, expected_message):
    assert expected_message in cli(f"trials {line}", status=2).stderr


def test_listen_writes_only_selected_trials(cli, bench, scripted):
    cli("listen --system cdcs-5 --worse-than bsrnn-tse --worst wrong-speaker -o worse")
    page = Path("worse/listen.html").read_text("utf-8")
    assert "m23-1" in page and "bsrnn-tse" in page and "m0-0" not in page and "qwen-ud" not in page
    assert "<audio" in page or "data-audio" in page

    run = bench.results.runs()[0]
    cli(f"listen --suite {run.suite} --judges {run.panel} -o named -- m3-0")
    page = Path("named/listen.html").read_text("utf-8")
    assert "m3-0" in page and "qwen-ud" in page
    assert "No trial" in cli("listen --system cdcs-5 --where wer>500 -o none", status=2).stderr
