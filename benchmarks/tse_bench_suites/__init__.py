"""The built-in suites. Each corpus has a package, whose `__init__.py` holds its registration and options."""

from pathlib import Path

from tse_bench import RegisterDownloads, RegisterSuite, RegisterTable, hookimpl

from . import conversations, diagnose, librimix, manifests, sparse_librimix

FROZEN_DIRECTORY = Path(__file__).parent / "frozen"


@hookimpl
def register_suites(register: RegisterSuite) -> None:
    conversations.register_suites(register)  # before the Kaldi suite, which takes any directory
    manifests.register_suites(register)
    librimix.register_suites(register)
    sparse_librimix.register_suites(register)
    diagnose.register_suites(register)


@hookimpl
def register_downloads(register: RegisterDownloads) -> None:
    librimix.register_downloads(register)
    sparse_librimix.register_downloads(register)
    conversations.register_downloads(register)
    diagnose.register_downloads(register)


@hookimpl
def register_tables(register: RegisterTable) -> None:
    register("demo", FROZEN_DIRECTORY / "demo.toml", summary="The five compact systems on the demo suite")
    register("paper", FROZEN_DIRECTORY / "paper.toml", summary="The paper's Tables 1 and 2, as reported")
