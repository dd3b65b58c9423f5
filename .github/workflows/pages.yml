# Publishes the site. In the repository's settings, set the source of Pages to "GitHub Actions".
# docs/site.md says which of its steps have really run.
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version-file: .python-version, cache: pip }
      - name: Keep the downloaded models
        uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ runner.os }}-${{ hashFiles('plugins/tse_bench_plugins/model_sets/**/*.toml') }}
      - run: pip install .
      - run: tse-bench import leaderboard/results
      - name: Run the demo suite, since exports have no audio to listen to
        run: >-
          tse-bench run --suite demo --system mixture --system bsrnn-tse --system cdcs-5 --system cdcs-plus
          --system qwen-ud --system qwen-fixed-csg --system qwen-adaptive-csg
      - run: tse-bench leaderboard --site site --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-pages-artifact@v5
        with: { path: site }

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
