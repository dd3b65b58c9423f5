"""Judges, which evaluate clips, and metrics, which turn a trial into a number."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ..audio.samples import Audio
from .options import Validated

Direction = Literal["higher", "lower"]


class Judge(Protocol):
    """A model that evaluates clips for the metrics: a recogniser, a speaker encoder or a quality predictor.

    What a judge returns for a clip is called its verdict. Silent clips never reach a judge: their verdict is the value
    of its attribute `silence`, or None. The attribute `batch_size` (default 8) limits the number of clips in one call.

    If its options have a field `language`, the harness makes one judge for each language of the suite, with that
    field set to the language's code. The factory should raise `InputError` for a language that it does not know.
    """

    def judge(self, clips: list[Audio]) -> Iterable[Any]:
        """Return one verdict for each of `clips`: a transcript, an embedding, a score, or a dict of them."""


class JudgedTrial(Protocol):
    """What a metric sees: a system's output, the trial's audio, and the judges' verdicts that it `needs`."""

    @property
    def output(self) -> Audio:
        """The system's output. Its length may differ from the mixture's."""

    @property
    def mixture(self) -> Audio:
        """The recording in which the talkers overlap."""

    @property
    def enrollment(self) -> Audio:
        """The other recording of the target speaker. A trial with cues may lack it, so list it in `needs`."""

    @property
    def target(self) -> Audio:
        """The target's clean speech. A metric that reads it must list `"target"` in `needs`."""

    @property
    def interferer(self) -> Audio:
        """The other talker's clean speech. A metric that reads it must list `"interferer"` in `needs`."""

    @property
    def interferers(self) -> Mapping[str, Audio]:
        """Every other talker that is not silent, by the name of the clip: `interferer`, `interferer2` and so on."""

    @property
    def rate(self) -> int:
        """The sample rate of all this audio: 16,000, or 8,000 for a `native_rate` metric on an 8 kHz mixture."""

    @property
    def text(self) -> str:
        """What the target says. A metric that reads it must list `"text"` in `needs`."""

    @property
    def language(self) -> str:
        """The code of the language that is spoken, such as `en` or `zh`."""

    @property
    def silent(self) -> bool:
        """Whether the output is silent, or too short to judge."""

    @property
    def processing_seconds(self) -> float | None:
        """How long the system took to make the output. None for outputs given to `score`, and for a `command`."""

    @property
    def hardware(self) -> str:
        """The CPU or GPU on which the system ran."""

    def verdict(self, judge: str, clip: str = "output") -> Any:
        """Return the verdict of the judge with the role `judge` on `clip`, which is `output`, `target` and so on.

        A metric that needs a verdict on `interferer` also gets it for every name in `interferers`.
        """


@dataclass(frozen=True)
class Measurement:
    """A metric's value for one trial, with details to store beside it."""

    value: float
    counts: Mapping[str, float] = field(default_factory=dict)
    """The numbers behind the value, such as substitutions and insertions."""
    weight: float = 1.0
    """The trial's weight in the mean."""
    warning: str | None = None
    """A remark for the notes under the table, which count the trials that share it."""
    warning_kind: str = "metric-warning"
    """The `kind` of that note. `measure` warns once for each kind."""


class Metric(Protocol):
    """Turns one trial into a number. It may set any field of `MetricTraits` as an attribute."""

    def measure(self, trial: JudgedTrial) -> float | Measurement | None:
        """Return the value of `trial`, or None where its references leave the value undefined."""


class DerivedMetric(Protocol):
    """A metric that follows from another one's values, so that it needs no audio and imported runs have it too.

    Of `MetricTraits` it sets only `label`, `direction`, `unit`, `digits`, `value_range` and `binary`.
    """

    @property
    def derived_from(self) -> str:
        """The name of the other metric."""

    def derive(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return this metric's value for each of the other's `values`, none of which is NaN."""


class DisplayTraits(Validated):
    """The traits that affect only reports. They are read from the registered class, so they apply to old runs too."""

    column_priority: int | None = 0
    """In a narrow table, 0 is always shown, 1 and up are shown in that order while they fit, and None is a detail."""
    ranking_metric: str | None = None
    """A metric that ranks in this one's place, if it was measured and the user names no metrics."""
    warning_tolerances: Mapping[str, float] = {}
    """By `warning_kind`: omit the note unless its trials move the mean by more than this fraction."""
    wrong_talker_threshold: float | None = None
    """A worse value suggests that the output is another talker's, by which a board detects permuted outputs."""
    predicted_quality: bool = False
    """It rates how the output sounds, whatever its words are. The site shows it for a generator only beside WER."""


class MetricTraits(DisplayTraits):
    """The attributes by which a metric describes itself. All are optional."""

    label: str = ""
    """The column heading, if it is not the metric's name."""
    needs: tuple[str, ...] = ()
    """The references (`"target"`, `"interferer"`, `"text"`) and verdicts (`"recogniser:output"`) that it uses."""
    direction: Direction | None = None
    """Which direction is better. A metric without a direction never ranks."""
    silence: float | None = None
    """The value of a silent output. With None, `measure` is called for those too."""
    unit: str = ""
    """Shown in the heading, such as `dB` or `%`."""
    digits: int = 2
    """How many decimals tables show."""
    value_range: tuple[float | None, float | None] = (None, None)
    """The minimum and maximum value, at which confidence intervals are clipped. None means unbounded."""
    binary: bool = False
    """Every value is 0 or 100, so that the mean is a rate."""
    aligned: bool = False
    """It is a waveform metric: it compares sample by sample, which means nothing for resynthesised audio."""
    native_rate: bool = False
    """Give it the audio of an 8 kHz trial at 8 kHz. It finds the rate in `trial.rate`."""
    target_absent: bool = False
    """It measures the trials whose target does not speak, and only those. All other metrics exclude them."""
    per_candidate: bool = False
    """Also measure each candidate that a selector chose from. Such a metric cannot use a judge."""
    parallel: bool = False
    """Measure on all cores. Each worker process gets a pickled copy of the metric, and read-only audio.

    Such a metric can use neither a judge nor `processing_seconds`. One from a `--plugin` file stays on one core.
    """
    language_versions: Mapping[str, str] = {}
    """A further version by language code. Increment one when the values change in that language only."""
    derived_from: str | None = None
    """See `DerivedMetric`."""
