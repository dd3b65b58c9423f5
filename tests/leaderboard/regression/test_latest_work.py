"""`check` compares the user's latest run: in random command histories, and in specific sequences."""

import os
import random
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from pydantic import Field

from helpers import make_noise_suite, make_plugin, write_text
from tse_bench import Bench, InputError, Options, Suite
from tse_bench_leaderboard.analysis import frozen_tables
from tse_bench_leaderboard.regression import checking, freezing

FULL_SUITE = make_noise_suite(3)
SUITES = {
    "list": Suite(name="list", trials=FULL_SUITE.trials[:4]),
    "edited list": Suite(name="list", trials=FULL_SUITE.trials[2:]),
    "full": FULL_SUITE,
}
PLUGIN = """
    import tse_bench

    class Settings(tse_bench.Options):
        boost: float

    class Mine:
        def __init__(self, options):
            self.boost = options.boost

        def extract(self, mixture, enrollment):
            return mixture + {gain} * self.boost * enrollment

    @tse_bench.hookimpl
    def register_extractors(register):
        register("blend", Mine, options=Settings, version="1")
"""


def make_outputs(suite, enrollment_gain):
    return {trial.id: trial.mixture() + enrollment_gain * trial.enrollment() for trial in suite.trials}


def get_mean(board):
    return board.rows[0].metrics["si-sdr"].mean


@cache
def compute_expected_mean(suite, enrollment_gain):
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(directory, progress=False)
        board = bench.score(
            make_outputs(SUITES[suite], enrollment_gain), "new", suite=SUITES[suite], metrics=["si-sdr"]
        )
    return pytest.approx(get_mean(board), abs=1e-3)  # only `run` rounds the inputs to 16 bits


@dataclass(frozen=True)
class RunRecord:
    """The expected state of a run created at `time`. Any two gains differ by more than the tolerance."""

    time: int
    suite: str
    enrollment_gain: float | None  # None if the system was broken


class UserSimulator:
    """Runs commands for a system named `mine`, and records the expected state of each stored run."""

    def __init__(self, seed=0):
        self.random, self.time = random.Random(seed), 0
        self.gain, self.boost, self.suite = 1, 1, "list"
        self.records_by_run, self.exports, self.frozen = {}, [], None
        self.bench = Bench(progress=False)

    @property
    def latest(self):
        return max(self.records_by_run.values(), key=lambda record: record.time, default=None)

    def edit(self):
        name = self.random.choice(["gain", "gain", "boost", "suite"])
        choices = {"gain": [1, 1, 2, None], "boost": [1, 2], "suite": ["list", *SUITES]}
        setattr(self, name, self.random.choice(choices[name]))

    def run(self):
        path = write_text("mine.py", PLUGIN.format(gain=self.gain))
        recipe = write_text("mine.toml", f'extractor = {{ use = "blend", boost = {self.boost} }}')
        board = Bench(plugins=[path], progress=False).run(recipe, suite=SUITES[self.suite], metrics=["si-sdr"])
        self.records_by_run |= self._record_run(board, self.gain and self.gain * self.boost)

    def score(self, bench=None):
        suite, enrollment_gain = SUITES[self.suite], (self.gain or 4) * self.boost
        records = self._record_run(
            (bench or self.bench).score(make_outputs(suite, enrollment_gain), "mine", suite=suite, metrics=["si-sdr"]),
            enrollment_gain,
        )
        if not bench:
            self.records_by_run |= records
        return records

    def rescore(self):
        try:
            self.bench.rescore(metrics=["si-sdri"])
        except InputError as error:  # no complete run, or one that was imported without its audio
            assert "again" in str(error) or "no results" in str(error)
        for run in self.bench.results.runs() if self.records_by_run else ():
            if run.run not in self.records_by_run:
                self.records_by_run[run.run] = self.records_by_run[run.rescored]

    def export(self):
        """From this workspace or from another machine, to be imported at any later time."""
        bench = (
            self.bench
            if self.records_by_run and self.random.random() < 0.5
            else Bench(f"other-{self.time}", progress=False)
        )
        records = dict(self.records_by_run) if bench is self.bench else self.score(bench)
        bench.export_runs(file := f"{len(self.exports)}.parquet")
        self.exports.append((file, records))

    def import_(self):
        if not self.exports:
            self.export()
        file, records = self.random.choice(self.exports)
        self.bench.import_runs(file)
        self.records_by_run |= records

    def delete(self):
        if self.records_by_run:
            self.bench.delete(run := self.random.choice(list(self.records_by_run)[-3:]))
            del self.records_by_run[run]

    def freeze(self):
        if not self.latest or self.latest.enrollment_gain is None:
            with pytest.raises(InputError):
                freezing.freeze_results(self.bench, Path("expected.toml"))
            return
        Path("expected.toml").unlink(missing_ok=True)
        table = freezing.freeze_results(self.bench, Path("expected.toml"))
        self.frozen = self.latest, len(table.boards) == 1 and table.boards[0].rows[0].values.keys() == {"si-sdr"}
        assert self.check()

    def check(self):
        if not self.frozen:
            return False
        passed = checking.has_passed(
            checking.check_table(self.bench.results, frozen_tables.load_frozen_table(self.bench, "expected.toml"))
        )
        record, is_alone = self.frozen
        if passed:
            assert self.latest.enrollment_gain == record.enrollment_gain
        elif is_alone and self.latest and replace(self.latest, time=record.time) == record:
            assert "si-sdr" not in max(self.bench.results.runs(), key=lambda run: run.sort_key).metrics
        return passed

    def assert_board_values(self):
        for board in self.bench.leaderboard() if self.records_by_run else ():
            suites = {self.records_by_run[run.run].suite for run in board.runs if not run.source_suite_title}
            for row in board.rows:
                if row.complete and "si-sdr" in row.metrics:
                    [suite] = suites
                    assert row.metrics["si-sdr"].mean == compute_expected_mean(
                        suite, self.records_by_run[row.run].enrollment_gain
                    )

    def _record_run(self, board, enrollment_gain):
        self.time += 1
        assert get_mean(board) == (enrollment_gain and compute_expected_mean(self.suite, enrollment_gain))
        return {board.rows[0].run: RunRecord(self.time, self.suite, enrollment_gain)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("TSE_BENCH_HISTORIES", 2))))
