"""Static source hashes: in provenance, and in the definition of an unversioned metric."""

from pathlib import Path

import pytest

from helpers import make_noise_suite, write_text
from tse_bench import Bench
from tse_bench.utils.digests import digest_path

PLUGIN = """
import pathlib, sys, tse_bench
sys.path.append(str(pathlib.Path(__file__).parent / "src"))
class Part:
    def extract(self, mixture, enrollment):
        return mixture
    def measure(self, trial):
        from nets import small
        return small.VALUE
@tse_bench.hookimpl
def register_extractors(register):
    register("mine", Part, version="1")
@tse_bench.hookimpl
def register_metrics(register):
    register("mine", Part)
"""
NOTEBOOK = """
import tse_bench
class Metric:
    def measure(self, trial):
        return {value}
class Plugin:
    @tse_bench.hookimpl
    def register_metrics(self, register):
        register("mine", Metric, cache=True, version={version})
"""


def get_latest_definition(bench):
    return bench.results.query("SELECT definition FROM metrics JOIN runs USING (run) ORDER BY started DESC")[0]


def test_sources_and_definitions_depend_on_content_and_not_on_the_checkout():
    sources, definitions = [], []
    for checkout, value in ("a", 1), ("b", 1), ("b", 2):
        write_text(f"{checkout}/src/nets/small.py", "from .values import VALUE")
        write_text(f"{checkout}/src/nets/values.py", f"VALUE = {value}")
        write_text(f"{checkout}/unused.py", f"NAME = '{checkout}'")
        bench = Bench(plugins=[write_text(f"{checkout}/plugin.py", PLUGIN)], progress=False)
        sources.append(bench.run("mine", suite=make_noise_suite(1), metrics=["mine"]).runs[0].provenance["sources"])
        definitions.append(get_latest_definition(bench))
    assert set(sources[0]) == {f"extractor mine/{name}" for name in ("plugin.py", "nets/small.py", "nets/values.py")}
    assert sources[0] == sources[1]
    assert [name for name in sources[1] if sources[1][name] != sources[2][name]] == ["extractor mine/nets/values.py"]
    assert definitions[0] == definitions[1] != definitions[2]


@pytest.mark.parametrize(("version", "definition_count"), [(None, 2), ("'1'", 1)])
def test_code_without_a_file_is_never_cached_and_shares_a_ranking_only_by_version(version, definition_count):
    definitions = set()
    for value in 1, 2:
        cell = {"__name__": "notebook"}
        exec(NOTEBOOK.format(value=value, version=version), cell)
        bench = Bench(plugins=[cell["Plugin"]()], progress=False)
        assert bench.run("mixture", suite=make_noise_suite(1), metrics=["mine"]).rows[0].metrics["mine"].mean == value
        definitions.add(get_latest_definition(bench)["definition"])
    assert len(definitions) == definition_count


def test_declared_directory_may_contain_the_workspace_and_links_to_ancestors(bench):
    write_text("infer.py", "")
    initial_digest = digest_path(Path())
    bench.run("mixture", suite=make_noise_suite(1), metrics=["si-sdr"])
    Path("current").symlink_to("."), Path("parent").symlink_to("..")
    assert digest_path(Path()) == initial_digest
    write_text("infer.py", "edited")
    assert digest_path(Path()) != initial_digest
