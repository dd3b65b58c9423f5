"""Groundings: each keeps a generator's tokens close to those of the extractor's estimate."""

from pydantic import Field

from tse_bench import Options, RegisterGrounding, Weights, hookimpl

from ..registration import wrap_register


class FixedCsgOptions(Options):
    strength: float = Field(1.0, ge=0)
    """λ: the penalty for each digit in which a token differs from the evidence."""
    window: int = Field(0, ge=0)
    """w: how many evidence tokens on each side may substitute for the current one."""


class AdaptiveCsgOptions(Options):
    calibration: Weights = Weights("@calibration")
    """The map from ξ to λ, as `tse-bench calibrate` writes it."""
    window: int = Field(1, ge=0)
    """w: how many evidence tokens on each side may substitute for the current one."""


class GnrOptions(Options):
    best: int = Field(20, ge=1)
    """K: how many of the likeliest tokens may replace one."""
    radius: int = Field(2, ge=0, le=8)
    """R: in how many digits they may differ from it."""


class FixedGnrOptions(FixedCsgOptions, GnrOptions):
    pass


class AdaptiveGnrOptions(AdaptiveCsgOptions, GnrOptions):
    pass


@hookimpl
def register_groundings(register: RegisterGrounding) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin(
        "csg",
        "csg:FixedCsg",
        "Code-space grounding (CSG): a penalty for straying from the evidence",
        options=FixedCsgOptions,
    )
    register_builtin(
        "adaptive-csg",
        "csg:AdaptiveCsg",
        "CSG, stronger when the evidence explains less of the mixture",
        options=AdaptiveCsgOptions,
    )
    register_builtin(
        "gnr",
        "csg:FixedGnr",
        "Grounded neighbourhood refinement (GNR): CSG, then likelier tokens nearby",
        options=FixedGnrOptions,
    )
    register_builtin(
        "adaptive-gnr",
        "csg:AdaptiveGnr",
        "The same after adaptive CSG",
        options=AdaptiveGnrOptions,
    )
