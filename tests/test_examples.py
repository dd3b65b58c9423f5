"""The examples, and the docs' snippets and links."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tse_bench_plugins
from helpers import ROOT, load_speech, parse_rows
from tse_bench.testing import check_plugin

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK_OPTIONS = ["--limit", "2", "--metric", "si-sdri", "--format", "json"]


@pytest.fixture(autouse=True)
def examples(working_directory, monkeypatch):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def test_score_existing_outputs(cli):
    cli("inputs inputs --limit 2")
    subprocess.run(["python", "infer.py", "inputs/inputs.csv", "outputs"], check=True)
    assert parse_rows(cli("score outputs --name my-model", *QUICK_OPTIONS))[0]["metrics"]["si-sdri"]["mean"] == 0


@pytest.mark.slow
def test_plugin_file_and_recipe(cli):
    rows = parse_rows(cli("run --plugin my_model.py --system my-model --system my-cdcs.toml", *QUICK_OPTIONS))
    assert [(row["system"], row["rank"]) for row in rows] == [("my-model", 1), ("my-cdcs", 1)]
    check_plugin("my_model.py")


def test_command_recipe(cli):
    assert parse_rows(cli("run --system my-command.toml", *QUICK_OPTIONS))[0]["complete"]


@pytest.mark.slow
def test_installed_package(cli, bench, monkeypatch):
    install = "-m pip install --quiet --no-deps --no-build-isolation --no-index --target installed ./tse-bench-example"
    subprocess.run([sys.executable, *install.split()], check=True)
    monkeypatch.syspath_prepend(Path("installed").absolute())

    [row] = parse_rows(cli("run --system example --limit 1 --metric spectrum-match --format json"))
    assert 0.5 < row["metrics"]["spectrum-match"]["mean"] < 1
    [output] = bench.results.query("FROM outputs")
    assert output["choices"] in [{"candidate": name, "bonus": 3.0} for name in ("mild", "deep")]
    check_plugin(sys.modules["tse_bench_example"])


@pytest.mark.slow
def test_recipe_sets_grounding_strength_and_window(bench):
    run = bench.run("gentle-csg.toml", limit=1, metrics=["dnsmos-p808"]).runs[0]
    assert run.recipe["grounding"] == {"use": "csg", "strength": 0.5, "window": 1}
    assert bench.results.query("SELECT choices ->> 'lambda' AS strength FROM outputs") == [{"strength": "0.5"}]


@pytest.mark.slow
def test_sweep_of_the_grounding_strength_ends_in_a_pdf(cli, bench):
    run_command, plot_command = re.findall(r"(?m)^tse-bench (.*)", Path("sweep_grounding.sh").read_text("utf-8"))
    cli(run_command, "--limit", 1)
    cli(plot_command)
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    rows = bench.results.query("SELECT system, choices ->> 'lambda' AS strength FROM outputs JOIN runs USING (run)")
    assert {row["system"]: float(row["strength"]) for row in rows} == {
        f"qwen-fixed-csg+strength={strength}": strength for strength in (0, 0.5, 1, 2)
    }


def test_validation_loop(capsys):
    runpy.run_path("validation_loop.py")
    assert re.fullmatch(r"(Epoch \d: SI-SDRi -?\d+\.\d\d dB, STOI 0\.\d{3}\n){2}", capsys.readouterr().out)


def test_python_snippets_run():
    namespace = {clip: load_speech(clip=clip) for clip in ("target", "mixture")} | {"output": load_speech()}
    for snippet in re.findall(r"(?s)\n\n```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8")):
        exec(snippet, namespace)
    assert set(namespace["bench"].results.to_pandas()["system"]) == {"my-model", "mixture", "halved"}


def test_docs_quote_examples_verbatim():
    quotations = [
        quotation
        for page in PAGES
        for quotation in re.findall(r"(?s)<!-- (examples/\S+) -->\n```\w+\n(.*?)```", page.read_text("utf-8"))
    ]
    assert len(quotations) >= 5
    for name, text in quotations:
        assert text in (ROOT / name).read_text("utf-8"), name


def test_doc_links_resolve():
    for page in [*PAGES, Path(tse_bench_plugins.__file__).parent / "model_sets" / "compact" / "README.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name}: {file}#{anchor}"


def test_sql_snippets_run(bench):
    bench.run("mixture", limit=2, metrics=["si-sdr"])
    queries = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/results.md").read_text("utf-8"))
    results = [bench.results.query(query) for query in queries]
    assert len(results[0]) == 2


def test_lightning_example_logs_the_means_of_defined_values(monkeypatch):
    logged = {}

    class LightningModule:
        def log(self, name, value, batch_size):
            logged[name] = value, batch_size

    monkeypatch.setitem(sys.modules, "lightning", SimpleNamespace(LightningModule=LightningModule))
    module = runpy.run_path("lightning_validation.py")["ExtractionModule"](lambda mixture, enrollment: mixture)
    mixture, target = load_speech(clip="mixture"), load_speech()
    module.validation_step(([mixture, mixture], None, [target, 0 * target], [len(target)] * 2))
    module.on_validation_end()
    assert logged["val/si-sdri"] == (0, 1)
    assert 0 < logged["val/stoi"][0] < 1
