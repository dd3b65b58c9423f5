"""Writing the site into a directory, and the workflows that publish it and check submissions."""

import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from helpers import NOISY_EXPORT, ROOT, write_text
from tse_bench import Bench, InputError
from tse_bench_leaderboard.site import write_listening_page


def read_workflow_steps(workflow):
    """The steps of a workflow that run something other than an installer."""
    jobs = yaml.safe_load((ROOT / f".github/workflows/{workflow}.yml").read_text("utf-8"))["jobs"].values()
    return [step for job in jobs for step in job["steps"] if "run" in step and not step["run"].startswith("pip ")]


def parse_arguments(step):
    command = step["run"].replace("$GITHUB_SERVER_URL/$GITHUB_REPOSITORY", "https://example.org/bench")
    program, *command_arguments = shlex.split(command.partition(">>")[0])
    assert program == "tse-bench"
    return command_arguments


def test_a_rebuild_replaces_only_its_own_files(cli, demo_bench, scripted_site):
    shutil.copytree(scripted_site, "site")
    write_text("site/CNAME", "example.org"), write_text("site/system-of-mine.html", "my own page")
    build = f"leaderboard --site site --workspace {demo_bench.workspace}"
    cli(build)
    assert {path.name for path in Path("site").glob("system-*")} == {"system-unchanged.html", "system-of-mine.html"}
    assert Path("site/CNAME").exists() and not list(Path("site").rglob("*.svg"))
    assert "WER was not measured" in Path("site/audit.html").read_text("utf-8")

    with pytest.raises(InputError, match="part of another report"):
        write_listening_page(demo_bench, demo_bench.results.select_board_runs(), [], Path("site"))
    write_text("site/claims.html", "my own page")
    assert "would be overwritten" in cli(build, status=2).stderr
    assert "must be a web address" in cli(build, "--repository", "javascript:alert(1)", status=2).stderr


@pytest.mark.slow
def test_the_pages_workflow_builds_a_site_with_the_published_runs_and_audio(cli):
    Path("leaderboard").symlink_to(ROOT / "leaderboard")
    imports, demo, build = map(parse_arguments, read_workflow_steps("pages"))
    cli("", *imports)
    cli("", *demo, "--limit", 1, "--metric", "wer")
    cli("", *build)
    assert "https://example.org/bench" in Path("site/index.html").read_text("utf-8")
    assert "CSG lowers WER" in Path("site/claims.html").read_text("utf-8")
    listen = Path("site/listen.html").read_text("utf-8")
    assert listen.index("<audio") < listen.index('<section class="board" id="libri2mix')


@pytest.mark.slow
def test_the_submission_workflow_takes_only_whole_exports_of_test_runs(cli, demo_bench):
    imports, check, show = read_workflow_steps("submission")
    Path("leaderboard/results").mkdir(parents=True)
    shutil.copy(NOISY_EXPORT, "leaderboard/results")
    cli("", *parse_arguments(imports))
    exec(check["run"], {})
    assert "| cdcs-plus |" in cli("", *parse_arguments(show)).stdout

    Bench(demo_bench.workspace).export_runs("leaderboard/results/demo.parquet")
    cli("", *parse_arguments(imports))
    with pytest.raises(SystemExit, match="unchanged on demo"):
        exec(check["run"], {})

    Path("leaderboard/results/cut.parquet").write_bytes(NOISY_EXPORT.read_bytes()[:-100])
    assert "cut.parquet" in cli("", *parse_arguments(imports), status=2).stderr
