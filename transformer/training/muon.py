"""Muon: momentum, orthogonalised for each matrix.

`torch.optim.Muon` orthogonalises one matrix at a time and always in bf16, which is some forty times
slower than fp32 on a CPU without bf16 instructions.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic that torch.optim.Muon uses
ITERATIONS = 5
ADAM_RMS = 0.2  # updates are scaled to Adam's usual size, so that one learning rate serves both


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in (count, rows, columns >= rows) towards 1."""
    a, b, c = NEWTON_SCHULZ
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if x.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        x = x.bfloat16()
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = polynomial @ x
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], lr: float, momentum: float) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
            for weight in group["params"]:
                by_shape[tuple(sorted(weight.shape))].append(weight)
            for (_, columns), weights in by_shape.items():
                directions = [_wide(self._nesterov(w, group["momentum"])) for w in weights]
                updates = orthogonalize(torch.stack(directions))
                for weight, update in zip(weights, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    _wide(weight).sub_(update, alpha=group["lr"] * ADAM_RMS * columns**0.5)

    def _nesterov(self, weight: Tensor, momentum: float) -> Tensor:
        assert weight.grad is not None
        state = self.state[weight]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(weight)
        state["momentum_buffer"].lerp_(weight.grad, 1 - momentum)
        return weight.grad.lerp(state["momentum_buffer"], momentum)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
