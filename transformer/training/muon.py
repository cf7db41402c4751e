"""Muon: momentum, orthogonalised for each matrix.

`torch.optim.Muon` orthogonalises one matrix at a time and always in bf16, which is some forty times
slower than fp32 on a CPU without bf16 instructions.
"""

from collections import defaultdict

import torch
from torch import Tensor

from ..model.products import product

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic that torch.optim.Muon uses
ITERATIONS = 5
ADAM_RMS = 0.2  # updates are scaled to Adam's usual size, so that one learning rate serves both


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each matrix in (count, rows, columns >= rows) towards 1."""
    a, b, c = NEWTON_SCHULZ
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.to(dtype)
    for _ in range(ITERATIONS):
        gram = product(x, x.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        x = product(polynomial, x)
    return x


def muon(
    weights: list[Tensor],
    gradients: list[Tensor],
    momenta: list[Tensor],
    *,
    lr: float,
    momentum: float,
    weight_decay: float,
    dtype: torch.dtype = torch.float32,
) -> None:
    """One step, with Nesterov momentum. Matrices of one shape are orthogonalised together."""
    torch._foreach_lerp_(momenta, gradients, 1 - momentum)
    torch._foreach_mul_(weights, 1 - lr * weight_decay)
    by_shape: dict[torch.Size, list[int]] = defaultdict(list)
    for index, weight in enumerate(weights):
        by_shape[_wide(weight).shape].append(index)
    for (_, columns), members in by_shape.items():
        directions = [_wide(gradients[index].lerp(momenta[index], momentum)) for index in members]
        updates = orthogonalize(torch.stack(directions), dtype)
        for index, update in zip(members, updates, strict=True):
            _wide(weights[index]).sub_(update, alpha=lr * ADAM_RMS * columns**0.5)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
