"""An example plugin: an extractor, a selector, a grounding, a metric, and a system that uses them."""

import numpy as np
from numpy.typing import NDArray

import tse_bench
from tse_bench import Audio, JudgedTrial, Options, Tokens, hookimpl

BANDS = 256


def compute_spectrum(audio: Audio) -> NDArray[np.float64]:
    """Return the long-term magnitude spectrum, at unit length."""
    frames = np.pad(audio, (0, -len(audio) % (2 * BANDS))).reshape(-1, 2 * BANDS)
    magnitude = np.abs(np.fft.rfft(frames * np.hanning(2 * BANDS))).mean(0)
    return magnitude / (np.linalg.norm(magnitude) + 1e-12)


class EqualiserOptions(Options):
    depth: float = 0.5


class Equaliser:
    """Filters the mixture towards the enrollment's spectrum."""

    def __init__(self, options: EqualiserOptions) -> None:
        self.depth = options.depth

    def extract(self, mixture: Audio, enrollment: Audio) -> Audio:
        gain = ((compute_spectrum(enrollment) + 1e-3) / (compute_spectrum(mixture) + 1e-3)) ** self.depth
        bins = np.fft.rfft(mixture)
        bin_gains = np.interp(np.linspace(0, BANDS, len(bins)), np.arange(BANDS + 1), gain)
        return np.fft.irfft(bins * bin_gains, len(mixture)).astype(np.float32)


class SpectrumSelector:
    """Prefers the candidate whose spectrum is most like the enrollment's."""

    def score(self, candidates: list[Audio], mixture: Audio, enrollment: Audio) -> list[float]:
        return [float(compute_spectrum(candidate) @ compute_spectrum(enrollment)) for candidate in candidates]


class BonusGuide:
    def __init__(self, tokens: Tokens, vocabulary_size: int, bonus: float) -> None:
        self.tokens, self.vocabulary_size, self.bonus = tokens, vocabulary_size, bonus
        self.choices = {"bonus": bonus}  # stored with the trial

    def bias(self, step: int) -> NDArray[np.float64]:
        return self.bonus * (np.arange(self.vocabulary_size) == self.tokens[step])


class Bonus:
    """Favours the evidence's own token, and no other."""

    def prepare(self, mixture: Audio, evidence: Audio, tokens: Tokens, digits: Tokens) -> BonusGuide:
        return BonusGuide(tokens, len(digits), bonus=3.0)


class SpectrumMatch:
    """The cosine between the long-term spectra of the output and the target."""

    needs = ("target",)
    direction = "higher"
    silence = 0.0
    digits = 3

    def measure(self, trial: JudgedTrial) -> float:
        return float(compute_spectrum(trial.output) @ compute_spectrum(trial.target))


@hookimpl
def register_extractors(register: tse_bench.RegisterExtractor) -> None:
    register("equaliser", Equaliser, options=EqualiserOptions, version="1")


@hookimpl
def register_selectors(register: tse_bench.RegisterSelector) -> None:
    register("spectrum", SpectrumSelector, version="1")


@hookimpl
def register_groundings(register: tse_bench.RegisterGrounding) -> None:
    register("bonus", Bonus, version="1")


@hookimpl
def register_metrics(register: tse_bench.RegisterMetric) -> None:
    register("spectrum-match", SpectrumMatch, version="1")


@hookimpl
def register_systems(register: tse_bench.RegisterSystem) -> None:
    candidates = {"mild": "equaliser", "deep": {"use": "equaliser", "depth": 1.0}}
    recipe = {"base": "qwen-ud", "candidates": candidates, "selector": "spectrum", "grounding": "bonus"}
    register("example", recipe, summary="Qwen-TSE with the example's parts")
