"""Multi-head attention.

Activations are (time, batch, dim), and a projection keeps each head's query, key and value
together. In that layout the batched products read their operands in place, without a copy.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from .cache import LayerCache, Memory
from .fast import Linear, dropout, on_plain_cpu
from .positions import rotate

MATMUL_MAX_SCORES = 128 * 128  # per head; beyond this the fused kernel wins, unless it drops out


def bias_from(visible: Tensor) -> Tensor:
    """What to add to the scores so that attention goes only where `visible` is true."""
    return torch.where(visible, 0.0, -torch.inf)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """Take (time, batch, heads, head_dim) and return (queries, batch, dim).

    `bias` broadcasts to (batch, heads, queries, keys). None lets each query see the keys up to its
    own position.
    """
    short = len(query) * len(key) <= MATMUL_MAX_SCORES
    kernel = matmul_attention if on_plain_cpu(query) and (short or rate) else fused_attention
    return kernel(query, key, value, bias, rate)


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float
) -> Tensor:
    query, key, value = (x.permute(1, 2, 0, 3) for x in (query, key, value))
    mask = None if bias is None else bias.to(query.dtype)
    mixed = functional.scaled_dot_product_attention(query, key, value, mask, rate, bias is None)
    return mixed.permute(2, 0, 1, 3).flatten(2)


def matmul_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float
) -> Tensor:
    """Two batched products and a softmax: at sentence lengths, the faster way on a CPU."""
    time, batch, heads, head_dim = query.shape
    if bias is None:
        bias = query.new_full((time, time), -torch.inf).triu_(1)
    else:
        bias = bias.expand(batch, heads, -1, -1).flatten(0, 1)
    query, key, value = (x.flatten(1, 2).transpose(0, 1) for x in (query, key, value))
    scores = torch.baddbmm(bias, query, key.mT, alpha=head_dim**-0.5)  # (batch * heads, q, k)
    mixed = torch.bmm(dropout(scores.softmax(-1), rate), value)
    return mixed.transpose(0, 1).reshape(time, batch, heads * head_dim)


@dataclass(frozen=True)
class Frame:
    """What the self-attention of all layers in one stack has in common."""

    bias: Tensor | None
    rotation: Tensor | None


class _Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.rate = config.heads, config.attention_dropout
        self.out = Linear(config.dim, config.dim, bias=False)

    def mix(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        return self.out.forward(attend(query, key, value, bias, self.rate if self.training else 0))


class SelfAttention(_Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query_key_value = Linear(config.dim, 3 * config.dim, bias=False)

    def forward(self, x: Tensor, frame: Frame, cache: LayerCache | None) -> Tensor:
        query, key, value = self.query_key_value(x).unflatten(2, (self.heads, 3, -1)).unbind(3)
        if frame.rotation is not None:
            query, key = rotate(query, frame.rotation), rotate(key, frame.rotation)
        if cache is not None:
            key, value = cache.extend(key, value)
        return self.mix(query, key, value, frame.bias)


class CrossAttention(_Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query = Linear(config.dim, config.dim, bias=False)
        self.key_value = Linear(config.dim, 2 * config.dim, bias=False)

    def remember(self, encoded: Tensor, bias: Tensor) -> Memory:
        return Memory(self.key_value(encoded).unflatten(2, (self.heads, 2, -1)), bias)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        key, value = memory.key_value.unbind(3)
        return self.mix(self.query(x).unflatten(2, (self.heads, -1)), key, value, memory.bias)
