"""Position signals. They are computed for the positions at hand, so no table caps the length."""

import torch
from torch import Tensor

BASE = 10_000.0


def _angles(positions: Tensor, dim: int) -> Tensor:
    exponents = torch.arange(0, dim, 2, device=positions.device) / dim
    return positions[:, None] * BASE**-exponents


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    """(time, dim): the sines, then the cosines."""
    angles = _angles(positions, dim)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def rotation(positions: Tensor, heads: int, head_dim: int) -> Tensor:
    """The cosine and sine by which each pair of a query's, key's and value's features turns.

    The shape is (time, 1, heads, 3, head_dim / 2, 2). Values turn by 0, so that all three can be
    multiplied in one contiguous pass.
    """
    angles = _angles(positions, head_dim)
    angles = torch.stack([angles, angles, torch.zeros_like(angles)], dim=1)
    turn = torch.stack([angles.cos(), angles.sin()], dim=-1)
    return turn[:, None, None].repeat(1, 1, heads, 1, 1, 1)


def rotate(x: Tensor, turn: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.view_as_complex(turn)).flatten(-2).to(x.dtype)
