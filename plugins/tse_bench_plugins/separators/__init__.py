"""Separators: each splits a mixture into its talkers, without an enrollment."""

from tse_bench import Options, RegisterSeparator, Weights, hookimpl

from ..registration import wrap_register

SEPFORMER_RATE = 8000


class SepformerOptions(Options):
    weights: Weights = Weights("speechbrain/sepformer-libri2mix:encoder.ckpt,masknet.ckpt,decoder.ckpt")


@hookimpl
def register_separators(register: RegisterSeparator) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin(
        "sepformer",
        "sepformer:Sepformer",
        "SpeechBrain's SepFormer: two talkers at 8 kHz",
        options=SepformerOptions,
        rate=SEPFORMER_RATE,
    )
