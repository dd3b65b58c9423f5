"""Greedy decoding of many prompts at once, each under its own guide."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import AttentionInterface, Qwen2Model

from tse_bench import InputError, Tokens

from ..models.networks.qwen import Prompt
from ..runtime.cpu import packed_linear
from ..runtime.cuda_graphs import capture_graph, is_graph_supported
from ..runtime.precision import disable_cudnn_attention

ATTENTION_NAME = "tse-bench-grouped"


class Request(NamedTuple):
    """A prompt to decode. `bias`, given a step's index, returns what to add to that step's logits."""

    prompt: Prompt
    bias: Callable[[int], ArrayLike] | None = None


@disable_cudnn_attention()
def decode(llm: Qwen2Model, table: Tensor, requests: Sequence[Request]) -> list[Tokens]:
    """Decode each of `requests` with `llm`, whose input and output embeddings are `table`, and return its tokens.

    Requests with the same prompt object share its prefill.
    """
    llm.config._attn_implementation = ATTENTION_NAME
    indices_by_prompt: dict[int, list[int]] = {}
    # Sort by descending length, so that finished rows are at the end of the batch.
    for index in sorted(range(len(requests)), key=lambda index: -requests[index].prompt.steps):
        indices_by_prompt.setdefault(id(requests[index].prompt), []).append(index)
    prompts = [requests[indices[0]].prompt for indices in indices_by_prompt.values()]
    lane_count = max(map(len, indices_by_prompt.values()))
    slot_by_index = {
        index: row * lane_count + lane
        for row, indices in enumerate(indices_by_prompt.values())
        for lane, index in enumerate(indices)
    }
    biases = {slot: bias for index, slot in slot_by_index.items() if (bias := requests[index].bias)}

    state = _DecodingState(llm, table, prompts, lane_count)
    logits = state.prefill()
    tokens = logits.new_zeros(len(logits), prompts[0].steps, dtype=torch.long)
    for step in range(prompts[0].steps):
        tokens[: len(logits), step] = _add_biases(logits, biases, step).argmax(-1)
        if active_rows := sum(prompt.steps > step + 1 for prompt in prompts):
            logits = state.advance(tokens[:, step].view(-1, lane_count), step, active_rows)
    state.close()
    token_array = tokens.cpu().numpy()
    return [token_array[slot_by_index[index], : request.prompt.steps] for index, request in enumerate(requests)]


def _add_biases(logits: Tensor, biases: Mapping[int, Callable[[int], ArrayLike]], step: int) -> Tensor:
    """The logits plus their biases, in the logits' type as in the paper. Ties, as in bfloat16, go to the lowest id."""
    if not biases:
        return logits
    bias_matrix = np.zeros(logits.shape, np.float32)
    for row, bias in biases.items():
        if row < len(bias_matrix):
            bias_matrix[row] = bias(step)
    if not (bias_matrix < np.inf).all():
        raise InputError(f"the grounding's bias({step}) contains NaN or +inf; expected finite values or -inf")
    return logits + torch.from_numpy(bias_matrix).to(logits)


class _DecodingState:
    """The decoding state of a batch. It is also the key-value cache for transformers, with preallocated buffers.

    A row is one prompt, and its lanes are the requests that share that prompt. Prompts are read unpadded, and stored
    so that all end in the same column. Each step then adds a column for each lane, and a lane attends only to the
    prompt and to its own columns.
    """

    def __init__(self, llm: Qwen2Model, table: Tensor, prompts: Sequence[Prompt], lane_count: int) -> None:
        self._llm, self._table, self._prompts = llm, table, prompts
        self._prompt_end = max(prompt.length for prompt in prompts)
        config, row_count = llm.config, len(prompts)
        self._column_count = self._prompt_end + lane_count * prompts[0].steps
        key_head_count, head_size = config.num_key_value_heads or 1, config.hidden_size // config.num_attention_heads
        self._buffers = table.new_zeros(
            config.num_hidden_layers, 2, row_count, key_head_count, self._column_count, head_size
        )
        self._mask = table.new_full((row_count, 1, lane_count, self._column_count), -torch.inf)
        self._positions = table.new_zeros(row_count, prompts[0].steps, dtype=torch.long)
        self._lanes = torch.arange(lane_count, device=table.device)
        self._repeats = config.num_attention_heads // key_head_count
        # A CUDA graph requires each step's inputs to be in the same tensors.
        self._token, self._position = self._positions.new_zeros(2, row_count, lane_count)
        self._column = self._lanes.clone()
        self._prefill_row: int | None = None
        self._replay: Callable[[], Tensor] | None = None

    def prefill(self) -> Tensor:
        """The logits of the first tokens, lane by lane within each row."""
        hidden = []
        for row, prompt in enumerate(self._prompts):
            self._prefill_row = row
            hidden.append(self._run_model(prompt.embeddings, prompt.positions[None, : prompt.length], None)[:, -1])
            self._mask[row, ..., self._prompt_end - prompt.length : self._prompt_end] = 0
            self._positions[row, : prompt.steps - 1] = prompt.positions[prompt.length :]
        self._prefill_row = None
        return packed_linear(torch.cat(hidden), self._table).repeat_interleave(len(self._lanes), 0)

    def advance(self, tokens: Tensor, step: int, active_rows: int) -> Tensor:
        """Return the next logits of the first `active_rows` rows. A graph computes all rows and columns."""
        lane_count = len(self._lanes)
        self._token.copy_(tokens)
        self._position.copy_(self._positions[:, step, None])
        self._column.copy_(self._prompt_end + step * lane_count + self._lanes)
        self._mask[:, 0, self._lanes, self._column] = 0
        if not is_graph_supported(tokens.device):
            return self._run_step(active_rows, self._prompt_end + (step + 1) * lane_count)
        if self._replay is None:
            self._replay = capture_graph(lambda: self._run_step(len(tokens), self._mask.shape[-1]), tokens.device)
        return self._replay()[: active_rows * lane_count]

    def close(self) -> None:
        self._replay = None  # breaks a reference cycle that would keep the buffers until garbage collection

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        """Called by each attention layer: store `keys` and `values`, and return all that it may attend to."""
        new_entries, stored = torch.stack([keys, values]), self._buffers[layer]
        if self._prefill_row is not None:
            stored[:, self._prefill_row, :, self._prompt_end - keys.shape[2] : self._prompt_end] = new_entries[:, 0]
            return keys, values
        active = stored[:, : len(keys), :, : self._column_count].index_copy_(3, self._column, new_entries)
        return active[0], active[1]

    def _run_step(self, row_count: int, column_count: int) -> Tensor:
        self._column_count = column_count
        mask = self._mask[:row_count, ..., :column_count].repeat(1, 1, self._repeats, 1)
        hidden = self._run_model(F.embedding(self._token[:row_count], self._table), self._position[:row_count], mask)
        return packed_linear(hidden.flatten(0, 1), self._table)

    def _run_model(self, inputs: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
        masks = {"full_attention": mask}
        return self._llm(
            inputs_embeds=inputs, position_ids=positions, attention_mask=masks, cache=self
        ).last_hidden_state


def _grouped_attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Attention in which heads that share keys count as more queries. transformers would copy the keys for each."""
    if mask is None:
        attention_output = F.scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=scaling, enable_gqa=True
        )
    else:
        grouped = query.reshape(*key.shape[:2], -1, query.shape[-1])
        attention_output = F.scaled_dot_product_attention(grouped, key, value, mask, scale=scaling).reshape(query.shape)
    return attention_output.transpose(1, 2), None


AttentionInterface.register(ATTENTION_NAME, _grouped_attention)
