"""Multi-head attention. Activations are (time, batch, dim)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from .batch import Layout
from .cache import KeyValueCache
from .positions import Rotary, RotaryTable

NORM_EPSILON = 1e-5  # that of the layer norms, as an export has one value for all


class EncoderOutput(NamedTuple):
    """An encoded source."""

    states: Tensor  # (source, batch, dim)
    layout: Layout


class DotProductAttention(nn.Module):
    """softmax(query @ key.T / sqrt(head_dim)) @ value, within each sequence.

    It is a module of its own so that a backend can replace it by a faster kernel.
    """

    stateless = True

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, causal: bool
    ) -> Tensor:
        """Attend. All tensors, and the result, are (time, batch, heads, head_dim).

        Args:
            queries: The layout of `query`.
            keys: The layout of `key` and `value`.
            causal: Whether to hide later keys from each query.
        """
        # (sequences, heads, time, head_dim)
        query = queries.to_padded(query).permute(1, 2, 0, 3)
        key = keys.to_padded(key).permute(1, 2, 0, 3)
        value = keys.to_padded(value).permute(1, 2, 0, 3)
        bias = None if causal else keys.bias.to(query.dtype)  # padding comes after every query
        rate = self.dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(query, key, value, bias, rate, causal)
        return queries.from_padded(attended.permute(2, 0, 1, 3))


class QueryKeyNorm(nn.Module):
    """Scales each head's queries and keys to a root mean square of 1, times a learned gain.

    Attention then goes by their cosine (Henry et al., 2020).
    """

    stateless = True

    def __init__(self, head_dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(head_dim))

    def forward(self, projected: Tensor) -> Tensor:
        """Normalise `projected` (time, batch, heads, 3, head_dim). The values stay as they are."""
        query_key, value = projected.split([2, 1], dim=3)
        normed = functional.rms_norm(
            query_key.float(), self.weight.shape, self.weight, NORM_EPSILON
        )
        return torch.cat([normed.to(projected.dtype), value], dim=3)


class SelfAttention(nn.Module):
    """Attention of a sequence to itself."""

    stateless = True

    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__()
        self.heads = config.heads
        self.causal = causal
        self.out = nn.Linear(config.dim, config.dim, bias=False)
        self.query_key_value = nn.Linear(config.dim, 3 * config.dim, bias=False)
        self.qk_norm = QueryKeyNorm(config.dim // config.heads) if config.qk_norm else None
        self.rotary = Rotary() if config.positions == "rotary" else None
        self.attend = DotProductAttention(config.attention_dropout)

    def forward(
        self, x: Tensor, layout: Layout, rotation: Tensor | None, cache: KeyValueCache | None
    ) -> Tensor:
        projected = self.project(x)
        if self.rotary is not None:
            projected = self.rotary(projected, rotation)
        query, key, value = projected.unbind(3)
        if cache is not None:
            key, value = cache.extend(projected[:, :, :, 1:]).unbind(3)
        causal = self.causal and cache is None  # a cache holds no later tokens to hide
        attended = self.attend(query, key, value, layout, layout, causal)
        return self.out(attended.flatten(2))

    def project(self, x: Tensor) -> Tensor:
        """Return each head's query, key and value, unrotated: (time, batch, heads, 3, head_dim)."""
        projected: Tensor = self.query_key_value(x).unflatten(2, (self.heads, 3, -1))
        return projected if self.qk_norm is None else self.qk_norm(projected)


class CrossAttention(nn.Module):
    """Attention of a sequence to an encoded source.

    With `cross_positions`, a query is rotated by its own position and a key by its position in the
    source. A head can then prefer the diagonal, or any distance from it.
    """

    stateless = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.out = nn.Linear(config.dim, config.dim, bias=False)
        self.query = nn.Linear(config.dim, config.dim, bias=False)
        self.key_value = nn.Linear(config.dim, 2 * config.dim, bias=False)
        self.has_positions = config.cross_positions
        if config.cross_positions:
            self.rotary_table = RotaryTable(config.dim // config.heads)
            self.rotary = Rotary()
        self.attend = DotProductAttention(config.attention_dropout)

    def forward(
        self, x: Tensor, layout: Layout, source: EncoderOutput, cache: KeyValueCache | None
    ) -> Tensor:
        query = self.query(x).unflatten(2, (self.heads, -1))
        if self.has_positions:
            rotation = self.rotary_table(layout.positions)[:, :, :, :1]
            query = self.rotary(query.unsqueeze(3), rotation).squeeze(3)
        if cache is None:
            key_value = self.project_source(source)
        elif cache.length:
            key_value = cache.entries
        else:
            key_value = cache.extend(self.project_source(source))
        key, value = key_value.unbind(3)
        attended = self.attend(query, key, value, layout, source.layout, False)
        return self.out(attended.flatten(2))

    def project_source(self, source: EncoderOutput) -> Tensor:
        """Return each head's keys and values: (source, batch, heads, 2, head_dim)."""
        key_value: Tensor = self.key_value(source.states).unflatten(2, (self.heads, 2, -1))
        if not self.has_positions:
            return key_value
        rotation = self.rotary_table(source.layout.positions)[:, :, :, 1:]
        return self.rotary(key_value, rotation)
