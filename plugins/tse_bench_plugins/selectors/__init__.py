"""Selectors: each scores the extractors' candidates, so that the best one is kept."""

from tse_bench import Options, RegisterSelector, Weights, hookimpl

from ..judges import SpeechBrainEcapaOptions
from ..registration import wrap_register


class SpeakerCosineOptions(Options):
    weights: Weights = Weights("@selector")


class VoicePresenceOptions(SpeakerCosineOptions):
    threshold: float = 0.39
    """The cosine below which 30 s or more are muted. The default was fitted on DEV for the compact encoder."""


@hookimpl
def register_selectors(register: RegisterSelector) -> None:
    wrap_register(register, __name__)(
        "speaker-cosine", "speaker_cosine:CosineSelector", "Similarity to the enrollment", options=SpeakerCosineOptions
    )
    wrap_register(register, __name__)(
        "speechbrain-cosine",
        "speaker_cosine:CosineSelector",
        "The same, by SpeechBrain's ECAPA",
        options=SpeechBrainEcapaOptions,
    )
    wrap_register(register, __name__)(
        "voice-presence",
        "voice_presence:PresenceSelector",
        "For a recipe's gate: prefers silence unless the enrolled voice is heard",
        options=VoicePresenceOptions,
    )
