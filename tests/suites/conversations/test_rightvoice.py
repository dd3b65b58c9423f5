import json

import pytest

from helpers import get_metric_values, make_noise, save_audio, write_text
from tse_bench import InputError


def write_item(item_id, *, target_absent=False, trimmed=False):
    """Write an item's audio, and return its row as `render_item` of RightVoice's builder (ea9a1d9) lays it out."""
    stems = {
        "target": make_noise(seed=1) * (not target_absent),
        "partner": make_noise(seed=2),
        "others": make_noise(seed=3) / 10,
    }
    stems |= {"mixture": sum(stems.values()), "sample": make_noise(seed=4)}
    for name, audio in stems.items():
        save_audio(f"download/items/{item_id}/{name}.wav", audio, subtype="PCM_16")
    save_audio(f"outputs/{item_id}.wav", stems["target"] + stems["partner"] / 10)
    placements = [("target", "Good morning.", False), ("partner", "Hello.", True), ("target", "Sit down.", trimmed)]
    return {
        "id": item_id,
        "long": False,
        "placements": [
            {"role": role, "utterance_id": "1_2_3_4", "start": 0.0, "seconds": 0.1, "text": text, "trimmed": is_cut}
            for role, text, is_cut in placements
        ],
        "sample": {"length_s": 3.2, "device": "same"},
        "bystanders": [],
        "target_absent": target_absent,
        "buckets": {"overlap": "5-25", "bystanders": 0, "same_sex": None, "sample_s": 3.2, "long": False},
        "files": {name: f"items/{item_id}/{name}.wav" for name in stems},
    }


def test_downloaded_directory_is_scored(bench):
    items = [write_item("rv1-0"), write_item("rv1-1", trimmed=True), write_item("rv1-2", target_absent=True)]
    write_text("download/manifest.jsonl", "".join(json.dumps(item) + "\n" for item in items))

    trials = bench.suite("download").trials
    assert [trial.text for trial in trials] == ["Good morning. Sit down.", None, None]
    assert trials[0].enrollment.name == "sample.wav"
    assert trials[0].tags == {"overlap": "5-25", "bystanders": "0", "sample_s": "3.2", "long": "false"}

    bench.score("outputs", "mine", suite="download", metrics=["si-sdr", "suppression"])
    twenty_db = pytest.approx(20, abs=0.3)
    assert get_metric_values(bench, "si-sdr") == {"rv1-0": twenty_db, "rv1-1": twenty_db, "rv1-2": None}
    assert get_metric_values(bench, "suppression")["rv1-2"] == twenty_db


def test_other_manifest_in_the_directory_is_refused_with_advice(bench):
    write_text("download/manifest.jsonl", '{"id": "a", "mixture": "m.wav", "enrollment": "e.wav"}')
    with pytest.raises(InputError, match=r"line 1, is not a RightVoice item.*--suite download/manifest\.jsonl"):
        bench.suite("download")
