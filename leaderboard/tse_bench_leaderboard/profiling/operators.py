"""The MACs of torch's operators: formulas that `torch.utils.flop_counter` lacks, and the operators that have none.

That library counts two FLOPs for each MAC, and zero for an operator that it does not know. It passes a formula the
shapes of the operator's tensors.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

type _Shape = Sequence[int]

_MAC_FREE_TAGS = {torch.Tag.pointwise, torch.Tag.reduction, torch.Tag.inplace_view, torch.Tag.view_copy}
# Names without a prefix `_` or `native_`, and without the suffix `_` of an in-place variant.
_MAC_FREE_PATTERNS = {
    "creation": r"(new_)?(empty|zeros|ones|full|rand|randn|randint)(_like|_strided)?|arange|linspace|logspace|eye|fill"
    r"|zero|scalar_tensor|lift_fresh(_copy)?|\w+_window|normal|uniform|bernoulli|exponential|multinomial|randperm",
    "copying": r"copy|to_copy|clone|cat|stack|repeat(_interleave)?|flip|roll|tril|triu|diag_embed|unsafe_\w+|set|resize"
    r"|\w+_pad(_?nd|\dd)|im2col|col2im|unfold_backward|pixel_(un)?shuffle|complex|polar|pack_padded_sequence"
    r"|local_scalar_dense|is_\w+|assert_\w+|record_stream|mkldnn_reorder_\w+",
    "indexing": r"index(_\w+)?|embedding|gather|take|masked_\w+|(\w+_)?scatter(_\w+)?|nonzero|where|searchsorted"
    r"|bucketize|sort|topk|unique\w*|bincount|isin",
    "activation": r"glu|gelu|elu|prelu_kernel|leaky_relu|hard(swish|sigmoid|tanh)|log_sigmoid_forward|floor_divide"
    r"|(safe_|masked_|log_)?softmax|dropout|fused_dropout|abs|transform_bias_rescale_qkv|thnn_fused_(lstm|gru)_cell",
    "normalisation": r"(cudnn_|miopen_|fused_)?(batch|layer|group|rms|weight)_norm\w*",
    "reduction": r"cum(sum|prod|max|min)|logcumsumexp|(nan)?median|kthvalue|equal|allclose",
    "resampling": r"upsample_\w+|(adaptive_)?(avg|max)_pool\w+|channel_shuffle",
    "Fourier transforms": r"fft_\w+",
}
_MAC_FREE_NAME = re.compile(rf"_?(native_)?({'|'.join(_MAC_FREE_PATTERNS.values())})_?")
_MAC_FREE_NAMESPACES = ("prim", "profiler")


def _count_linear_flops(x: _Shape, weight: _Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(x[:-1]) * math.prod(weight)


def _count_vector_flops(x: _Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(x)


def _count_addmv_flops(_bias: _Shape, matrix: _Shape, *_: Any, **__: Any) -> int:
    return 2 * math.prod(matrix)


def _count_onednn_rnn_flops(x: _Shape, input_weight: _Shape, hidden_weight: _Shape, *_: Any, **__: Any) -> int:
    """One direction of one layer, which multiplies by both matrices at each step."""
    return 2 * math.prod(x[:-1]) * (math.prod(input_weight) + math.prod(hidden_weight))


def _count_cudnn_rnn_flops(x: _Shape, weights: Sequence[_Shape], *_: Any, **__: Any) -> int:
    """All layers and directions. `weights` has their matrices and biases."""
    return 2 * math.prod(x[:-1]) * sum(math.prod(weight) for weight in weights if len(weight) == 2)


def get_flop_formulas() -> dict[Any, Callable[..., int]]:
    """Return the `custom_mapping` for `FlopCounterMode`."""
    aten = torch.ops.aten
    formulas: dict[Any, Callable[..., int]] = {
        aten.mkldnn_rnn_layer: _count_onednn_rnn_flops,
        aten._cudnn_rnn: _count_cudnn_rnn_flops,
        aten.mv: _count_vector_flops,
        aten.dot: _count_vector_flops,
        aten.addmv: _count_addmv_flops,
    }
    if torch.backends.mkldnn.is_available():
        formulas[torch.ops.mkldnn._linear_pointwise] = _count_linear_flops
    return formulas


def is_mac_free(operator: Any) -> bool:
    """Whether the `OpOverload` is known to compute no matrix product and no convolution."""
    namespace, _, name = operator._schema.name.partition("::")
    if namespace != "aten":
        return namespace in _MAC_FREE_NAMESPACES or (namespace, name) == ("mkldnn", "_reorder_linear_weight")
    return operator.is_view or not _MAC_FREE_TAGS.isdisjoint(operator.tags) or bool(_MAC_FREE_NAME.fullmatch(name))
