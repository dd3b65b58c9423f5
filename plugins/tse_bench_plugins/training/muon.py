"""Muon for the hidden matrices and Adam for the rest, in steps that a CUDA graph can capture."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Optimiser:
    """Trains `model`. Muon's steps are scaled to the size of Adam's, so that one `learning_rate` serves both.

    `decay` is the matrices' weight decay. Parameters whose names start with one of `adam_prefixes` always get Adam.
    """

    def __init__(self, model: nn.Module, decay: float, adam_prefixes: tuple[str, ...] = ()) -> None:
        conv_weight_ids = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d)}
        self._matrices: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)  # by shape, to be updated together
        adam_parameters: list[Tensor] = []
        for name, tensor in model.named_parameters():
            is_flattened = id(tensor) in conv_weight_ids or tensor.ndim == 2
            shape = (1, len(tensor), tensor[0].numel()) if is_flattened else tuple(tensor.shape)
            is_matrix = len(shape) == 3 and min(shape[1:]) >= 16 and not name.startswith(adam_prefixes)
            (self._matrices[shape] if is_matrix else adam_parameters).append(tensor)
        self._parameters, self._decay = list(model.parameters()), decay
        device = self._parameters[0].device
        self.learning_rate = torch.zeros((), device=device)
        self._momenta = [torch.zeros(len(group), *shape, device=device) for shape, group in self._matrices.items()]
        self._adam = torch.optim.Adam(
            adam_parameters, self.learning_rate, (0.9, 0.98), capturable=device.type == "cuda", fused=True
        )

    def step(self, loss: Tensor, scale: float) -> None:
        """`scale` keeps half-precision gradients from vanishing. A step whose gradient overflows adds nothing."""
        self.apply_gradients(torch.autograd.grad(loss * scale, self._parameters, materialize_grads=True), scale)

    def apply_gradients(self, gradients: Sequence[Tensor], scale: float) -> None:
        """Update the model's parameters from their `gradients`, which are `scale` times too large."""
        with torch.no_grad():
            flat = torch.cat([gradient.flatten() for gradient in gradients]) / scale
            norm = flat.norm()
            flat = torch.where(norm.isfinite(), flat / norm.clamp(min=1), 0)
            for tensor, gradient in zip(
                self._parameters, flat.split([parameter.numel() for parameter in self._parameters]), strict=True
            ):
                tensor.grad = gradient.view_as(tensor)
            self._adam.step()
            for (shape, group), momentum in zip(self._matrices.items(), self._momenta, strict=True):
                gradient = torch.stack([tensor.grad.view(shape) for tensor in group if tensor.grad is not None])
                update = (
                    _orthogonalise(gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95)) * 0.2 * max(shape[1:]) ** 0.5
                )
                update = (
                    update + self._decay * torch.stack([tensor.view(shape) for tensor in group])
                ) * self.learning_rate
                torch._foreach_sub_(
                    group, [step.reshape(tensor.shape) for step, tensor in zip(update, group, strict=True)]
                )

    def state_dict(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        torch._foreach_copy_(self._momenta, [momentum.to(self.learning_rate.device) for momentum in state["momenta"]])
        self._adam.load_state_dict(state["adam"])
        self._adam.param_groups[0].update(
            lr=self.learning_rate, capturable=self.learning_rate.is_cuda
        )  # loading made a copy of the rate


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring all singular values near one."""
    is_wide = matrices.shape[-2] <= matrices.shape[-1]
    x = matrices if is_wide else matrices.mT
    x = (x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else x.dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return (x if is_wide else x.mT).float()
