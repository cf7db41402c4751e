"""Multi-head attention. Activations are (time, batch, dim)."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from .batch import Layout
from .cache import KeyValueCache
from .positions import Rotary


class Memory(NamedTuple):
    """An encoded source."""

    states: Tensor  # (source, batch, dim)
    layout: Layout


class DotProductAttention(nn.Module):
    """softmax(query @ key.T / sqrt(head_dim)) @ value, within each sequence."""

    stateless = True

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout, causal: bool
    ) -> Tensor:
        """Tensors are (time, batch, heads, head_dim). If `causal`, no query sees a later key."""
        spread = queries.spread(query), keys.spread(key), keys.spread(value)
        query, key, value = (x.permute(1, 2, 0, 3) for x in spread)
        bias = None if causal else keys.bias.to(query.dtype)  # padding comes after every query
        rate = self.dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(query, key, value, bias, rate, causal)
        return queries.gather(attended.permute(2, 0, 1, 3))


class SelfAttention(nn.Module):
    stateless = True

    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = config.heads, causal
        self.out = nn.Linear(config.dim, config.dim, bias=False)
        self.query_key_value = nn.Linear(config.dim, 3 * config.dim, bias=False)
        self.rotary = Rotary() if config.positions == "rotary" else None
        self.attend = DotProductAttention(config.attention_dropout)

    def forward(
        self, x: Tensor, layout: Layout, rotation: Tensor | None, cache: KeyValueCache | None
    ) -> Tensor:
        projected = self.query_key_value(x).unflatten(2, (self.heads, 3, -1))
        if self.rotary is not None:
            projected = self.rotary(projected, rotation)
        query, key, value = projected.unbind(3)
        if cache is not None:  # it holds only earlier tokens, so there is nothing later to hide
            key, value = cache.extend(projected[:, :, :, 1:]).unbind(3)
        attended = self.attend(query, key, value, layout, layout, self.causal and cache is None)
        return self.out(attended.flatten(2))


class CrossAttention(nn.Module):
    stateless = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.out = nn.Linear(config.dim, config.dim, bias=False)
        self.query = nn.Linear(config.dim, config.dim, bias=False)
        self.key_value = nn.Linear(config.dim, 2 * config.dim, bias=False)
        self.attend = DotProductAttention(config.attention_dropout)

    def forward(
        self, x: Tensor, layout: Layout, memory: Memory, cache: KeyValueCache | None
    ) -> Tensor:
        query = self.query(x).unflatten(2, (self.heads, -1))
        if cache is None:
            key_value = self.project_memory(memory)
        else:
            key_value = cache.entries if cache.length else cache.extend(self.project_memory(memory))
        attended = self.attend(query, *key_value.unbind(3), layout, memory.layout, False)
        return self.out(attended.flatten(2))

    def project_memory(self, memory: Memory) -> Tensor:
        """(source, batch, heads, 2, head_dim): each head's key and value."""
        return self.key_value(memory.states).unflatten(2, (self.heads, 2, -1))
