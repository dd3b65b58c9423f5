"""The `register` function that each hook receives. Its type declares what that hook accepts.

Annotate a hook with it, and a type checker catches a selector that is registered as an extractor:

    @tse_bench.hookimpl
    def register_extractors(register: tse_bench.RegisterExtractor) -> None:
        register("my-model", MyModel, files=["best.pt"])

All of them take a `name`, by which users select it, and a `summary` for `tse-bench list`. The summary of a
class or function is by default the first line of its docstring. Where a `factory` may be a string, it is written
`"module:attribute"`, and the module is imported only on first use.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel

from .downloads import Download
from .scoring import DerivedMetric, Judge, Metric
from .suites import Suite
from .systems import (
    BatchEnhancer,
    BatchExtractor,
    BatchGenerator,
    BatchSelector,
    BatchSeparator,
    CuedExtractor,
    Enhancer,
    Extractor,
    Generator,
    Grounding,
    Selector,
    Separator,
    View,
    WholeSuiteExtractor,
)

if TYPE_CHECKING:
    import click

    from .tables import Report


Files = Iterable[str | Path]
Rate = int | Callable[[Any], int]
CueNames = Sequence[str] | Callable[[Any], Sequence[str]]
ChannelMode = Literal["one", "all"] | Callable[[Any], Literal["one", "all"]]
Document = str | Path | Mapping[str, Any]
MetricDefault = bool | Literal["without-references", "with-absent-targets"]


class RegisterPart[Contract](Protocol):
    def __call__(
        self,
        name: str,
        factory: Callable[..., Contract] | str,
        *,
        options: type[BaseModel] | None = None,
        version: str | None = None,
        files: Files = (),
        cache: bool = False,
        summary: str = "",
    ) -> None:
        """Register a part: an object that implements one of the contracts.

        Args:
            name: Its name in recipes and panels.
            factory: A class or function that creates the part, called on first use. If it has a parameter `device`,
                it is given one, such as `"cpu"` or `"cuda:0"`.
            options: A subclass of `tse_bench.Options`. Recipes set its fields, and `factory` is given an instance.
            version: Increment it when the part's results change. Judges and metrics share a ranking only within one
                version; without a version, every edit of their code starts a new ranking.
            files: The files and directories that it loads, such as a checkpoint. Their hashes are stored with each
                run, and a run fails if one of them changes before it ends.
            cache: Reuse its results in later commands. This promises that they depend only on its inputs, options,
                `Weights` and `files`, and on the source of its own package or plugin file.
            summary: One line for `tse-bench list`.
        """


class RegisterAudioPart[Contract](Protocol):
    def __call__(
        self,
        name: str,
        factory: Callable[..., Contract] | str,
        *,
        options: type[BaseModel] | None = None,
        version: str | None = None,
        files: Files = (),
        cache: bool = False,
        summary: str = "",
        rate: Rate = 16_000,
        training_data: str = "",
    ) -> None:
        """Register a part that may work at another sample rate. It has the arguments of `RegisterPart`, and:

        Args:
            rate: The sample rate at which it receives and returns audio, or a function from its options to that rate.
                With 8000, it gets the samples of an 8 kHz suite unchanged.
            training_data: A sentence on what its weights were trained on, for the site's page of a system.
        """


class RegisterExtractor(Protocol):
    def __call__(
        self,
        name: str,
        factory: Callable[..., Extractor | BatchExtractor | WholeSuiteExtractor | CuedExtractor] | str,
        *,
        options: type[BaseModel] | None = None,
        version: str | None = None,
        files: Files = (),
        cache: bool = False,
        summary: str = "",
        rate: Rate = 16_000,
        training_data: str = "",
        whole_suite: bool = False,
        cues: CueNames = ("enrollment",),
        channels: ChannelMode = "one",
    ) -> None:
        """Register an extractor. It has the arguments of `RegisterAudioPart`, and:

        Args:
            whole_suite: It is a `WholeSuiteExtractor`, and gets all of a suite's inputs in one call.
            cues: The names of the cues that it needs, with `"enrollment"` if it needs that too. `extract_batch` gets a
                list for each, and `extract_all` a dict after each pair. Like `channels`, it may be a function.
            channels: With `"all"`, its mixture has the shape (channels, samples), and it returns the reference channel.
        """


class RegisterMetric(Protocol):
    def __call__(
        self,
        name: str,
        factory: Callable[..., Metric | DerivedMetric] | str,
        *,
        options: type[BaseModel] | None = None,
        version: str | None = None,
        files: Files = (),
        cache: bool = False,
        summary: str = "",
        default: MetricDefault = True,
    ) -> None:
        """Register a metric. It has the arguments of `RegisterPart`, and:

        Args:
            default: When it is measured without being named: always, never, only on suites that have no clean
                references, or only on suites in which some trials' target does not speak.
        """


RegisterSeparator = RegisterAudioPart[Separator | BatchSeparator]
RegisterEnhancer = RegisterAudioPart[Enhancer | BatchEnhancer]
RegisterSelector = RegisterAudioPart[Selector | BatchSelector]
RegisterGenerator = RegisterAudioPart[Generator | BatchGenerator]
RegisterView = RegisterPart[View]
RegisterGrounding = RegisterPart[Grounding]
RegisterJudge = RegisterPart[Judge]


class RegisterSuite(Protocol):
    def __call__(
        self,
        name: str,
        factory: Callable[..., Suite] | str,
        *,
        options: type[BaseModel] | None = None,
        summary: str = "",
        default: bool = False,
    ) -> None:
        """Register a suite.

        Args:
            name: Its name for `--suite`.
            factory: A function that returns the `Suite`. It is given an instance of `options`, if there are any.
            options: A subclass of `tse_bench.Options`. Each of its fields becomes a command-line option.
            summary: One line for `tse-bench list`.
            default: Use it when no suite is named. Of several such suites, the one registered last is used.
        """


class RegisterSystem(Protocol):
    def __call__(self, name: str, factory: Document, *, summary: str = "", training_data: str = "") -> None:
        """Register a system. `factory` is its recipe: the path of a TOML file, or a dict of the same shape."""


class RegisterSet(Protocol):
    def __call__(
        self, name: str, factory: Document, *, summary: str = "", training_data: str = "", default: bool = False
    ) -> None:
        """Register a model set or a panel. `factory` is the path of a TOML file, or a dict of the same shape.

        With `default`, it is used when none is named. Of several such, the one registered last is used.
        """


class RegisterValue[Contract](Protocol):
    def __call__(self, name: str, factory: Contract | str, *, summary: str = "") -> None:
        """Register `factory` itself, which is a function, a command or a file, as the hook describes."""


type _Command = click.Command  # evaluated lazily, so that `import tse_bench` does not import click

# Assignments, since `hook_calls` reads their signatures at run time.
RegisterDownloads = RegisterValue[Callable[[str | None], Iterable[Download]]]
RegisterTable = RegisterValue[Path]
RegisterContext = RegisterValue[Callable[[], AbstractContextManager[object]]]
RegisterDevice = RegisterValue[Callable[[], str]]
RegisterFormat = RegisterValue[Callable[["Report"], str]]
RegisterCommand = RegisterValue[_Command]
