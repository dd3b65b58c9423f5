"""`resume=True` continues an interrupted run of an uncached system, if its stored outputs are reproduced."""

import os
from pathlib import Path
from uuid import uuid4

import pytest

from helpers import get_metric_values, make_extractor, make_noise_suite, make_plugin, write_text
from tse_bench import Bench
from tse_bench._engine.recorder import Recorder

SUITE = make_noise_suite(4)  # 8 trials


class Experiment:
    """An uncached extractor that counts its calls, and is interrupted after `call_limit` of them."""

    def __init__(self, **keywords):
        self.gain, self.call_count, self.call_limit = 1, 0, None
        self.plugin = make_plugin(extractors={"model": (lambda: self, keywords)})

    def extract(self, mixture, enrollment):
        if self.call_count == self.call_limit:
            raise KeyboardInterrupt
        self.call_count += 1
        return mixture + self.gain * enrollment

    def run(self, workspace="results", **keywords):
        self.call_count = 0
        bench = Bench(workspace, plugins=[self.plugin], progress=False)
        assert bench.run("model", suite=SUITE, metrics=["si-sdr"], **keywords).complete
        return get_metric_values(bench, "si-sdr")

    def interrupt(self, call_limit, **keywords):
        self.call_limit = call_limit
        with pytest.raises(KeyboardInterrupt):
            self.run(**keywords)
        self.call_limit = None


class WholeSuiteExperiment(Experiment):
    def extract_all(self, pairs):
        return (self.extract(*pair) for pair in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("create_experiment", [Experiment, lambda: WholeSuiteExperiment(whole_suite=True)])
def test_resume_verifies_two_trials_and_computes_the_rest(create_experiment, caplog):
    experiment = create_experiment()
    experiment.interrupt(5)
    resumed_values = experiment.run(resume=True)
    assert experiment.call_count == 2 + 3
    assert resumed_values == experiment.run("empty")
    assert not caplog.text


def test_resumed_run_can_be_resumed_and_a_finished_one_cannot():
    experiment = Experiment()
    experiment.interrupt(4)
    experiment.interrupt(2 + 2, resume=True)
    experiment.run(resume=True)
    assert experiment.call_count == 2 + 2
    experiment.run(resume=True)
    assert experiment.call_count == 8


def test_resume_starts_over_if_an_output_differs(caplog):
    experiment = Experiment()
    experiment.interrupt(5)
    experiment.gain = 2
    assert experiment.run(resume=True) == experiment.run("empty")
    assert "starts over: the extractor 'model' now gives another output" in caplog.text


def test_resume_starts_over_if_a_declared_file_differs(caplog):
    experiment = Experiment(files=[write_text("best.pt", "1")])
    experiment.interrupt(5)
    write_text("best.pt", "2")
    experiment.run(resume=True)
    assert experiment.call_count == 8
    assert "present code, options and files" in caplog.text


def test_without_resume_one_line_names_the_option(caplog):
    experiment = Experiment()
    experiment.interrupt(5)
    experiment.run()
    assert experiment.call_count == 8
    assert caplog.messages == ["'model' starts over. With --resume, it would continue its interrupted run."]


def test_attempt_that_stored_nothing_does_not_hide_an_earlier_one():
    experiment = Experiment()
    experiment.interrupt(5)
    experiment.interrupt(0)
    experiment.run(resume=True)
    assert experiment.call_count == 2 + 3


@pytest.mark.slow
def test_workers_resume_a_run_that_workers_started(monkeypatch, caplog):
    def extract(mixture, enrollment):
        Path(f"call-{os.getpid()}-{uuid4()}").touch()
        return mixture + enrollment

    add_records = Recorder.add

    def interrupt_last_batch(recorder, run, records):
        if records[-1].trial.id == SUITE.trials[-1].id:
            raise KeyboardInterrupt
        add_records(recorder, run, records)

    def run_model(bench, **keywords):
        assert bench.run("model", suite=SUITE, metrics=["si-sdr"], **keywords).complete
        return get_metric_values(bench, "si-sdr")

    plugins = [make_plugin(extractors={"model": make_extractor(extract)})]
    bench = Bench(plugins=plugins, workers=2, progress=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recorder, "add", interrupt_last_batch)
        run_model(bench)
    assert len(list(Path().glob("call-*"))) == 8

    resumed_values = run_model(bench, resume=True)
    assert len(list(Path().glob(f"call-{os.getpid()}-*"))) == 2  # the verification
    assert len(list(Path().glob("call-*"))) == 8 + 2
    assert resumed_values == run_model(Bench("empty", plugins=plugins, progress=False))
    assert "starts over" not in caplog.text
