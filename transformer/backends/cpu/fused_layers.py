"""A Transformer's layers for search, in as few operations as they can be spelled.

Activations are matrices (time * batch, dim), time first. Attention takes each head of each sequence
as an item of a batched product; `n` in a shape stands for batch * heads.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...model.attention import CrossAttention, SelfAttention
from ...model.layers import FeedForward, Residual, Stack
from .packed_linear import PackedLinear

MOST_QUERIES_BY_PRODUCTS = 64  # beyond that, torch's attention kernel is faster, and saves memory


class Source(NamedTuple):
    """An encoded source."""

    states: Tensor  # (source * batch, dim)
    bias: Tensor  # (n, 1, source)
    turns: Tensor  # of its positions, as in `Context`


class Cache:
    """The keys and values of one attention, with room for `capacity` at first."""

    def __init__(self, capacity: int = 0) -> None:
        self.length = 0
        self._capacity = capacity

    def extend(self, key: Tensor, value: Tensor) -> None:
        """Append keys and values, both (n, time, head_dim)."""
        count, time, head_dim = key.shape
        start = self.length
        if not start or start + time > self._capacity:
            self._capacity = max(start + time, self._capacity, 2 * start)
            # The keys lie transposed, in which form their product is up to three times as fast.
            self._key_buffer = key.new_empty(count, head_dim, self._capacity)
            self._value_buffer = value.new_empty(count, self._capacity, head_dim)
            if start:
                self._key_buffer[:, :, :start] = self.keys
                self._value_buffer[:, :start] = self.values
        self._key_buffer.narrow(2, start, time).copy_(key.mT)
        self._value_buffer.narrow(1, start, time).copy_(value)
        self.length += time
        self.keys: Tensor = self._key_buffer.narrow(2, 0, self.length)
        self.values: Tensor = self._value_buffer.narrow(1, 0, self.length)

    def move(self, origins: Tensor, destinations: Tensor, kept: int) -> None:
        """Copy the items at `origins` to `destinations`, and keep the first `kept`."""
        for used in (self.keys, self.values):
            used.index_copy_(0, destinations, used.index_select(0, origins))
        self.keys = self.keys[:kept]
        self.values = self.values[:kept]
        self._key_buffer = self._key_buffer[:kept]
        self._value_buffer = self._value_buffer[:kept]


class Context(NamedTuple):
    """What all layers of a stack share in one call."""

    time: int
    bias: Tensor  # (n, 1 or time, keys): of self-attention
    turns: Tensor  # (1 or time, 1, 3, head_dim / 2): complex factors for query, key and value
    sources: Sequence[Source]
    caches: dict[object, Cache] | None  # by attention, in a decoder


def _attend(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor, dim: int) -> Tensor:
    """Attend from `query` (n, time, head_dim). `keys` are transposed: (n, head_dim, keys)."""
    _, time, head_dim = query.shape
    if time <= MOST_QUERIES_BY_PRODUCTS:
        scores = torch.baddbmm(bias, query, keys, alpha=head_dim**-0.5)
        attended = torch.bmm(scores.softmax(2), values)
    else:
        inputs = (query[None], keys.mT.contiguous()[None], values[None], bias[None])
        attended = functional.scaled_dot_product_attention(*inputs)[0]
    return attended.transpose(0, 1).reshape(-1, dim)


# These three leave their last linear map, `out`, to the sublayer, which adds as it multiplies.


class _SelfAttention:
    def __init__(self, module: SelfAttention) -> None:
        self.out = PackedLinear(module.out)
        self._query_key_value = PackedLinear(module.query_key_value)
        self._dim = module.out.in_features
        self._head_dim = self._dim // module.heads
        self._qk_norm = module.qk_norm
        self._rotates = module.rotary is not None

    def __call__(self, x: Tensor, context: Context) -> Tensor:
        projected = self._query_key_value(x).view(context.time, -1, 3, self._head_dim)
        if self._qk_norm is not None:
            projected = self._qk_norm(projected[None])[0]
        if self._rotates:
            projected.view(torch.complex64).mul_(context.turns)
        query, key, value = projected.permute(2, 1, 0, 3).unbind()
        if context.caches is None:
            return _attend(query, key.mT, value, context.bias, self._dim)
        cache = context.caches[self]
        cache.extend(key, value)
        return _attend(query, cache.keys, cache.values, context.bias, self._dim)


class _CrossAttention:
    """Attention to the source with that `index`."""

    def __init__(self, module: CrossAttention, index: int) -> None:
        self.out = PackedLinear(module.out)
        self._query = PackedLinear(module.query)
        self._key_value = PackedLinear(module.key_value)
        self._dim = module.out.in_features
        self._head_dim = self._dim // module.heads
        self._rotates = module.has_positions
        self._index = index

    def __call__(self, x: Tensor, context: Context) -> Tensor:
        source = context.sources[self._index]
        query = self._query(x).view(context.time, -1, self._head_dim)
        if self._rotates:
            query.view(torch.complex64).mul_(context.turns[:, :, 0])
        caches = {} if context.caches is None else context.caches
        cache = caches.get(self)
        if cache is None:
            cache = caches[self] = self._project(source)
        return _attend(query.transpose(0, 1), cache.keys, cache.values, source.bias, self._dim)

    def _project(self, source: Source) -> Cache:
        key_value = self._key_value(source.states).view(-1, len(source.bias), 2, self._head_dim)
        if self._rotates:
            key_value.view(torch.complex64).mul_(source.turns[:, :, 1:])
        cache = Cache()
        cache.extend(*key_value.permute(2, 1, 0, 3).unbind())
        return cache


class _FeedForward:
    def __init__(self, module: FeedForward) -> None:
        self.out = PackedLinear(module.out)
        self._up = PackedLinear(module.up)
        is_relu = type(module.activation) is nn.ReLU
        self._activation = torch.relu_ if is_relu else module.activation.forward

    def __call__(self, x: Tensor, context: Context) -> Tensor:
        return self._activation(self._up(x))


def _norm(module: nn.Module) -> Callable[[Tensor], Tensor]:
    if not isinstance(module, nn.LayerNorm):
        return module.forward
    shape = module.normalized_shape
    return partial(torch.layer_norm, normalized_shape=shape, weight=module.weight, eps=module.eps)


class _Sublayer:
    """A `Residual`, with the fused form of its `inner` module."""

    def __init__(
        self, module: Residual, inner: _SelfAttention | _CrossAttention | _FeedForward
    ) -> None:
        self.inner = inner
        self._pre_norm = module.pre_norm
        self._norm = _norm(module.norm)

    def __call__(self, x: Tensor, context: Context) -> Tensor:
        inner = self.inner
        if self._pre_norm:
            return inner.out.add_to(x, inner(self._norm(x), context))
        return self._norm(inner.out.add_to(x, inner(x, context)))


class FusedStack:
    """The layers and the last norm of an encoder or a decoder."""

    def __init__(self, stack: Stack) -> None:
        self._norm = _norm(stack.norm)
        self._sublayers = []
        layers: Any = stack.layers
        for layer in layers:
            attention = layer.attention
            feed_forward = layer.feed_forward
            self._sublayers.append(_Sublayer(attention, _SelfAttention(attention.inner)))
            for index, cross in enumerate(layer.cross):
                self._sublayers.append(_Sublayer(cross, _CrossAttention(cross.inner, index)))
            self._sublayers.append(_Sublayer(feed_forward, _FeedForward(feed_forward.inner)))

    def new_caches(self, capacity: int) -> dict[object, Cache]:
        """Return `Context.caches` for a new search. Cross-attention adds its own."""
        inners = [sublayer.inner for sublayer in self._sublayers]
        return {inner: Cache(capacity) for inner in inners if isinstance(inner, _SelfAttention)}

    def __call__(self, x: Tensor, context: Context) -> Tensor:
        """Turn scaled embeddings, which are overwritten, into states."""
        for sublayer in self._sublayers:
            x = sublayer(x, context)
        return self._norm(x)
