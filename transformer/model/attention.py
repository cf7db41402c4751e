"""Multi-head attention.

Activations are (time, batch, dim), and a projection keeps each head's query, key and value
together. In that layout the batched products read their operands in place, without a copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from .cache import LayerCache, Memory
from .fast import Linear, dropout, on_plain_cpu
from .positions import rotate
from .products import openblas_wins
from .short_attention import ShortAttention

MATMUL_MAX_SCORES = 128 * 128  # per head; beyond this the fused kernel wins, unless it drops out


def bias_from(visible: Tensor) -> Tensor:
    """What to add to the scores so that attention goes only where `visible` is true."""
    return torch.where(visible, 0.0, -torch.inf)


def attend(packs: tuple[Tensor, ...], bias: Tensor | None, rate: float) -> Tensor:
    """Return (queries, batch, dim).

    The parts of `packs`, each (time, batch, heads, parts, head_dim), are the query, the key and the
    value. `bias` broadcasts to (batch, heads, queries, keys). None lets each query see the keys up
    to its own position.
    """
    full = all(pack.dtype == torch.float32 for pack in packs)
    short = len(packs[0]) * len(packs[-1]) <= MATMUL_MAX_SCORES
    if not (on_plain_cpu(packs[0]) and (rate or (full and short))):
        return fused_attention(*_parts(packs), bias, rate)
    if full and torch.is_grad_enabled() and openblas_wins(packs[0], threads=2):
        mixed: Tensor = ShortAttention.apply(bias, rate, *packs)  # type: ignore[no-untyped-call]
        return mixed
    with torch.autocast("cpu", enabled=False):  # products this small gain nothing by it
        return matmul_attention(*_parts(pack.float() for pack in packs), bias, rate)


def _parts(packs: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = (part for pack in packs for part in pack.unbind(3))
    return query, key, value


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

    def mix(self, packs: tuple[Tensor, ...], bias: Tensor | None) -> Tensor:
        return self.out.forward(attend(packs, bias, self.rate if self.training else 0))


class SelfAttention(_Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query_key_value = Linear(config.dim, 3 * config.dim, bias=False)

    def forward(self, x: Tensor, frame: Frame, cache: LayerCache | None) -> Tensor:
        pack = self.query_key_value(x).unflatten(2, (self.heads, 3, -1))
        if frame.rotation is not None:
            pack = rotate(pack, frame.rotation)
        if cache is None:
            return self.mix((pack,), frame.bias)
        query, key_value = pack.split([1, 2], dim=3)
        return self.mix((query, cache.extend(key_value)), frame.bias)


class CrossAttention(_Attention):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.query = Linear(config.dim, config.dim, bias=False)
        self.key_value = Linear(config.dim, 2 * config.dim, bias=False)

    def remember(self, encoded: Tensor, bias: Tensor) -> Memory:
        return Memory(self.key_value(encoded).unflatten(2, (self.heads, 2, -1)), bias)

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        query = self.query(x).unflatten(2, (self.heads, 1, -1))
        return self.mix((query, memory.key_value), memory.bias)
