"""The training loop of every trainer: budget, progress, DEV evaluation and resumption."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tse_bench import InputError
from tse_bench.utils.files import write_atomically
from tse_bench.utils.progress import Progress

from ..models.checkpoints import read_pickle

EVALUATION_COUNT = 5
SAVE_INTERVAL_SECONDS = 300

type Metrics = dict[str, float]


class Trainer:
    """The interface that `run_training` requires."""

    model: nn.Module
    optimiser: Any

    def step(self, step_count: int, spent_fraction: float) -> dict[str, Tensor]:
        """Take one step, after `step_count` steps and `spent_fraction` of the budget. Return the losses."""
        raise NotImplementedError

    def evaluate(self) -> Metrics:
        """Return metrics on held-out data. The model is in evaluation mode, and the random seed is fixed."""
        raise NotImplementedError

    def on_evaluation(self, history: list[Metrics]) -> None:
        """Called after each evaluation, with the metrics of every evaluation so far."""

    def get_resumable_objects(self) -> dict[str, Any]:
        """The objects whose `state_dict` is saved for resumption, by key."""
        return {"model": self.model, "optimiser": self.optimiser}

    def finish(self) -> None:
        """Write the result."""


@dataclass(frozen=True)
class Budget:
    """Train for `steps` steps, or for `seconds` if `steps` is None."""

    seconds: float = 0
    steps: int | None = None

    def get_spent_fraction(self, step_count: int, seconds: float) -> float:
        """The fraction of the budget that `step_count` steps in `seconds` have used."""
        return step_count / self.steps if self.steps else seconds / self.seconds


def run_training(name: str, trainer: Trainer, budget: Budget, resume_path: Path, progress: Progress) -> list[Metrics]:
    """Run `trainer` until `budget` is spent, and return the DEV metrics of each evaluation.

    The state is saved periodically in `resume_path`, from which a later call resumes. Messages to `progress` begin with
    `name`.
    """
    step_count, seconds, history = 0, 0.0, []
    if resume_path.exists():
        checkpoint = read_pickle(resume_path)
        try:
            for key, resumable in trainer.get_resumable_objects().items():
                resumable.load_state_dict(checkpoint[key])
        except RuntimeError as error:
            raise InputError(
                f"{resume_path} was saved with other networks, by another version or for other speakers. "
                f"Delete it to train '{name}' from the start."
            ) from error
        step_count, seconds, history = checkpoint["count"], checkpoint["seconds"], checkpoint["history"]
        torch.manual_seed(step_count)  # otherwise the first batches would be repeated
        progress.print_message(f"{name}: resuming at step {step_count:,}")

    def save_state() -> float:
        state = {key: resumable.state_dict() for key, resumable in trainer.get_resumable_objects().items()}
        with write_atomically(resume_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state | {"count": step_count, "seconds": seconds, "history": history}, file)
        return seconds

    recent_losses: dict[str, list[float]] = defaultdict(list)
    saved_at, reported_percent = seconds, 0
    with progress.track_task(f"Training {name}", 100, "percent"):
        while True:
            spent_fraction = min(budget.get_spent_fraction(step_count, seconds), 1)
            evaluations_due = int(spent_fraction * EVALUATION_COUNT + 1e-9) + 1
            if len(history) < evaluations_due:
                metrics = _evaluate_model(trainer)
                history += [metrics] * (evaluations_due - len(history))
                trainer.on_evaluation(history)
                means = {label: sum(values) / len(values) for label, values in recent_losses.items()}
                status = f"{name}: step {step_count:,}, {seconds:.0f} s"
                progress.print_message(
                    " | ".join(filter(None, [status, _format_metrics(means), f"DEV {_format_metrics(metrics)}"]))
                )
                recent_losses.clear()
            progress.advance(int(100 * spent_fraction) - reported_percent)
            reported_percent = int(100 * spent_fraction)
            if spent_fraction == 1:
                break
            start = time.monotonic()
            try:
                for label, value in trainer.step(step_count, spent_fraction).items():
                    recent_losses[label].append(float(value))
            except KeyboardInterrupt:
                save_state()
                raise
            step_count, seconds = step_count + 1, seconds + time.monotonic() - start
            if seconds - saved_at > SAVE_INTERVAL_SECONDS:
                saved_at = save_state()
    save_state()  # so that a kill while writing the result costs no training
    trainer.finish()
    resume_path.unlink()
    return history


def _evaluate_model(trainer: Trainer) -> Metrics:
    trainer.model.eval()
    with torch.no_grad(), torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(0)
        metrics = trainer.evaluate()
    trainer.model.train()
    return metrics


def _format_metrics(metrics: Metrics) -> str:
    return ", ".join(f"{label} {value:.3f}" for label, value in metrics.items())
