"""The x-vector judge and SpeechBERTScore against plain transformers code, on small models with random weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cosine_similarity

from helpers import DEMO, get_metric_values, load_speech, save_audio, write_text
from tse_bench import RATE, InputError
from tse_bench_plugins.judges import SpeechFeaturesOptions, XVectorOptions
from tse_bench_plugins.judges.speech_features import SpeechFeatures
from tse_bench_plugins.judges.x_vector import XVector

SMALL_CONFIG = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
SMALL_CONFIG |= {"conv_dim": [16] * 7, "initializer_range": 0.2}


def save_random_model(model_class, model_directory, **config):
    """Save a small model as `pytorch_model.bin`, the format of the published checkpoints, and return it."""
    torch.manual_seed(0)
    network = model_class(model_class.config_class(**SMALL_CONFIG, **config)).eval().requires_grad_(False)
    network.config.save_pretrained(model_directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(model_directory)
    torch.save(network.state_dict(), Path(model_directory, "pytorch_model.bin"))
    return network


def test_similarity_metrics_match_transformers(bench):
    encoder = save_random_model(transformers.WavLMForXVector, "wavlm", tdnn_dim=[16] * 5, xvector_output_dim=16)
    hubert = save_random_model(transformers.HubertModel, "hubert")
    panel = """
        speaker = { use = "x-vector", weights = "wavlm" }
        speech-features = { use = "speech-features", weights = "hubert", layer = 2 }
    """
    clips = load_speech(0, "mixture")[:-5000], load_speech()
    save_audio(f"out/{DEMO[0].id}.wav", clips[0])
    metrics = ["target-similarity", "speech-bert-score"]
    bench.score("out", "mine", limit=1, judges=write_text("mine.toml", panel), metrics=metrics)

    inputs = (transformers.Wav2Vec2FeatureExtractor()(clip, sampling_rate=RATE, return_tensors="pt") for clip in clips)
    similarity = cosine_similarity(*(encoder(**clip_inputs).embeddings for clip_inputs in inputs)).item()
    output, target = (hubert(torch.tensor(clip)[None], output_hidden_states=True).hidden_states[2][0] for clip in clips)
    precision = cosine_similarity(output[:, None], target, dim=2).max(1).values.mean().item()
    assert [get_metric_values(bench, name)[DEMO[0].id] for name in metrics] == pytest.approx(
        [similarity, precision], abs=5e-5
    )


def test_minimum_length_clip_has_finite_x_vector():
    save_random_model(transformers.WavLMForXVector, "wavlm", tdnn_dim=[16] * 5, xvector_output_dim=16)
    assert np.isfinite(XVector(XVectorOptions(weights="wavlm"), "cpu").judge([load_speech()[8000:9600]])).all()


def test_wrong_model_class_or_layer_is_rejected():
    save_random_model(transformers.WavLMModel, "plain")
    with pytest.raises(InputError, match="not a whole WavLMForXVector"):
        XVector(XVectorOptions(weights="plain"), "cpu")
    with pytest.raises(InputError, match=r"layer must be at most 3.*got 11"):
        SpeechFeatures(SpeechFeaturesOptions(weights="plain"), "cpu")
