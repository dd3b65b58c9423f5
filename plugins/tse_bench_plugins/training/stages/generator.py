"""The compact generator, on evidence that the frozen extractor and codec make as it trains."""

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from tse_bench import RATE

from ...extractors.bsrnn import load_bsrnn
from ...generators.decoding import Request, decode
from ...groundings.csg import HammingGuide
from ...models.checkpoints import Link
from ...models.compact_codec import CompactCodec, normalise_rms
from ...models.networks.fsq import DIGITS, mean_hamming_distance, to_tokens
from ...models.networks.qwen import CompactQwen, CompactQwenConfig, Prompt
from ...models.speaker_encoders import load_ecapa
from ..corpus import Corpus
from ..loop import Metrics
from ..muon import Optimiser
from .base import Losses, Stage, TrainingContext


class GeneratorStage(Stage):
    learning_rate, shapes = 2e-3, [(40, 4), (20, 8), (48, 3), (10, 16)]

    def __init__(self, name: str, context: TrainingContext) -> None:
        super().__init__(name, context)
        self._encoder = context.open_checkpoint("speaker")
        self.speaker = load_ecapa(self._encoder.directory, context.device).network
        self.codec = CompactCodec(context.open_checkpoint("codec"), context.device)
        self.extractor, self._extractor_encoder = load_bsrnn(
            context.open_checkpoint("embedding").directory, context.device
        )
        self.config = CompactQwenConfig(**context.open_base_checkpoint(name).config.network)
        self.model = self.network = CompactQwen(self.config, self.speaker.config.embedding).to(context.device)
        self.load_base_weights(self.network)
        self.optimiser = Optimiser(self.model, 0.05, adam_prefixes=("linear_part",))

    def compute_losses(self, corpus: Corpus, count: int, *seconds: int) -> Losses:
        embedding, mixture, evidence, target = self._sample_example(corpus, count, seconds[0] * RATE)
        # Some of the history is swapped for evidence, as it is under grounding.
        history = torch.where(
            torch.rand(target.shape, device=target.device) < corpus.sample_uniform(count, -0.2, 0.5), evidence, target
        )
        with self.context.autocast():
            table = self.network.get_token_table()
            prompt = self.network.build_prompt(table, embedding + 0.5 * torch.randn_like(embedding), mixture, evidence)
            logits = self.network(table, prompt, history).float()
        return {
            "loss": F.cross_entropy(logits.flatten(0, 1), target.flatten()),
            "accuracy": (logits.argmax(-1) == target).float().mean(),
        }

    def evaluate(self) -> Metrics:
        """The loss, and the mean digit errors per token of the evidence, of free decoding and of grounded decoding."""
        embedding, mixture, evidence, target = self._sample_example(
            self.context.dev, self.context.scale_batch_size(128), 4 * RATE
        )
        table = self.network.get_token_table()
        batch = self.network.build_prompt(table, embedding, mixture, evidence)
        loss = F.cross_entropy(self.network(table, batch, target).flatten(0, 1), target.flatten())
        prompts, evidence_tokens = (
            [Prompt(row[None], batch.positions) for row in batch.embeddings],
            evidence.cpu().numpy(),
        )
        guides = [HammingGuide(tokens, DIGITS.numpy(), 1, 0).bias for tokens in evidence_tokens]
        decoded = decode(self.network.llm, table, [*map(Request, prompts), *map(Request, prompts, guides, strict=True)])
        tokens: dict[str, ArrayLike] = {
            "evidence": evidence_tokens,
            "free": decoded[: len(prompts)],
            "grounded": decoded[len(prompts) :],
        }
        return {"loss": float(loss)} | {
            label: mean_hamming_distance(predicted, target.cpu()) for label, predicted in tokens.items()
        }

    def finish(self) -> None:
        codec = Link(path="../codec", sha256=self.codec.identity)
        self.context.save_checkpoint(self.name, self.config, self.network, self._encoder, codec=codec)

    @torch.no_grad()
    def _sample_example(self, corpus: Corpus, count: int, sample_count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Speaker embeddings, mixture features, and the tokens of the evidence and of the target."""
        mixture, enrollment, target = corpus.sample_trials(count, sample_count, 4 * RATE)
        with self.context.autocast():
            voice = cue = self.speaker(enrollment)
            if self._extractor_encoder.network is not self.speaker:
                cue = self._extractor_encoder.network(enrollment)
        with self.context.autocast(torch.float16):
            evidence = self.extractor(mixture, enrollment, cue)
        with self.context.autocast():
            mixture_layers, evidence_layers, target_layers = (
                self.codec.whisper(normalise_rms(wave)) for wave in (mixture[: count // 2], evidence, target)
            )
            features = self.codec.tokenizer.standardise(mixture_layers).repeat(2, 1, 1)
            return (
                voice.embedding,
                features,
                to_tokens(self.codec.tokenizer(evidence_layers)),
                to_tokens(self.codec.tokenizer(target_layers)),
            )
