"""What the compact set's trainers share: data, learning-rate schedule and output directory."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from tse_bench import Options

from ...models.checkpoints import Checkpoint, Config, Link, is_checkpoint, write_checkpoint
from ...runtime.cuda_graphs import capture_graph, is_graph_supported
from ..corpus import Corpus
from ..loop import Trainer
from ..muon import Optimiser

ARCHITECTURES = {
    "speaker": "ecapa",
    "judge": "resnet",
    "embedding": "bsrnn",
    "context": "bsrnn",
    "codec": "codec",
    "synthesiser": "codec",
    "generator": "qwen-tse",
}
FINE_TUNING_RATE_FACTOR = 0.4  # the full learning rate would first undo much of the base model's training

type Losses = dict[str, Tensor]  # the first is minimised; the others are only reported


@dataclass(frozen=True)
class TrainingContext:
    """The inputs shared by all stages of one `train` command."""

    directory: Path
    train: Corpus
    dev: Corpus
    batch_scale: float
    base: Mapping[str, Path]  # each stage's checkpoint in the model set that the new one builds on
    is_fine_tuning: bool = False  # whether stages start from those checkpoints, or from random weights

    @property
    def device(self) -> str:
        return self.train.device

    def scale_batch_size(self, size: int) -> int:
        """A stage's batch size, scaled. It is even, since each mixture is used once for each of its talkers."""
        return 2 * max(1, round(size * self.batch_scale / 2))

    def autocast(self, dtype: torch.dtype = torch.bfloat16) -> torch.autocast:
        """Mixed precision, on devices where that is faster."""
        on_gpu = self.device.startswith("cuda")
        is_faster = on_gpu or (dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())
        return torch.autocast("cuda" if on_gpu else "cpu", dtype, enabled=is_faster, cache_enabled=False)

    def open_base_checkpoint(self, stage: str) -> Checkpoint:
        """Open the checkpoint of `stage` in the base model set."""
        return Checkpoint(self.base[stage], ARCHITECTURES[stage])

    def open_checkpoint(self, stage: str) -> Checkpoint:
        """Open the checkpoint of `stage` in the output directory, or else in the base model set."""
        directory = self.directory / stage
        if is_checkpoint(directory):
            return Checkpoint(directory, ARCHITECTURES[stage])
        return self.open_base_checkpoint(stage)

    def save_checkpoint(
        self, stage: str, config: Options, model: nn.Module, speaker: Checkpoint | None = None, **links: Link
    ) -> None:
        """Write a checkpoint atomically, with links to the speaker encoder and its other dependencies.

        A speaker encoder from another model set is copied in, so that the directory can be moved.
        """
        self.directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{stage}-", dir=self.directory) as temporary_directory:
            temporary_path = Path(temporary_directory, stage)
            if speaker:
                path = f"../{speaker.directory.name}"
                if speaker.directory.parent.resolve() != self.directory.resolve():
                    path = shutil.copytree(speaker.directory, temporary_path / "speaker_encoder").name
                links = {"speaker_encoder": Link(path=path, sha256=speaker.sha256), **links}
            description = Config(architecture=ARCHITECTURES[stage], network=config.model_dump(), links=links)
            write_checkpoint(temporary_path, description, model.state_dict())
            temporary_path.replace(self.directory / stage)


class Stage(Trainer):
    """A trainer whose learning rate warms up, stays flat and then falls to zero.

    Batches cycle through `shapes`. On a GPU, each shape's whole step is captured as one CUDA graph.
    """

    learning_rate: float
    shapes: Sequence[tuple[int, ...]]  # a batch size, then lengths in seconds
    loss_scale = 1.0
    optimiser: Optimiser

    def __init__(self, name: str, context: TrainingContext) -> None:
        self.name, self.context = name, context
        self._graphs: dict[tuple[int, ...], Callable[[], Losses]] = {}
        self._graph_memory = torch.cuda.graph_pool_handle() if context.device.startswith("cuda") else None

    def compute_losses(self, corpus: Corpus, count: int, *seconds: int) -> Losses:
        """The losses of a new batch of `count` examples, whose clips last `seconds`."""
        raise NotImplementedError

    def load_base_weights(self, network: nn.Module) -> bool:
        """Under `--start-from`, load the base weights and lower the learning rate. Return whether it did."""
        if self.context.is_fine_tuning:
            network.load_state_dict(self.context.open_base_checkpoint(self.name).read_state())
            self.learning_rate *= FINE_TUNING_RATE_FACTOR
        return self.context.is_fine_tuning

    def step(self, step_count: int, spent_fraction: float) -> Losses:
        size, *seconds = shape = self.shapes[step_count % len(self.shapes)]
        # The warm-up ends after 200 steps or 5% of the budget, whichever comes first.
        warmup_factor = min(1, max((step_count + 1) / 200, spent_fraction / 0.05))
        self.optimiser.learning_rate.fill_(
            self.learning_rate * warmup_factor * min(1, (1 - spent_fraction) / 0.7 + 0.01)
        )

        def run_step() -> Losses:
            losses = self.compute_losses(self.context.train, self.context.scale_batch_size(size), *seconds)
            self.optimiser.step(next(iter(losses.values())), self.loss_scale)
            return {label: value.detach() for label, value in losses.items()}

        return self.run_as_graph(shape, run_step)

    def run_as_graph(self, shape: tuple[int, ...], run_step: Callable[[], Losses]) -> Losses:
        """Call `run_step`, or on a GPU replay the graph that was captured from it for `shape`."""
        if not is_graph_supported(self.optimiser.learning_rate.device):
            self._graphs.clear()  # after a failed capture, release the memory of earlier graphs
            return run_step()
        if shape not in self._graphs:
            self._graphs[shape] = capture_graph(run_step, self.optimiser.learning_rate.device, self._graph_memory)
        return self._graphs[shape]()
