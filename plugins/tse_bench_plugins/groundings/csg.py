"""Code-space grounding (CSG), and grounded neighbourhood refinement (GNR) on top of it.

A speech token is a code of eight ternary digits. Under CSG, a token's logit is lowered by the strength λ for each digit
in which it differs from the evidence's token at that step. The evidence is the extractor's output.
"""

import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from tse_bench import Audio, Choices, Options, Tokens

from ..dsp.energy import compute_energy
from ..dsp.projection import EPSILON, split_projection
from . import AdaptiveCsgOptions, FixedCsgOptions, GnrOptions


class HammingGuide:
    """The penalty for one utterance: `strength` times the distance to the nearest of `tokens` within `window` steps."""

    def __init__(self, tokens: Tokens, digits: Tokens, strength: float, window: int, **choices: float) -> None:
        self.choices: Choices = {**choices, "lambda": strength}
        self._tokens, self._strength, self._window = tokens, np.float32(strength), window
        self._digits = np.ascontiguousarray(digits.T, np.int8)

    def bias(self, step: int) -> NDArray[np.float32]:
        window_tokens = self._tokens[max(step - self._window, 0) : step + self._window + 1]
        differing = self._digits[:, None] != self._digits[:, window_tokens, None]  # digit, neighbour, vocabulary
        return -self._strength * differing.sum(0, dtype=np.int8).min(0)


@dataclass(frozen=True)
class FixedCsg:
    """CSG with the same strength for every utterance."""

    options: FixedCsgOptions

    def prepare(self, mixture: Audio, evidence: Audio, tokens: Tokens, digits: Tokens) -> HammingGuide:
        xi = compute_xi(mixture, evidence)
        return HammingGuide(tokens, digits, self.options.strength, self.options.window, xi=xi)


class Calibration(Options):
    """The map from ξ to λ. `edges` divide slope · ξ + intercept into bands that include their lower edge."""

    slope: float
    intercept: float
    edges: list[float]
    strengths: list[float]
    fitted_on: str = ""

    @model_validator(mode="after")
    def _validate_bands(self) -> Self:
        if len(self.strengths) != len(self.edges) + 1 or any(a >= b for a, b in itertools.pairwise(self.edges)):
            raise ValueError(
                f"expected strictly increasing edges and {len(self.edges) + 1} strengths, "
                f"got edges={self.edges} and strengths={self.strengths}"
            )
        return self

    def get_strength(self, xi: float) -> float:
        return self.strengths[bisect.bisect_right(self.edges, self.slope * xi + self.intercept)]


class AdaptiveCsg:
    """CSG whose strength is chosen for each utterance, from how much of the mixture the evidence explains."""

    def __init__(self, options: AdaptiveCsgOptions) -> None:
        self._window = options.window
        self._calibration = Calibration.model_validate_json(options.calibration.path.read_bytes())

    def prepare(self, mixture: Audio, evidence: Audio, tokens: Tokens, digits: Tokens) -> HammingGuide:
        xi = compute_xi(mixture, evidence)
        return HammingGuide(tokens, digits, self._calibration.get_strength(xi), self._window, xi=xi)


class RefiningGuide:
    """After decoding, replaces each token by a likelier one that differs from it in few digits, if there is one."""

    def __init__(self, guide: HammingGuide, digits: Tokens, options: GnrOptions) -> None:
        self.bias, self.choices, self._digits, self._options = guide.bias, guide.choices, digits, options

    def revise(self, tokens: Tokens, logits: NDArray[np.float32]) -> Tokens:
        steps = np.arange(len(tokens))
        top_tokens = np.argsort(-logits, axis=1, kind="stable")[:, : self._options.best]
        within_radius = (self._digits[top_tokens] != self._digits[tokens, None]).sum(-1) <= self._options.radius
        replacements = top_tokens[steps, within_radius.argmax(1)]
        return np.where(
            within_radius.any(1) & (logits[steps, replacements] > logits[steps, tokens]), replacements, tokens
        )


class FixedGnr:
    """Decodes under CSG, and then refines the tokens."""

    first_pass: Callable[[Any], FixedCsg | AdaptiveCsg] = FixedCsg

    def __init__(self, options: GnrOptions) -> None:
        self._options, self._csg = options, type(self).first_pass(options)

    def prepare(self, mixture: Audio, evidence: Audio, tokens: Tokens, digits: Tokens) -> RefiningGuide:
        return RefiningGuide(self._csg.prepare(mixture, evidence, tokens, digits), digits, self._options)


class AdaptiveGnr(FixedGnr):
    first_pass = AdaptiveCsg


def compute_xi(mixture: Audio, evidence: Audio) -> float:
    """ξ: the energy ratio in dB between the projection of `mixture` on `evidence` and the residual."""
    projection_energy, residual = split_projection(mixture, evidence)
    energy_ratio = (projection_energy + EPSILON) / (compute_energy(residual) + EPSILON)
    return float(10 * np.log10(energy_ratio))
