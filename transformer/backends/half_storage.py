"""Frozen linear layers that keep their weights in bf16, and compute in the run's precision."""

from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn


class _UpcastMatmul(torch.autograd.Function):
    """Casts the weight again in the backward pass. Autograd would keep each cast copy for that."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        return x @ weight.to(x.dtype)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (weight,) = context.saved_tensors
        return grad_output @ weight.to(grad_output.dtype).T, None


def _forward(module: Any, x: Tensor, *, transposed: bool) -> Tensor:
    device = x.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
    weight = module.weight if transposed else module.weight.T
    output: Tensor = _UpcastMatmul.apply(x.to(dtype), weight)  # type: ignore[no-untyped-call]
    return output if module.bias is None else output + module.bias.to(dtype)


def store_in_half(module: Any, transposed: bool) -> None:
    """Keep a frozen linear layer's weight in bf16. A `transposed` one is (inputs, outputs)."""
    module.weight.data = module.weight.data.bfloat16()
    module.forward = MethodType(partial(_forward, transposed=transposed), module)


def store_in_full(root: nn.Module) -> None:
    """Undo `store_in_half` for all modules under `root`."""
    for module in root.modules():
        weight = getattr(module, "weight", None)
        if "forward" in vars(module) and weight is not None and weight.dtype == torch.bfloat16:
            weight.data = weight.data.float()
            del module.forward
