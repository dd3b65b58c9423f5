import pytest

from helpers import get_metric_values, make_noise, save_audio
from tse_bench import Suite, Trial

METRICS = "suppression", "false-alarm", "false-rejection"


def test_metrics_apply_only_to_absent_or_present_targets(bench):
    mixture = save_audio("mixture.wav", make_noise())
    gains = {"silent": 0, "faint": 0.01, "passed": 0.5}
    trials = []
    for name, gain in gains.items():
        for kind, trial_fields in {"absent": {"target_absent": True}, "present": {"target": mixture}}.items():
            trials.append(Trial(id=f"{kind}-{name}", mixture=mixture, enrollment=mixture, **trial_fields))
            save_audio(f"out/{kind}-{name}.wav", gain * make_noise())
    bench.score("out", "gate", suite=Suite(name="doors", trials=trials), metrics=METRICS)

    def get_values(metric, kind):
        defined_values = {
            trial: value for trial, value in get_metric_values(bench, metric).items() if value is not None
        }
        assert set(defined_values) == {f"{kind}-{name}" for name in gains}
        return [defined_values[f"{kind}-{name}"] for name in gains]

    assert get_values("suppression", "absent") == pytest.approx([100, 40, 6.02], abs=0.01)
    assert get_values("false-alarm", "absent") == [0, 0, 100]
    assert get_values("false-rejection", "present") == [100, 100, 0]
