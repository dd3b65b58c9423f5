"""The evaluation protocol of a stored run: what must be equal before its results compare with published ones."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from tse_bench import RATE, Board
from tse_bench.results import StoredRun
from tse_bench.results.queries import Results

_CONDITIONS = {
    "clean": "clean speech",
    "noisy": "WHAM! noise",
    "babble": "babble noise",
    "controlled": "noise at five SNRs",
    "pooled": "natural and controlled noise",
    "conversation": "conversations",
}
_MODES = {
    "min": "min mode (a mixture ends with its shortest utterance)",
    "max": "max mode (a mixture ends with its longest utterance)",
}
_ENROLLMENTS = {
    "speakerbeam": "SpeakerBeam's enrollments",
    "dpccn": "DPCCN's enrollments",
    "ts-superb": "TS-SUPERB's enrollments",
    "librispeech": "another LibriSpeech utterance as the enrollment",
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The trials of a built-in suite with given options. It does not depend on `--limit` or on the judges."""

    corpus: str
    split: Literal["dev", "test"] = "test"
    condition: str
    rate: int = RATE
    mode: Literal["min", "max"] | None = "min"
    """None for a corpus without modes."""
    targets: Literal["all", "first"] = "all"
    """Which talkers of a mixture are targets."""
    enrollments: str = "speakerbeam"
    enrollment_seconds: float | None = None
    """The duration to which the enrollments are cut. None means whole."""

    @property
    def title(self) -> str:
        return f"{self.corpus} {self.split.upper()}, {_CONDITIONS[self.condition]}"

    @property
    def description(self) -> str:
        """The rate, the mode, the targets and the enrollments, as a sentence."""
        clauses = [f"{self.rate / 1000:g} kHz"]
        if self.mode:
            clauses.append(_MODES[self.mode])
        if self.targets == "first":
            clauses.append("only the first talker as the target")
        clauses.append(_ENROLLMENTS[self.enrollments])
        if self.enrollment_seconds:
            clauses.append(f"enrollments cut to {self.enrollment_seconds:g} s")
        return f"{'; '.join(clauses)}."


_LIBRIMIX_ID = r"(dev|test):\d+-\d+-\d+_"
_DPCCN = Protocol(corpus="Libri2Mix", condition="clean", targets="first", enrollments="dpccn")

# For each built-in suite: its protocol with default options, and a pattern for the start of its trial ids.
SUITE_PROTOCOLS = {
    "libri2mix-clean": (Protocol(corpus="Libri2Mix", condition="clean"), _LIBRIMIX_ID),
    "libri2mix-noisy": (Protocol(corpus="Libri2Mix", condition="noisy"), _LIBRIMIX_ID),
    "libri2mix-dpccn-clean": (_DPCCN, _LIBRIMIX_ID),
    "libri2mix-dpccn-noisy": (replace(_DPCCN, condition="noisy"), _LIBRIMIX_ID),
    "libri2mix-babble": (Protocol(corpus="Libri2Mix", condition="babble"), f"babble_{_LIBRIMIX_ID}"),
    "libri2mix-controlled": (Protocol(corpus="Libri2Mix", condition="controlled"), f"controlled_{_LIBRIMIX_ID}"),
    "libri2mix-pooled": (Protocol(corpus="Libri2Mix", condition="pooled"), f"(controlled_)?{_LIBRIMIX_ID}"),
    "libri3mix-clean": (Protocol(corpus="Libri3Mix", condition="clean"), _LIBRIMIX_ID),
    "sparse-librimix": (
        Protocol(corpus="SparseLibriMix", condition="clean", mode=None, enrollments="ts-superb"),
        "sparse_(dev|test):",
    ),
    "libri-conversations": (
        Protocol(corpus="LibriSpeech", condition="conversation", mode=None, enrollments="librispeech"),
        "conversation_(dev|test):",
    ),
}


def find_protocol(results: Results, board: Board) -> Protocol | None:
    """Return the protocol of `board`, if one of its runs has one."""
    return next(filter(None, (find_run_protocol(results, run) for run in board.runs)), None)


def find_run_protocol(results: Results, run: StoredRun) -> Protocol | None:
    """Return the protocol that the stored title and trial ids of `run` show.

    None unless the suite is built in, has its published list and audio, and has that suite's trial ids. The ids rule
    out a user's list that merely has a built-in suite's name.
    """
    if run.suite_name not in SUITE_PROTOCOLS or run.split not in ("dev", "test"):
        return None
    default_protocol, id_pattern = SUITE_PROTOCOLS[run.suite_name]
    protocol = replace(default_protocol, split="dev" if run.split == "dev" else "test")
    for deviation in filter(None, run.suite_title.partition(" (")[2].removesuffix(")").split(", ")):
        if deviation == "8 kHz":
            protocol = replace(protocol, rate=8000)
        elif deviation == "max":
            protocol = replace(protocol, mode="max")
        elif deviation == "first talker":
            protocol = replace(protocol, targets="first")
        elif match := re.fullmatch(r"([\d.]+) s enrollments", deviation):
            protocol = replace(protocol, enrollment_seconds=float(match[1]))
        elif not re.fullmatch(r"first [\d,]+ trials?|own noise", deviation):
            return None
    query = "SELECT bool_and(regexp_matches(trial, ?)) AS has_suite_ids FROM trials WHERE suite = ?"
    [record] = results.query(query, [f"^{id_pattern}", run.suite])
    return protocol if record["has_suite_ids"] else None
