# Checks the exports that a pull request adds to the leaderboard. It cannot prove that their scores are true.
# docs/site.md says which of its steps have really run.
name: Submission

on:
  pull_request:
    paths: [leaderboard/results/**]

permissions:
  contents: read

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version-file: .python-version, cache: pip }
      - run: pip install .
      - name: Every export is whole, and its trials are those of its suite
        run: tse-bench import leaderboard/results
      - name: Every run is complete, and on TEST
        shell: python
        run: |
          import sys
          from tse_bench import Bench

          unfit = [
              f"{run.system} on {run.suite_title} ({run.status}): submit only complete runs with --split test."
              for run in Bench().results.runs()
              if not run.complete or run.split != "test"
          ]
          if unfit:
              sys.exit("\n".join(unfit))
      - name: Show the boards with the new runs in place
        run: tse-bench leaderboard --format markdown >> "$GITHUB_STEP_SUMMARY"
