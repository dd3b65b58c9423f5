import sys

import numpy as np
import pytest
import torch

import tse_bench
from helpers import DEMO, get_metric_values, load_speech, save_audio
from tse_bench import RATE
from tse_bench_plugins.judges.distill_mos import DistillMos


@pytest.mark.slow
def test_scores_match_distillmos_at_any_level_without_printing(capfd):
    from distillmos import ConvTransformerSQAModel

    speech = np.concatenate([load_speech(index) for index in range(8, 20, 2)])[4000:]
    clips = [speech[: RATE // 5], speech[: 3 * RATE], speech[: 9 * RATE + 1]]
    judge = DistillMos("cpu")
    *scores, quiet_score = judge.judge([*clips, clips[1] / 30])
    assert capfd.readouterr() == ("", "")
    network = ConvTransformerSQAModel().eval()
    with torch.no_grad():
        expected = [network(torch.from_numpy(clip)[None]).item() for clip in clips]
    assert scores == pytest.approx(expected, abs=1e-4)
    assert quiet_score == pytest.approx(expected[1], abs=1e-3)


@pytest.mark.slow
def test_rescore_and_measure_agree_and_prefer_target_to_mixture(cli, bench):
    outputs = [load_speech(0), load_speech(1, "mixture")]
    for index, output in enumerate(outputs):
        save_audio(f"out/{DEMO[index].id}.wav", output)
    bench.score("out", "mine", limit=2, metrics=["si-sdr"])
    cli("rescore --metric distill-mos")
    target_score, mixture_score = get_metric_values(bench, "distill-mos").values()
    assert target_score > mixture_score + 0.5
    assert tse_bench.measure(outputs[0], metrics=["distill-mos"]) == pytest.approx({"distill-mos": target_score})


def test_missing_extra_error_gives_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distillmos", None)
    assert "[distill-mos]" in cli("run --system mixture --limit 1 --metric distill-mos", status=2).stderr
