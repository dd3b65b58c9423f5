# The tests and the frozen demo table on three systems. docs/setup.md says where they have really run.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run: { shell: bash }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version-file: .python-version, cache: pip }
      - name: Keep the downloaded models
        uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ runner.os }}-${{ hashFiles('plugins/tse_bench_plugins/model_sets/**/*.toml') }}
      - name: Install the small CPU-only torch
        if: runner.os == 'Linux'
        run: pip install torch torchaudio --index-url https://download.pytorch.org/whl/cpu
      - run: pip install -e ".[dev]"
      - name: Lint and types
        if: runner.os == 'Linux'
        run: ruff check && ruff format --check && mypy
      - run: pytest
      - name: The five systems give the frozen demo table
        run: |
          tse-bench run --system bsrnn-tse --system cdcs-5 --system qwen-ud --system qwen-fixed-csg --system qwen-adaptive-csg
          tse-bench check demo