def test_check_passes_only_if_latest_run_is_within_tolerance(seed):
    """Set TSE_BENCH_HISTORIES to try more seeds."""
    user = UserSimulator(seed)
    step_weights = {"edit": 6, "run": 4, "score": 1, "rescore": 1, "export": 1, "import_": 1, "delete": 1, "freeze": 1}
    user.run(), user.freeze()
    for step in user.random.choices(list(step_weights), list(step_weights.values()), k=18):
        print(step)
        getattr(user, step)()
        if step not in ("edit", "export", "freeze"):
            user.check()
    user.assert_board_values()


@pytest.mark.slow
def test_an_edit_before_freezing_hides_no_later_regression():
    user = UserSimulator()
    user.run()
    user.boost = 2
    user.run(), user.freeze()
    user.boost = 1  # back to a recipe that has a complete run
    user.run()
    assert not user.check()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "gain", "should_pass"), [("edited list", 1, False), ("full", 2, False), ("full", 1, True)]
)
def test_later_run_on_other_trials_counts_if_list_or_system_changed(suite, gain, should_pass):
    user = UserSimulator()
    user.run(), user.freeze()
    user.suite, user.gain = suite, gain
    user.run()
    assert user.check() == should_pass


def test_a_rescore_is_no_newer_than_its_source_even_after_the_clock_is_set_back():
    user = UserSimulator()
    user.run(), user.freeze()
    with duckdb.connect("tse-results/results.duckdb") as connection:
        connection.execute("UPDATE runs SET made = made + INTERVAL 1 DAY")
    user.gain = None
    user.run(), user.rescore()
    assert len(user.records_by_run) == 3
    assert not user.check()


@pytest.mark.slow
def test_two_suites_and_two_recipes_of_one_name_can_be_frozen_side_by_side():
    recipes = [
        write_text(f"{boost}/mine.toml", f'extractor = {{ use = "blend", boost = {boost} }}') for boost in (1, 2)
    ]
    bench = Bench(plugins=[write_text("mine.py", PLUGIN.format(gain=1))], progress=False)
    bench.run(*recipes, suite=FULL_SUITE, metrics=["si-sdr"])
    for trials in FULL_SUITE.trials[:2], FULL_SUITE.trials[2:]:  # as dev/manifest.csv and test/manifest.csv
        suite = Suite(name="manifest.csv", trials=trials)
        bench.score(make_outputs(suite, 1), "theirs", suite=suite, metrics=["si-sdr"])
    table = freezing.freeze_results(bench, Path("expected.toml"))
    assert [cell.status for cell in checking.check_table(bench.results, table)] == ["passed"] * 4

    bench.run(write_text(recipes[0], 'extractor = "mixture"'), recipes[1], suite=FULL_SUITE, metrics=["si-sdr"])
    assert not checking.has_passed(checking.check_table(bench.results, table, systems=["mine"]))


