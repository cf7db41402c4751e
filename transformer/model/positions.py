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


def rotation(positions: Tensor, head_dim: int) -> Tensor:
    """(time, 1, 1, head_dim / 2, 2): the cosine and sine by which each pair of features turns."""
    angles = _angles(positions, head_dim)
    return torch.stack([angles.cos(), angles.sin()], dim=-1)[:, None, None]


def rotate(x: Tensor, turn: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.view_as_complex(turn)).flatten(-2).to(x.dtype)
