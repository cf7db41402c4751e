"""Copies of the weights in half precision, made once an update instead of once a product."""

from contextlib import ExitStack
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from ..patching import replace_forwards


class _UseCopy(torch.autograd.Function):
    """Gives the copy's values, and sends their gradient to the weight."""

    @staticmethod
    def forward(context: Any, weight: Tensor, copy: Tensor) -> Tensor:
        return copy.view_as(copy)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return grad_output.float(), None


def _linear(module: Any, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():  # validation has a precision of its own, and newer weights
        return nn.Linear.forward(module, x)
    weight = _UseCopy.apply(module.weight, module.half_weight)  # type: ignore[no-untyped-call]
    return nn.functional.linear(x, weight, module.bias)


class HalfWeights:
    """Keeps copies of weights in `dtype`. They hold the weights' values only after `refresh`."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self._weights: list[Tensor] = []
        self._copies: list[Tensor] = []

    def copy_of(self, weight: Tensor, row_step: int = 1) -> Tensor:
        """Make a copy of a matrix, with rows of zeros up to a multiple of `row_step`."""
        rows, columns = weight.shape
        copy = weight.new_zeros(rows + -rows % row_step, columns, dtype=self.dtype)
        self._weights.append(weight)
        self._copies.append(copy[:rows])
        return copy

    def use_in(self, modules: list[nn.Linear]) -> ExitStack:
        """Make linear layers multiply by copies, until the returned stack is closed."""
        undo = replace_forwards((module, MethodType(_linear, module)) for module in modules)
        for module in modules:
            module.half_weight = self.copy_of(module.weight)
            undo.callback(delattr, module, "half_weight")
        return undo

    @torch.no_grad()
    def refresh(self) -> None:
        """Bring all copies up to date."""
        if self._copies:
            torch._foreach_copy_(self._copies, self._weights)
