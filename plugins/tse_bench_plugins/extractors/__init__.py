"""Extractors: each estimates the enrolled speaker's waveform from a mixture."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from tse_bench import RATE, Options, RegisterExtractor, Weights, hookimpl
from tse_bench.contracts.cues import ALL_CUES, REFERENCE_INDEX
from tse_bench.contracts.weights import get_base_directory

from ..registration import wrap_register
from ..separators import SepformerOptions
from .command_lines import split_command


class BsrnnOptions(Options):
    weights: Weights = Weights("@extractor")


class ContextBsrnnOptions(BsrnnOptions):
    weights: Weights = Weights("@context_extractor")


class CdcsPlusOptions(Options):
    context_extractor: Weights = Weights("@context_extractor")
    extractor: Weights = Weights("@extractor")
    selector: Weights = Weights("@selector")
    doubt: float = 0.25
    """Extract more candidates if the first one's cosine to the enrollment exceeds its residual's by less than this."""
    lead: float = Field(0.06, ge=0)
    """How much greater another candidate's cosine must be to replace the first."""


class SepformerTalkerOptions(SepformerOptions):
    source: int = Field(0, ge=0, le=1)
    """Which of the two talkers to return."""


class CommandOptions(Options):
    run: str
    """A command line. It is split into arguments, without a shell. `external_command` lists its placeholders."""
    files: tuple[Weights, ...] = ()
    """The files that it loads, such as a checkpoint. Their hashes identify its row, and must not change in a run."""
    rate: int | None = None
    """The sample rate of the files that it is given, if that is not 16,000."""
    cues: tuple[str, ...] | None = None
    """The cues that it needs. By default `{list}` has all of the suite's."""
    channels: Literal["all"] | None = None
    """With "all", the mixture's file has all channels, and `reference_index` is a cue."""
    folder: Path = Field(exclude=True)
    """The working directory. The default is the recipe's directory."""
    named_files: tuple[Weights, ...] = Field((), exclude=True)
    """Derived, not set by recipes: the files that `run` names, such as its script."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_paths(cls, values: dict[str, Any]) -> dict[str, Any]:
        command_line, directory = values.get("run"), values.get("folder", "")
        if not isinstance(command_line, str) or not isinstance(directory, str | Path):  # field validation reports it
            return {"folder": Path()} | values
        base_directory = get_base_directory(directory, get_base_directory(command_line, Path.cwd()))
        working_directory = (base_directory / Path(directory).expanduser()).resolve()
        paths = [working_directory / argument.rpartition("=")[2] for argument in split_command(command_line)]
        return values | {"folder": working_directory, "named_files": [path for path in paths if path.is_file()]}

    def list_cues(self) -> list[str]:
        """Return the names in `cues`, and those that the placeholders of `run` need."""
        names = [*(self.cues or ()), *(["enrollment"] if "{enrollment" in self.run else [])]
        if "{list}" in self.run:
            names += [ALL_CUES] if self.cues is None else []
            names += [REFERENCE_INDEX] if self.channels else []
        return names


@hookimpl
def register_extractors(register: RegisterExtractor) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin("mixture", "mixture:Mixture", "Control: the input, unchanged", cues=())
    register_builtin(
        "bsrnn-tse",
        "bsrnn:BsrnnExtractor",
        "Band-split RNN (BSRNN), cued by the enrollment's embedding",
        options=BsrnnOptions,
    )
    register_builtin(
        "bsrnn-context",
        "bsrnn:BsrnnExtractor",
        "BSRNN, cued by the enrollment's spectrum and frame-level embeddings",
        options=ContextBsrnnOptions,
    )
    register_builtin(
        "cdcs-plus",
        "cdcs_plus:CdcsPlus",
        "Ours: bsrnn-context, and other candidates only when in doubt",
        options=CdcsPlusOptions,
    )
    register_builtin(
        "sepformer",
        "sepformer_talker:SepformerTalker",
        "For recipes: one of the two talkers that SepFormer separates",
        options=SepformerTalkerOptions,
    )
    register_builtin(
        "command",
        "external_command:Command",
        "For recipes: a program in its own environment",
        options=CommandOptions,
        version=None,
        cache=False,
        whole_suite=True,
        rate=lambda options: options.rate or RATE,
        cues=CommandOptions.list_cues,
        channels=lambda options: options.channels or "one",
    )
