"""An extractor that runs an external program, for systems whose dependencies conflict with those of tse-bench.

The placeholders in its command line say how it is run:

- Once for the whole suite. It reads `{list}`, a CSV file, or the Kaldi lists `{mixture_scp}` and `{enrollment_scp}`,
  and writes `<id>.wav` for each trial into the directory `{outputs}`.
- Once for each trial. It reads the files `{mixture}` and `{enrollment}`, and writes the file `{output}`.
"""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tse_bench import RATE, Audio, InputError, Output
from tse_bench.audio.directories import find_audio
from tse_bench.audio.samples import load_recording, write_audio
from tse_bench.contracts.systems import ExtractorInput
from tse_bench.io.input_files import write_inputs

from . import CommandOptions
from .command_lines import split_command
from .process_tree import run_process_tree

_LIST_FILENAMES = {"list": "inputs.csv", "mixture_scp": "mixture.scp", "enrollment_scp": "enrollment.scp"}
_TRIAL_PLACEHOLDERS = ("mixture", "enrollment", "output")
_PLACEHOLDER = re.compile(rf"\{{({'|'.join([*_LIST_FILENAMES, 'outputs', *_TRIAL_PLACEHOLDERS])})\}}")


class Command:
    loads_in_every_call = True

    def __init__(self, options: CommandOptions) -> None:
        self._arguments = split_command(options.run)
        self._working_directory = options.folder
        self._rate = options.rate or RATE
        placeholders = set(_PLACEHOLDER.findall(options.run))
        self._is_per_suite = "outputs" in placeholders and bool(placeholders & {"list", "mixture_scp"})
        if not self._is_per_suite and not {"mixture", "output"} <= placeholders <= set(_TRIAL_PLACEHOLDERS):
            raise InputError(
                "its command must contain {outputs} with {list} or {mixture_scp}, to run once; "
                "or else {mixture} and {output}, to run for each trial"
            )
        if options.cues and "list" not in placeholders:
            raise InputError(f"its option cues is {list(options.cues)}, so its command must contain {{list}}")
        if not self._working_directory.is_dir():
            raise InputError(f"its option folder is {self._working_directory}; expected an existing directory")

    def extract_all(self, inputs: Iterable[tuple[Any, ...]]) -> Iterator[Output | Exception]:
        if self._is_per_suite:  # an input has a dict of cues unless the recipe has `cues = []`
            yield from self._extract_suite((mixture, enrollment, dict(*cues)) for mixture, enrollment, *cues in inputs)
        else:
            yield from (self._extract_trial(mixture, enrollment) for mixture, enrollment, *_ in inputs)

    def _extract_suite(self, inputs: Iterable[ExtractorInput]) -> Iterator[Output | Exception]:
        """The input files are numbered, so that no file name reveals a speaker."""
        stems: list[str] = []

        def number_inputs() -> Iterator[tuple[str, ExtractorInput]]:
            for extractor_input in inputs:
                stems.append(f"t{len(stems):06}")
                yield stems[-1], extractor_input

        with tempfile.TemporaryDirectory(prefix="tse-bench-") as temporary_directory:
            input_directory = Path(temporary_directory, "inputs")
            output_directory = Path(temporary_directory, "outputs")
            write_inputs(input_directory, number_inputs(), rate=self._rate, absolute=True)
            output_directory.mkdir()
            list_paths = {placeholder: input_directory / filename for placeholder, filename in _LIST_FILENAMES.items()}
            self._run_command(list_paths | {"outputs": output_directory})
            files_by_relative_path = find_audio(output_directory)
            files_by_stem = defaultdict[str, list[Path]](list)
            for relative_path, files in files_by_relative_path.items():  # some toolkits write into a subdirectory
                files_by_stem[relative_path.rpartition("/")[2]] += files
            for stem in stems:
                yield _read_output(files_by_relative_path.get(stem) or files_by_stem[stem], f"{stem}.wav")

    def _extract_trial(self, mixture: Audio, enrollment: Audio | None) -> Output | Exception:
        with tempfile.TemporaryDirectory(prefix="tse-bench-") as temporary_directory:
            paths = {name: Path(temporary_directory, f"{name}.wav") for name in _TRIAL_PLACEHOLDERS}
            write_audio(paths["mixture"], mixture, self._rate)
            if enrollment is not None:
                write_audio(paths["enrollment"], enrollment, self._rate)
            try:
                self._run_command(paths)
            except InputError as error:
                return error
            return _read_output([paths["output"]] if paths["output"].exists() else [], "{output}")

    def _run_command(self, path_by_placeholder: dict[str, Path]) -> None:
        arguments = [
            _PLACEHOLDER.sub(lambda match: str(path_by_placeholder.get(match[1], match[0])), argument)
            for argument in self._arguments
        ]
        try:
            exit_status = run_process_tree(arguments, self._working_directory)
        except OSError as error:
            raise InputError(f"'{arguments[0]}' could not be started: {error.strerror}") from error
        if exit_status:  # its files may be intermediate results of a step that did not run
            cause = f"exited with status {exit_status}" if exit_status > 0 else f"was killed by signal {-exit_status}"
            raise InputError(f"the command {cause}, so its output files are ignored")


def _read_output(files: list[Path], expected_filename: str) -> Output | Exception:
    if len(files) != 1:
        return InputError(f"the command wrote {len(files)} files for this trial; expected {expected_filename}")
    try:
        return Output(*load_recording(files[0])[:2])
    except InputError as error:
        return error
