"""The Whisper judge's transcripts equal those of transformers, for any batch."""

import logging
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from helpers import DEMO, load_speech, make_noise, write_manifest
from tse_bench import RATE, InputError, Weights, fit_length
from tse_bench_plugins.judges import WhisperOptions
from tse_bench_plugins.judges.openai_whisper import OpenAiWhisper
from tse_bench_plugins.judges.whisper import Whisper
from tse_bench_plugins.models.pretrained import load_pretrained

pytestmark = pytest.mark.slow


def transcribe_with_transformers(weights, clips, **prompt):
    processor, network = (
        WhisperProcessor.from_pretrained(weights.path),
        WhisperForConditionalGeneration.from_pretrained(weights.path),
    )
    expected = []
    for clip in clips:
        tokens = network.generate(
            **processor(clip, sampling_rate=RATE, return_tensors="pt"), repetition_penalty=1.1, **prompt
        )
        expected.append(processor.decode(tokens[0], skip_special_tokens=True).strip())
    return expected


@pytest.mark.parametrize(
    ("model", "prompt"),
    [("openai/whisper-base.en", {}), ("openai/whisper-tiny", {"language": "en", "task": "transcribe"})],
)
@torch.inference_mode()
def test_batch_transcripts_match_unbatched_transformers(model, prompt):
    weights = Weights.locate(model)
    clips = [
        load_speech(0),
        load_speech(18, "mixture"),
        load_speech(3)[:12_345],
        make_noise(1.0),
        load_speech(12, "mixture")[::-1].copy(),
    ]
    expected = transcribe_with_transformers(weights, clips, **prompt)
    assert Whisper(WhisperOptions(weights=weights), "cpu").judge(clips) == expected
    assert "garden gate" in expected[0].lower()


def test_transformers_logs_nothing_and_keeps_its_verbosity(request, caplog):
    logger = transformers.logging.get_logger()
    request.addfinalizer(partial(logger.setLevel, logger.level))
    request.addfinalizer(partial(logger.removeHandler, caplog.handler))
    logger.addHandler(caplog.handler)
    logger.setLevel(logging.INFO)
    Whisper(WhisperOptions(weights="openai/whisper-tiny.en"), "cpu").judge([load_speech(0)])
    assert (transformers.logging.get_verbosity(), caplog.messages) == (logging.INFO, [])


def test_layers_are_not_replaced_by_downloaded_kernels():
    model_directory = Weights.locate("openai/whisper-tiny").path
    assert not load_pretrained(WhisperForConditionalGeneration, model_directory, "cpu").use_kernels


def test_speech_after_30_seconds_is_transcribed(bench):
    long_clip = np.concatenate([*(fit_length(load_speech(index), 8 * RATE) for index in range(4)), load_speech(6)])
    suite = write_manifest(
        "long.csv", {"mixture": long_clip, "text": " ".join(DEMO[index].text for index in (0, 1, 2, 3, 6))}
    )
    assert bench.run("mixture", suite=suite, metrics=["wer-text"]).rows[0].metrics["wer-text"].mean < 10
    assert "shallow stream" in bench.results.query("FROM transcripts")[0]["text"]


@torch.inference_mode()
def test_language_option_sets_output_language():
    weights, clip = Weights.locate("openai/whisper-tiny"), load_speech(0)
    [russian] = Whisper(WhisperOptions(weights=weights, language="ru"), "cpu").judge([clip])
    assert [russian] == transcribe_with_transformers(weights, [clip], language="ru", task="transcribe")
    assert not russian.isascii()


@pytest.mark.parametrize("judge", [Whisper, OpenAiWhisper])
def test_english_model_rejects_other_languages(judge):
    with pytest.raises(InputError, match=r"whisper-base\.en does not know German.*--judges multilingual"):
        judge(WhisperOptions(weights="openai/whisper-base.en", language="de"), "cpu")


@pytest.mark.parametrize("clip_count", [1, 2])
def test_consecutive_timestamp_tokens_neither_repeat_nor_drop_words(clip_count):
    recogniser = Whisper(WhisperOptions(weights="openai/whisper-tiny.en"), "cpu")
    model, tokenizer = recogniser._model, recogniser._processor.tokenizer
    timestamp = model.generation_config.no_timestamps_token_id + 501  # 10 seconds
    first_words, last_words = (tokenizer.encode(text, add_special_tokens=False) for text in (" The garden", " gate."))
    forced_tokens = [*first_words, timestamp, timestamp, *last_words, tokenizer.eos_token_id]
    prompt_length = 2

    def force_tokens(input_ids, scores):
        if tokenizer.eos_token_id not in input_ids[0]:  # in the first clip only
            scores[0, forced_tokens[input_ids.shape[1] - prompt_length]] = 1e9
        return scores

    clips = [load_speech(0), load_speech(2)][:clip_count]
    expected = ["The garden gate.", *recogniser.judge(clips[1:])]
    recogniser._decoding_options["logits_processor"] = [force_tokens]
    assert recogniser.judge(clips) == expected
