"""Position signals. They are computed for the positions at hand, so no table caps the length."""

import torch
from torch import Tensor, nn

BASE = 10_000.0


def _angles(positions: Tensor, dim: int) -> Tensor:
    exponents = torch.arange(0, dim, 2, device=positions.device) / dim
    return positions[:, None] * BASE**-exponents


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    """(time, dim): the sines, then the cosines."""
    angles = _angles(positions, dim)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


def rotation_of(positions: Tensor, head_dim: int) -> Tensor:
    """The matrix that turns each pair of features: (time, 1, 1, 3, head_dim / 2, 2, 2).

    The 3 are query, key and value. Values turn by 0, so that they need not be split off.
    """
    angles = _angles(positions, head_dim)
    angles = torch.stack([angles, angles, torch.zeros_like(angles)], dim=1)[:, None, None]
    cos, sin = angles.cos(), angles.sin()
    return torch.unflatten(torch.stack([cos, sin, -sin, cos], dim=-1), -1, (2, 2))


class Rotary(nn.Module):
    """Rotary positions (Su et al., 2021): each pair of features is multiplied by its matrix."""

    stateless = True

    def forward(self, projected: Tensor, rotation: Tensor) -> Tensor:
        pairs = torch.unflatten(projected, -1, (-1, 2, 1))  # (time, batch, heads, 3, pairs, 2, 1)
        return (pairs * rotation).sum(-2).flatten(-2).to(projected.dtype)
