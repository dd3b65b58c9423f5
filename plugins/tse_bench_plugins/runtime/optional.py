"""Importing torchaudio, which does not load beside every build of torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tse_bench import InputError


@contextmanager
def explain_torchaudio_errors(model: str) -> Iterator[None]:
    """Wrap imports of torchaudio, or of SpeechBrain, so that a failure tells the user of `model` what to install."""
    try:
        yield
    except (ImportError, OSError, RuntimeError) as error:
        raise InputError(
            f"{model} needs torchaudio, which does not import beside torch {torch.__version__}: {error}\n"
            "Install both from one place. For a CPU-only torch: pip install --force-reinstall --no-deps torchaudio "
            "--index-url https://download.pytorch.org/whl/cpu"
        ) from error
