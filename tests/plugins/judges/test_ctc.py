"""The CTC recogniser, with the pretrained wav2vec 2.0."""

import json
from pathlib import Path

import jiwer
import numpy as np
import pytest
import torch
from transformers import (
    Wav2Vec2Config,
    Wav2Vec2CTCTokenizer,
    Wav2Vec2FeatureExtractor,
    Wav2Vec2ForCTC,
    Wav2Vec2Processor,
)

from helpers import load_speech, make_noise
from tse_bench import RATE, InputError
from tse_bench_plugins.judges import CtcOptions, ctc

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge():
    return ctc.Ctc(CtcOptions(), "cpu").judge


@torch.inference_mode()
def test_transcripts_match_transformers_and_noise_is_empty(judge):
    model_directory, clips = (
        CtcOptions().weights.path,
        [load_speech(), make_noise(1, level=0.01), load_speech()[8000:9600]],
    )
    processor, network = (
        Wav2Vec2Processor.from_pretrained(model_directory),
        Wav2Vec2ForCTC.from_pretrained(model_directory),
    )
    logits = [network(**processor(clip, sampling_rate=RATE, return_tensors="pt")).logits[0] for clip in clips]
    transcripts = judge(clips)
    assert transcripts == [processor.decode(clip_logits.argmax(1)) for clip_logits in logits]
    assert "GARDEN GATE" in transcripts[0]
    assert transcripts[1] == ""


def test_windowing_neither_drops_nor_repeats_words(judge, monkeypatch):
    clip = np.concatenate([load_speech(0), load_speech(2)])
    [unwindowed_transcript] = judge([clip])
    monkeypatch.setattr(ctc, "MAX_WINDOW_SAMPLES", 4 * RATE)
    monkeypatch.setattr(ctc, "OVERLAP_SAMPLES", 2 * RATE)
    assert len(clip) > 4 * RATE
    assert jiwer.cer(unwindowed_transcript, judge([clip])[0]) < 0.05


def test_unsupported_language_is_rejected():
    with pytest.raises(InputError, match="wav2vec2-base-960h does not know German"):
        ctc.Ctc(CtcOptions(language="de"), "cpu")


def save_adapter_model(directory, target_lang):
    """Save an MMS-style model that always emits token 2: "e" in the English vocabulary, and "ü" in the German one."""
    special_tokens = {"<pad>": 0, "<unk>": 1}
    vocabularies = {"eng": special_tokens | {"e": 2}, "deu": special_tokens | {"ü": 2}}
    Path("vocab.json").write_text(json.dumps(vocabularies))
    Wav2Vec2CTCTokenizer("vocab.json", target_lang=target_lang).save_pretrained(directory)
    Wav2Vec2FeatureExtractor().save_pretrained(directory)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "conv_dim": [8] * 7, "vocab_size": 3}
    network = Wav2Vec2ForCTC(Wav2Vec2Config(**sizes, adapter_attn_dim=4, do_stable_layer_norm=True))
    network.lm_head.bias.data[2] = 100
    network.save_pretrained(directory)
    return directory


def test_adapter_model_transcribes_only_its_saved_language():
    options = {"language": "de", "languages": ["de"]}
    with pytest.raises(InputError, match="target_lang='eng', but the trials' language is 'de'"):
        ctc.Ctc(CtcOptions(weights=save_adapter_model("english", "eng"), **options), "cpu")
    recogniser = ctc.Ctc(CtcOptions(weights=save_adapter_model("german", "deu"), **options), "cpu")
    assert recogniser.judge([make_noise(0.2)]) == ["ü"]
