"""Shards are joined only if they ran the same code, and a retry replaces a failed shard."""

import pytest

from helpers import make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench

SUITE = make_noise_suite(4)
PLUGIN = """
    import tse_bench

    class Model:
        def extract(self, mixture, enrollment):
            import shard_network
            return shard_network.GAIN * mixture

    @tse_bench.hookimpl
    def register_extractors(register):
        register("model", Model, version="1")
"""


def export_shard(name, index, parts):
    bench = Bench(name, plugins=[parts])
    bench.run("model", suite=SUITE, shard=f"{index}/2", metrics=["si-sdr"])
    bench.export_runs(f"{name}.parquet")
    return f"{name}.parquet"


@pytest.mark.slow
def test_shards_with_different_sources_are_not_joined(bench, caplog):
    files = []
    for name, index, gain in ("first", 1, 1), ("edited", 2, 2), ("second", 2, 1):
        write_text(f"{name}-checkout/shard_network.py", f"GAIN = {gain}")
        files.append(export_shard(name, index, write_text(f"{name}-checkout/model.py", PLUGIN)))
    assert not bench.import_runs(*files[:2]).joined
    assert "shard_network.py" in caplog.text
    assert "model.py" not in caplog.text
    assert len(bench.import_runs(files[2]).joined) == 1


@pytest.mark.slow
@pytest.mark.parametrize("imports_first_shard_again", [False, True])
def test_retried_shard_is_joined(bench, imports_first_shard_again):
    def extract(mixture, enrollment):
        if errors:
            raise errors.pop()
        return mixture

    parts, errors = make_plugin(extractors={"model": make_extractor(extract, version="1")}), []
    first_file = export_shard("first", 1, parts)
    errors.append(MemoryError("transient"))
    imported = bench.import_runs(first_file, export_shard("failed", 2, parts))
    assert (len(imported.joined), imported.waiting) == (1, [])
    assert [(row.trials, row.failed) for row in bench.leaderboard()[0].rows] == [(8, 1)]

    retry_file = export_shard("retry", 2, parts)
    imported = bench.import_runs(*([first_file, retry_file] if imports_first_shard_again else [retry_file]))
    assert (len(imported.joined), imported.waiting) == (1, [])
    assert [(row.trials, row.failed, row.rank) for row in bench.leaderboard()[0].rows] == [(8, 0, 1)]
