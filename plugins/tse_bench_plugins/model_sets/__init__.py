"""Model sets, which give systems their weights, and panels, which give metrics their judges. Both are only data."""

from pathlib import Path

from tse_bench import RegisterDownloads, RegisterSet, hookimpl

MODEL_SETS_DIRECTORY = Path(__file__).parent
PANELS_DIRECTORY = MODEL_SETS_DIRECTORY.parent / "judges" / "panels"


@hookimpl
def register_models(register: RegisterSet) -> None:
    register(
        "compact",
        MODEL_SETS_DIRECTORY / "compact" / "models.toml",
        summary="Models that ship in the package and run on a CPU, much smaller than the paper's",
        training_data="21.7 hours of LibriSpeech and speechocean762 from 523 speakers, with added noise. "
        "The model card credits the sources.",
        default=True,
    )
    register(
        "paper",
        MODEL_SETS_DIRECTORY / "paper" / "models.toml",
        summary="WeSep, CosyVoice3, and a Qwen2.5 that you train",
        training_data="The extractors are WeSep's, trained on Libri2Mix train-100.",
    )


@hookimpl
def register_panels(register: RegisterSet) -> None:
    register(
        "compact",
        MODEL_SETS_DIRECTORY / "compact" / "panel.toml",
        summary="Whisper base.en, a small ResNet and DNSMOS",
        default=True,
    )
    register(
        "paper", MODEL_SETS_DIRECTORY / "paper" / "panel.toml", summary="Whisper large-v3, CAMPPlus, DNSMOS and UTMOS"
    )
    register(
        "tuning",
        MODEL_SETS_DIRECTORY / "compact" / "tuning.toml",
        summary="For `calibrate`: a recogniser that scores no results",
    )
    register(
        "multilingual",
        PANELS_DIRECTORY / "multilingual.toml",
        summary="The compact judges with Whisper small, for languages other than English",
    )
    register(
        "wav2vec2",
        PANELS_DIRECTORY / "wav2vec2.toml",
        summary="The compact judges with wav2vec 2.0, a second opinion that invents no words",
    )


@hookimpl
def register_downloads(register: RegisterDownloads) -> None:
    register("paper", f"{__name__}.downloads:list_wesep_downloads")
