"""Muon: momentum, orthogonalised for each matrix.

`torch.optim.Muon` orthogonalises one matrix at a time and always in bf16, which is some forty times
slower than fp32 on a CPU without bf16 instructions.
"""

from collections import defaultdict

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # coefficients of the quintic that torch.optim.Muon uses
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
        if tall:
            x = torch.baddbmm(x, x, polynomial, beta=a)
        else:
            x = torch.baddbmm(x, polynomial, x, beta=a)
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
    """Take one step, with Nesterov momentum.

    Matrices of one shape are orthogonalised together, so the calls do not grow with the depth.

    Args:
        weights: The matrices, changed in place.
        gradients: Their gradients, which are overwritten.
        momenta: The moving averages of their gradients, changed in place.
        lr: The learning rate, on Adam's scale.
        momentum: The decay of `momenta`.
        weight_decay: Decoupled, as in AdamW.
        dtype: The precision of the Newton-Schulz iterations.
    """
    torch._foreach_lerp_(momenta, gradients, 1 - momentum)
    torch._foreach_lerp_(gradients, momenta, momentum)
    torch._foreach_mul_(weights, 1 - lr * weight_decay)
    by_shape: dict[torch.Size, list[int]] = defaultdict(list)
    for index, weight in enumerate(weights):
        by_shape[weight.shape].append(index)
    for shape, indices in by_shape.items():
        stacked = torch.stack([gradients[index] for index in indices])  # (count, rows, columns)
        directions = orthogonalize(stacked, dtype).unbind()
        step_size = lr * ADAM_RMS * max(shape) ** 0.5
        torch._foreach_sub_([weights[index] for index in indices], directions, alpha=step_size)