def test_a_slice_can_drift_while_the_mean_holds(bench):
    def score(*gains):
        outputs = {
            trial.id: trial.mixture() + gains[trial.tags["condition"] == "noisy"] * trial.enrollment()
            for trial in suite.trials
        }
        bench.score(outputs, "mine", suite=suite, metrics=["si-sdr"])

    suite = make_noise_suite(2)
    score(1, 3)
    table = freezing.freeze_results(bench, Path("expected.toml"), by=["condition"], tolerances={"si-sdr": 1})
    assert frozen_tables.load_frozen_table(bench, "expected.toml") == table
    score(3, 1)
    assert {cell.name: cell.status for cell in checking.check_table(bench.results, table)} == {
        "si-sdr": "passed",
        "si-sdr [condition=clean]": "drifted",
        "si-sdr [condition=noisy]": "drifted",
    }


def test_edited_helper_module_is_detected_without_common_trials():
    def run(gain, trials):
        write_text("helper.py", f"GAIN = {gain}")
        bench = Bench(plugins=[path], progress=False)
        bench.run(recipe, suite=Suite(name=trials[0].id, trials=trials), metrics=["si-sdr"])
        return bench

    path = write_text("mine.py", "    import helper" + PLUGIN.format(gain="helper.GAIN"))
    recipe = write_text("mine.toml", 'extractor = { use = "blend", boost = 1 }')
    table = freezing.freeze_results(run(1, FULL_SUITE.trials[:2]), Path("expected.toml"))
    assert checking.has_passed(checking.check_table(run(1, FULL_SUITE.trials[2:]).results, table))
    [cell] = checking.check_table(run(20, FULL_SUITE.trials[2:]).results, table)
    assert (cell.status, "changed form" in cell.reason) == ("incomparable", True)


def test_an_edit_that_changes_none_of_the_frozen_outputs_fails_no_check():
    user = UserSimulator()
    user.run(), user.freeze()
    user.suite, user.gain = "full", 1.0  # other source, the same outputs
    user.run()
    assert user.check()


@pytest.mark.slow
def test_equal_recipes_in_two_directories_keep_their_rows_and_warn_on_replacement(caplog):
    class ShareOptions(Options):
        enrollment_gain: float = Field(exclude=True)

    def blend(options):
        return SimpleNamespace(extract=lambda mixture, enrollment: mixture + options.enrollment_gain * enrollment)

    bench = Bench(plugins=[make_plugin(extractors={"blend": (blend, {"options": ShareOptions})})], progress=False)
    recipes = [
        write_text(
            f"{enrollment_gain}/mine.toml", f'extractor = {{ use = "blend", enrollment_gain = {enrollment_gain} }}'
        )
        for enrollment_gain in (1, 2)
    ]
    bench.run(*recipes, suite=SUITES["list"], metrics=["si-sdr"])
    table = freezing.freeze_results(bench, Path("expected.toml"))
    bench.run(*reversed(recipes), suite=SUITES["list"], metrics=["si-sdr"])
    assert checking.has_passed(checking.check_table(bench.results, table))
    assert "replaces" not in caplog.text
    bench.run(recipes[1], suite=SUITES["list"], metrics=["si-sdr"])
    assert "replaces that of another recipe file" in caplog.text


@pytest.mark.slow
def test_edited_command_script_is_detected_without_declared_files(bench):
    def run(source, trial):
        write_text("infer.py", f"import shutil, sys\nshutil.copy(sys.argv[{source}], sys.argv[3])")
        bench.run(recipe, suite=Suite(name=trial.id, trials=[trial]), metrics=["si-sdr"])

    line = f"'{Path(sys.executable).as_posix()}' infer.py {{mixture}} {{enrollment}} {{output}}"
    recipe = write_text("mine.toml", f'extractor = {{ use = "command", run = "{line}" }}')
    run(2, FULL_SUITE.trials[0])
    table = freezing.freeze_results(bench, Path("expected.toml"))
    for source in 2, 1:
        run(source, FULL_SUITE.trials[2])
        assert checking.has_passed(checking.check_table(bench.results, table)) == (source == 2)
