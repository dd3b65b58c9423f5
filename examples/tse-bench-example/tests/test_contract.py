import tse_bench_example

from tse_bench.testing import check_plugin


def test_contract():
    check_plugin(tse_bench_example)
