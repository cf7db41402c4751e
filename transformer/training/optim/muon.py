"""Muon: momentum, orthogonalised for each matrix.

`torch.optim.Muon` orthogonalises one matrix at a time and always in bf16, which is some forty times
slower than fp32 on a CPU without bf16 instructions.
"""

from collections import defaultdict

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the quintic that torch.optim.Muon uses
ITERATIONS = 5
ADAM_RMS = 0.2  # updates are scaled to Adam's usual size, so that one learning rate serves both


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of each matrix in (count, rows, columns) towards 1."""
    a, b, c = NEWTON_SCHULZ
    tall = matrices.shape[1] > matrices.shape[2]
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.to(dtype)
    for _ in range(ITERATIONS):
        gram = x.mT @ x if tall else x @ x.mT  # the smaller of the two
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, *((x, polynomial) if tall else (polynomial, x)), beta=a)
    return x.to(matrices.dtype)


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
    """One step, with Nesterov momentum. It overwrites the gradients.

    Matrices of one shape are orthogonalised together, so the calls do not grow with the depth.
    """
    torch._foreach_lerp_(momenta, gradients, 1 - momentum)
    torch._foreach_lerp_(gradients, momenta, momentum)
    torch._foreach_mul_(weights, 1 - lr * weight_decay)
    by_shape: dict[torch.Size, list[int]] = defaultdict(list)
    for index, weight in enumerate(weights):
        by_shape[weight.shape].append(index)
    for shape, members in by_shape.items():
        updates = orthogonalize(torch.stack([gradients[index] for index in members]), dtype)
        step = lr * ADAM_RMS * max(shape) ** 0.5
        torch._foreach_sub_([weights[index] for index in members], updates.unbind(), alpha=step)
