"""Any recogniser that transformers loads with `AutoModelForCTC`, decoded greedily and with no language model."""

from typing import Any

from transformers import AutoModelForCTC, AutoTokenizer

from tse_bench import RATE, Audio, InputError
from tse_bench.utils.text import normalise_language_code

from ..dsp.windows import compute_windows, splice_windows
from . import CtcOptions
from .languages import check_language
from .speech_model import MAX_WINDOW_SAMPLES, SpeechModel

OVERLAP_SAMPLES = 4 * RATE


class Ctc:
    silence = ""

    def __init__(self, options: CtcOptions, device: str) -> None:
        check_language(options.language, options.languages, options.weights)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(options.weights.path)
        _check_adapter_language(self._tokenizer, options)
        self._model = SpeechModel(AutoModelForCTC, options.weights.path, device)

    def judge(self, clips: list[Audio]) -> list[str]:
        return self._model.map_clips(self._transcribe, clips)

    def _transcribe(self, clip: Audio) -> str:
        """Process a long clip in overlapping windows, and join their frames before decoding."""
        spans = compute_windows(len(clip), MAX_WINDOW_SAMPLES, OVERLAP_SAMPLES)
        window_tokens = [self._model(clip[span]).logits[0].argmax(1).cpu().numpy() for span in spans]
        frames_per_sample = len(window_tokens[0]) / spans[0].stop
        frame_spans = []
        for span, tokens in zip(spans, window_tokens, strict=True):
            first_frame = round(span.start * frames_per_sample)
            frame_spans.append(slice(first_frame, first_frame + len(tokens)))
        token_ids = splice_windows(window_tokens, frame_spans).tolist()
        return self._tokenizer.decode(token_ids).replace(self._tokenizer.unk_token, "").strip()


def _check_adapter_language(tokenizer: Any, options: CtcOptions) -> None:
    """A model with one adapter per language, such as MMS, loads only the adapter of its saved `target_lang`."""
    adapter_language = getattr(tokenizer, "target_lang", None)
    if adapter_language is None or len(tokenizer.vocab) == 1:
        return
    language = normalise_language_code(options.language or "en")
    if language != normalise_language_code(adapter_language):
        raise InputError(
            f"{options.weights.source} has one adapter per language and was saved with target_lang="
            f"'{adapter_language}', but the trials' language is '{language}'. In transformers, load the model and its "
            "processor with the right `target_lang`, and call `save_pretrained` on both. Then use that directory as "
            "`weights`, and the adapter's code in `languages` and --language."
        )
