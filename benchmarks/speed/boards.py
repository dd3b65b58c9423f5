"""Tables from a large store: 20 systems of 84,000 trials with nine metrics, made by copying one small run."""

import tempfile
from pathlib import Path

from timing import TSE_BENCH, time_command

from tse_bench import Bench

REPLICATE_RUN_SQL = """
    CREATE TEMP TABLE copies AS SELECT range AS copy FROM range(4200);
    CREATE TEMP TABLE names AS SELECT printf('%012x', range) AS new_run, 'system-' || range AS name FROM range(20);
    CREATE TEMP TABLE labels AS SELECT 'metric-' || range AS new_metric, range AS metric_index FROM range(9);
    UPDATE suites SET trials = 84000;
    CREATE OR REPLACE TABLE trials AS SELECT trials.* REPLACE (
        trial || copy AS trial, (position + 20 * copy)::INTEGER AS position, group_id || copy AS group_id
    ) FROM trials, copies;
    CREATE OR REPLACE TABLE runs AS SELECT runs.* REPLACE (new_run AS run, name AS system) FROM runs, names;
    CREATE OR REPLACE TABLE metrics AS SELECT metrics.* REPLACE (
        new_run AS run, new_metric AS metric, new_metric AS label, metric_index::INTEGER AS position
    ) FROM metrics, names, labels;
    CREATE OR REPLACE TABLE outputs AS SELECT outputs.* REPLACE (
        new_run AS run, trial || copy AS trial, md5(random()::VARCHAR) AS audio
    ) FROM outputs, names, copies ORDER BY copy // 100, new_run;
    CREATE OR REPLACE TABLE scores AS SELECT scores.* REPLACE (
        new_run AS run, trial || copy AS trial, new_metric AS metric, value + random() AS value
    ) FROM scores, names, labels, copies ORDER BY copy // 100, new_run;
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        Bench(directory, progress=False).run("mixture", metrics=["si-sdr"])
        script = (
            f"import duckdb; duckdb.connect({str(Path(directory, 'results.duckdb'))!r}).execute({REPLICATE_RUN_SQL!r})"
        )
        time_command(TSE_BENCH[0], "-c", script)  # in another process, whose memory the commands below do not inherit
        for line in "leaderboard", "leaderboard --by condition", "compare system-0 system-1":
            run = time_command(*TSE_BENCH, *line.split(), "--workspace", directory)
            print(f"{line}: {run.seconds:.1f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
