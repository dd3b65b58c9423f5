"""Enhancers: each removes noise from the mixture before extraction, or from the estimate after it."""

from pydantic import Field

from tse_bench import Options, RegisterEnhancer, hookimpl

from ..registration import wrap_register


class WienerOptions(Options):
    depth: float = Field(15, ge=0)
    """The maximum attenuation of any frequency, in dB."""


@hookimpl
def register_enhancers(register: RegisterEnhancer) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin(
        "wiener", "wiener:Wiener", "Control: a Wiener filter for steady noise, with no weights", options=WienerOptions
    )
