"""Generators: each synthesises new speech from an extractor's estimate."""

from tse_bench import Options, RegisterGenerator, Weights, hookimpl

from ..registration import wrap_register


class CodecOptions(Options):
    codec: Weights = Weights("@codec")


class QwenTseOptions(CodecOptions):
    weights: Weights = Weights("@generator")
    # A checkpoint in the authors' layout does not name the models that it was trained with.
    backbone: Weights | None = Weights("@backbone?")
    mixture_encoder: Weights | None = Weights("@mixture_encoder?")
    speaker_encoder: Weights | None = Weights("@speaker_encoder?")


@hookimpl
def register_generators(register: RegisterGenerator) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin(
        "codec-only", "resynthesis:Resynthesis", "Passes the extractor's output through the codec", options=CodecOptions
    )
    register_builtin(
        "qwen-tse",
        "qwen_tse:QwenTse",
        "A language model that predicts the target's speech tokens",
        options=QwenTseOptions,
    )
