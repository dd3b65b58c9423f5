"""Loading a transformers model strictly, without log output."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from tse_bench import InputError

from ..runtime.cpu import optimise_for_cpu

# SpecAugment's mask embedding, which wav2vec 2.0 checkpoints often lack.
_TRAINING_ONLY_KEY = "masked_spec_embed"


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Hide transformers' warnings and progress bars in a block or a decorated function, and then restore both."""
    logger = transformers.logging.get_logger()
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        transformers.logging.set_verbosity_error()
        if transformers.logging.is_progress_bar_enabled():
            stack.callback(transformers.logging.enable_progress_bar)
            transformers.logging.disable_progress_bar()
        yield


@silence_transformers()
def load_pretrained(model_class: Any, model_directory: Path, device: str) -> Any:
    """Load `model_directory` with `model_class`, for inference in float32 on `device`.

    A checkpoint that lacks a tensor is rejected. transformers would initialise that tensor randomly.
    """
    # With use_kernels, its default, transformers downloads replacement layers if torch's default device is a GPU.
    model, loading_info = model_class.from_pretrained(
        model_directory, dtype=torch.float32, use_kernels=False, output_loading_info=True
    )
    if missing_keys := sorted(key for key in loading_info["missing_keys"] if not key.endswith(_TRAINING_ONLY_KEY)):
        raise InputError(
            f"{model_directory} is not a whole {type(model).__name__}: "
            f"it lacks {len(missing_keys)} tensors, such as {missing_keys[0]}."
        )
    optimise_for_cpu(model)
    return model.to(device).eval().requires_grad_(False)
