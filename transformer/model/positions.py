"""Position signals. They are computed for the positions at hand, so nothing caps the length."""

import torch
from torch import Tensor, nn

BASE = 10_000.0


def angles_at(positions: Tensor, dim: int) -> Tensor:
    """Return each position times each of dim / 2 frequencies: (time, dim / 2)."""
    exponents = torch.arange(0, dim, 2, device=positions.device) / dim
    return positions[:, None] * BASE**-exponents


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    """Return sinusoidal position embeddings (time, dim): the sines, then the cosines."""
    angles = angles_at(positions, dim)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class RotaryTable(nn.Module):
    """Computes the rotations of a stack's positions, once for all its layers."""

    stateless = True

    def __init__(self, head_dim: int) -> None:
        super().__init__()
        self.head_dim = head_dim

    def forward(self, positions: Tensor) -> Tensor:
        """Return the matrix for each pair of features: (time, 1, 1, 3, head_dim / 2, 2, 2).

        The 3 are query, key and value. Values turn by 0, so that they need not be split off.
        """
        angles = angles_at(positions, self.head_dim)
        angles = torch.stack([angles, angles, torch.zeros_like(angles)], dim=1)[:, None, None]
        cos = angles.cos()
        sin = angles.sin()
        return torch.unflatten(torch.stack([cos, sin, -sin, cos], dim=-1), -1, (2, 2))


class Rotary(nn.Module):
    """Rotary positions (Su et al., 2021): each pair of features is multiplied by its matrix."""

    stateless = True

    def forward(self, projected: Tensor, rotation: Tensor) -> Tensor:
        """Rotate `projected` (time, batch, heads, 3, head_dim) by a `RotaryTable`'s matrices."""
        pairs = torch.unflatten(projected, -1, (-1, 2, 1))  # (time, batch, heads, 3, pairs, 2, 1)
        return (pairs * rotation).sum(-2).flatten(-2).to(projected.dtype)
