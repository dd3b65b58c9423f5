"""Judges: models that map a clip to a transcript, an embedding or a score."""

from pydantic import Field

from tse_bench import Options, RegisterJudge, Weights, hookimpl

from ..registration import wrap_register


class JudgeOptions(Options):
    weights: Weights


class RecogniserOptions(JudgeOptions):
    language: str | None = None
    """The code of the language to transcribe. None means English. The harness sets it from each trial."""


class WhisperOptions(RecogniserOptions):
    repetition_penalty: float = Field(1.1, gt=0)


class CtcOptions(RecogniserOptions):
    weights: Weights = Weights("facebook/wav2vec2-base-960h@22aad52d435eb6dbaf354bdad9b0da84ce7d6156")
    languages: tuple[str, ...] = ("en",)
    """The codes of the languages that the model was trained on, which its files do not record."""


class SpeechBrainEcapaOptions(JudgeOptions):
    weights: Weights = Weights(
        "speechbrain/spkrec-ecapa-voxceleb@0f99f2d0ebe89ac095bcc5903c4dd8f72b367286:embedding_model.ckpt"
    )


class XVectorOptions(JudgeOptions):
    weights: Weights = Weights(
        "microsoft/wavlm-base-plus-sv@feb593a6c23c1cc3d9510425c29b0a14d2b07b1e"
        ":config.json,preprocessor_config.json,pytorch_model.bin"
    )


class SpeechFeaturesOptions(JudgeOptions):
    weights: Weights = Weights(
        "facebook/hubert-base-ls960@dba3bb02fda4248b6e082697eee756de8fe8aa8a:config.json,pytorch_model.bin"
    )
    layer: int = Field(11, ge=0)
    """The 1-based index of the transformer layer whose output is used. 0 selects the first layer's input."""


@hookimpl
def register_judges(register: RegisterJudge) -> None:
    register_builtin = wrap_register(register, __name__)
    register_builtin("whisper", "whisper:Whisper", "Transcripts, by Whisper in transformers", options=WhisperOptions)
    register_builtin(
        "openai-whisper",
        "openai_whisper:OpenAiWhisper",
        "Transcripts, by Whisper in OpenAI's own package",
        options=RecogniserOptions,
    )
    register_builtin("ctc", "ctc:Ctc", "Transcripts, by a CTC model such as wav2vec 2.0", options=CtcOptions)
    register_builtin(
        "speaker-encoder", "speaker:SpeakerJudge", "Speaker embeddings, by ECAPA, ResNet or CAM++", options=JudgeOptions
    )
    register_builtin(
        "speechbrain-ecapa",
        "speaker:SpeakerJudge",
        "Speaker embeddings, by SpeechBrain's ECAPA",
        options=SpeechBrainEcapaOptions,
    )
    register_builtin(
        "x-vector", "x_vector:XVector", "Speaker embeddings, by a model such as WavLM-SV", options=XVectorOptions
    )
    register_builtin(
        "speech-features",
        "speech_features:SpeechFeatures",
        "The frames of a model such as HuBERT, for SpeechBERTScore",
        options=SpeechFeaturesOptions,
    )
    register_builtin("silero-vad", "silero_vad:SileroVad", "Voice activity: when a clip has speech")
    register_builtin("utmos22", "utmos:Utmos", "Predicted naturalness", options=JudgeOptions)
    register_builtin("distill-mos", "distill_mos:DistillMos", "Predicted overall quality; needs the extra distill-mos")
    register_builtin("dnsmos-p808", "dnsmos:P808", "Predicted overall quality")
    register_builtin("dnsmos-p835", "dnsmos:P835", "Predicted speech, background and overall quality")
