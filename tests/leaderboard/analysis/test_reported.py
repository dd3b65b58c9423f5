"""The reported results: their file, `leaderboard --reported`, and table rows that name one."""

import csv
import json
from pathlib import Path

import pytest

from helpers import make_noise_suite, write_text
from tse_bench import InputError
from tse_bench_leaderboard.analysis.reported import METRIC_COLUMNS, REPORTED_PATH, load_reported_results

WESEP = "WeSep BSRNN (train-360)"


@pytest.fixture
def store_run(bench):
    """Return a function that stores a run with the title and trial ids of a small part of a Libri2Mix suite."""

    def store(name="libri2mix-clean", variant="first 4 trials", split="test", seed=0):
        suite = make_noise_suite(2 + seed, name=name)
        trials = [
            trial.model_copy(update={"id": f"{split}:1-2-{index}_4-5-6:1", "tags": {"talker": str(index % 2)}})
            for index, trial in enumerate(suite.trials)
        ]
        suite = suite.model_copy(update={"trials": trials, "split": split, "variant": variant})
        bench.run("mixture", suite=suite, metrics=["si-sdr", "si-sdri"])

    return store


def run_table(cli, rows, *, header='metrics = ["si-sdr"]', status=0, output_format="markdown"):
    write_text("spec.toml", f'{header}\n[[rows]]\nsystems = "mixture"\n[[rows]]\n{rows}')
    return cli(f"table spec.toml --format {output_format}", status=status)


def test_shipped_file_is_valid():
    results = load_reported_results()
    assert len(results) == len(REPORTED_PATH.read_text("utf-8").splitlines()) - 1


def test_columns_equal_those_of_the_measured_metrics(bench):
    for column in METRIC_COLUMNS:
        metric = bench.registry.get_registration("metric", column.name).resolve_factory()
        assert (metric.label, getattr(metric, "unit", ""), metric.direction) == (column.label, column.unit, "higher")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"system": "WeSep BSRNN"}, "already has a row with this protocol"),
        ({"stoi": "87.3"}, "stoi must be from 0 to 1, got 87.3"),
        ({"si-sdr": "nan"}, "si-sdr"),
        ({"si-sdr": ""}, "values"),
        ({"url": "javascript:alert(1)"}, "url"),
        ({"source": ""}, "source"),
        ({"first_hand": "maybe"}, "first_hand"),
        ({"corpus": "WSJ0-2mix"}, "corpus, condition and enrollments must be one of"),
        ({"enrollments": "dpccn"}, "targets must be 'first'"),
        ({"mode": ""}, "mode must be"),
        ({"rate": "16"}, "rate must be 8000 or 16000, got 16"),
        ({"extra": "1"}, "one for each column"),
    ],
)
def test_invalid_row_is_rejected_with_its_line(changes, expected_message):
    header, first_row, *_ = csv.reader(REPORTED_PATH.read_text("utf-8").splitlines())
    new_row = dict(zip(header, first_row, strict=True)) | {"system": "New"} | changes
    path = Path("reported.csv").absolute()
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, first_row, new_row.values()])
    with pytest.raises(InputError, match=f"line 3: .*{expected_message}"):
        load_reported_results(path)


def test_results_are_quoted_under_the_board_without_rank_or_bold(cli, store_run):
    store_run()
    assert WESEP not in cli("leaderboard").stdout
    board, reported = cli("leaderboard --reported --format markdown").stdout.split("Reported by others")
    assert "| 1 | mixture" in board and WESEP not in board
    assert f"| {WESEP} | 16.57 |" in reported and "| Rank" not in reported and "| **" not in reported
    assert "cover 6,000 trials, and the measured ones only 4 of them" in reported
    assert "only 2 of them" in cli("leaderboard --reported --where talker=1 --format markdown").stdout

    data = json.loads(cli("leaderboard --reported --format json").stdout)
    assert [row["system"] for row in data["rows"]] == ["mixture"]
    assert {row["suite_fingerprint"] for row in data["reported"]} == {data["rows"][0]["suite_fingerprint"]}


@pytest.mark.parametrize(
    ("suite", "expected_sources"),
    [
        ({}, {"REAL-T", "TS-SUPERB"}),
        ({"variant": "8 kHz, first talker"}, {"IGC-DPMNet", "SEF-PNet"}),
        ({"name": "libri2mix-dpccn-clean", "variant": "8 kHz"}, {"SEF-PNet"}),
        ({"variant": "8 kHz"}, set()),
        ({"variant": "max"}, set()),
        ({"variant": "3 s enrollments"}, set()),
        ({"split": "dev"}, set()),
        ({"name": "libri2mix-noisy"}, set()),
        ({"name": "mine.csv"}, set()),
    ],
)
def test_only_results_of_the_same_protocol_are_quoted(cli, store_run, suite, expected_sources):
    store_run(**suite)
    records = json.loads(cli("leaderboard --reported --format json").stdout)["reported"]
    assert {record["source"] for record in records} == expected_sources


def test_table_row_names_a_reported_result(cli, store_run):
    store_run()
    text = run_table(cli, f'reported = "{WESEP}"', header='metrics = ["si-sdr", "si-sdri"]').stdout
    assert f"| {WESEP}† | 16.57 | – |" in text
    assert "† Reported by REAL-T" in text and "only 4 of them" in text

    text = run_table(cli, f'reported = "{WESEP}"\nlabel = "WeSep"\nsource = "Li et al."').stdout
    assert "| WeSep† | 16.57 |" in text and "† Reported by Li et al." in text


def test_named_result_fills_only_blocks_of_its_protocol(cli, store_run):
    store_run()
    store_run("libri2mix-noisy", seed=1)
    blocks = "".join(f'[[columns]]\nsuite = "libri2mix-{name}"\n' for name in ("noisy", "clean"))
    text = run_table(cli, f'reported = "{WESEP}"', header=f'metrics = ["si-sdr"]\n{blocks}').stdout
    assert f"| {WESEP}† | – | 16.57 |" in text


@pytest.mark.parametrize(
    ("header", "value", "expected_message"),
    [
        ('metrics = "si-sdr"', '"SEF-PNet"', f"\n  {WESEP}"),
        ('metrics = "si-sdri"', f'"{WESEP}"', "Add one of these: si-sdr."),
        ('metrics = "si-sdr"\nwhere.talker = 1', f'"{WESEP}"', "nothing is reported on this table's trials"),
        ('metrics = "si-sdr"', "16.57", "expected the name of a reported result"),
    ],
)
def test_unusable_name_is_rejected(cli, store_run, header, value, expected_message):
    store_run()
    assert expected_message in run_table(cli, f"reported = {value}", header=header, status=2).stderr
