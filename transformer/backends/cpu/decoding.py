"""Search through a Transformer's weights directly, past its modules.

A small model's step is a few hundred short operations, and calling modules costs more than their
arithmetic. The plain twin is `CachedDecoding`, which also takes over whenever a network may compute
anything but what this file spells out. Activations are (time, batch, dim), as in the model.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...model.attention import CrossAttention, SelfAttention
from ...model.batch import Batch, Side
from ...model.cache import DecoderCache, KeyValueCache, LayerCache
from ...model.interface import Decoding
from ...model.layers import FeedForward, Residual, Stack
from ...model.positions import angles_at, sinusoids
from ...model.transformer import Transformer
from .packed_linear import PackedLinear
from .plainness import is_as_built, snapshot

# The settings whose every value this file follows. Any other must have its default.
KNOWN_SETTINGS = (
    *("dim", "ffn_dim", "heads", "encoder_layers", "decoder_layers", "norm", "activation"),
    *("positions", "cross_positions", "qk_norm", "tie_embeddings", "chain_sources", "copying"),
)
MOST_QUERIES_BY_PRODUCTS = 64  # beyond that, torch's attention kernel is faster, and saves memory


class _Source(NamedTuple):
    """An encoded source."""

    states: Tensor  # (source, batch, dim)
    bias: Tensor  # (batch * heads, 1, source)
    turns: Tensor | None  # of its positions, as in `_Context`


class _Context(NamedTuple):
    """What all layers of a stack share in one call."""

    bias: Tensor  # (batch * heads, 1 or time, keys): of self-attention
    turns: Tensor | None  # (time or 1, 1, 1, 1, head_dim / 2): rotations, as complex factors
    sources: Sequence[_Source]


def _for_each_head(bias: Tensor, heads: int) -> Tensor:
    """Turn a layout's bias (batch, 1, queries, keys) into (batch * heads, queries, keys)."""
    return bias.expand(-1, heads, -1, -1).flatten(0, 1)


def _rotate(projected: Tensor, roles: int, turns: Tensor | None) -> None:
    """Rotate the first `roles` of `projected` (time, batch, heads, roles, head_dim) in place."""
    assert turns is not None
    projected.view(torch.complex64).narrow(3, 0, roles).mul_(turns)


def _attend(query: Tensor, key_value: Tensor, bias: Tensor) -> Tensor:
    """Attend, and return (time, batch, dim).

    Args:
        query: (time, batch, heads, head_dim).
        key_value: (keys, batch, heads, 2, head_dim).
        bias: (batch * heads, 1 or time, keys).
    """
    time, batch, _, head_dim = query.shape
    query = query.flatten(1, 2).transpose(0, 1)  # (batch * heads, time, head_dim)
    key, value = key_value.flatten(1, 2).permute(2, 1, 0, 3).unbind()
    if time <= MOST_QUERIES_BY_PRODUCTS:
        scores = torch.baddbmm(bias, query, key.mT, alpha=head_dim**-0.5)
        attended = torch.bmm(scores.softmax(2), value)
    else:
        inputs = (query[None], key[None], value[None], bias[None])
        attended = functional.scaled_dot_product_attention(*inputs)[0]
    return attended.transpose(0, 1).reshape(time, batch, -1)


class _SelfAttention:
    def __init__(self, module: SelfAttention) -> None:
        self._query_key_value = PackedLinear(module.query_key_value)
        self._out = PackedLinear(module.out)
        self._heads = module.heads
        self._qk_norm = module.qk_norm
        self._rotates = module.rotary is not None

    def __call__(self, x: Tensor, context: _Context, cache: LayerCache | None) -> Tensor:
        time, batch, _ = x.shape
        projected = self._query_key_value(x).view(time, batch, self._heads, 3, -1)
        if self._qk_norm is not None:
            projected = self._qk_norm(projected)
        if self._rotates:
            _rotate(projected, 2, context.turns)
        key_value = projected.narrow(3, 1, 2)
        if cache is not None:
            key_value = cache.self_attention.extend(key_value)
        return self._out(_attend(projected.select(3, 0), key_value, context.bias))


class _CrossAttention:
    """Attention to the source with that `index`."""

    def __init__(self, module: CrossAttention, index: int) -> None:
        self._query = PackedLinear(module.query)
        self._key_value = PackedLinear(module.key_value)
        self._out = PackedLinear(module.out)
        self._heads = module.heads
        self._rotates = module.has_positions
        self._index = index

    def __call__(self, x: Tensor, context: _Context, cache: LayerCache | None) -> Tensor:
        time, batch, _ = x.shape
        source = context.sources[self._index]
        query = self._query(x).view(time, batch, self._heads, -1)
        if self._rotates:
            _rotate(query.unsqueeze(3), 1, context.turns)
        stored = KeyValueCache() if cache is None else cache.cross_attention[self._index]
        if not stored.length:
            key_value = self._key_value(source.states).unflatten(2, (self._heads, 2, -1))
            if self._rotates:
                _rotate(key_value, 1, source.turns)
            stored.extend(key_value)
        return self._out(_attend(query, stored.entries, source.bias))


class _FeedForward:
    def __init__(self, module: FeedForward) -> None:
        self._up = PackedLinear(module.up)
        self._out = PackedLinear(module.out)
        is_relu = type(module.activation) is nn.ReLU
        self._activation = torch.relu_ if is_relu else module.activation.forward

    def __call__(self, x: Tensor, context: _Context, cache: LayerCache | None) -> Tensor:
        return self._out(self._activation(self._up(x)))


def _norm(module: nn.Module) -> Callable[[Tensor], Tensor]:
    if not isinstance(module, nn.LayerNorm):
        return module.forward
    shape = module.normalized_shape
    return partial(torch.layer_norm, normalized_shape=shape, weight=module.weight, eps=module.eps)


class _Sublayer:
    """A `Residual`. `index` is its place among its layer's cross-attentions, if it is one."""

    def __init__(self, module: Residual, index: int = 0) -> None:
        self._pre_norm = module.pre_norm
        self._norm = _norm(module.norm)
        self._inner: _SelfAttention | _CrossAttention | _FeedForward
        if isinstance(module.inner, SelfAttention):
            self._inner = _SelfAttention(module.inner)
        elif isinstance(module.inner, CrossAttention):
            self._inner = _CrossAttention(module.inner, index)
        else:
            assert isinstance(module.inner, FeedForward)
            self._inner = _FeedForward(module.inner)

    def __call__(self, x: Tensor, context: _Context, cache: LayerCache | None) -> Tensor:
        """Return the new states. `x` may be overwritten."""
        if self._pre_norm:
            return x.add_(self._inner(self._norm(x), context, cache))
        return self._norm(self._inner(x, context, cache).add_(x))


class _Stack:
    """An encoder or a decoder."""

    def __init__(self, stack: Stack) -> None:
        self._adds_positions = stack.rotary_table is None
        self._norm = _norm(stack.norm)
        layers: Any = stack.layers
        self._layers = [
            [
                _Sublayer(layer.attention),
                *(_Sublayer(cross, index) for index, cross in enumerate(layer.cross)),
                _Sublayer(layer.feed_forward),
            ]
            for layer in layers
        ]

    def __call__(
        self, embedded: Tensor, positions: Tensor, context: _Context, cache: DecoderCache | None
    ) -> Tensor:
        dim = embedded.shape[2]
        x = embedded * dim**0.5
        if self._adds_positions:
            x += sinusoids(positions, dim)[:, None]
        for index, sublayers in enumerate(self._layers):
            layer_cache = cache.layers[index] if cache else None
            for sublayer in sublayers:
                x = sublayer(x, context, layer_cache)
        return self._norm(x)


class _Weights:
    """A network's weights, in the form that search reads. All its searches share them."""

    def __init__(self, network: Transformer) -> None:
        encoders: Any = network.encoders
        self.network = network
        self.encoders = [_Stack(encoder) for encoder in encoders]
        self.decoder = _Stack(network.decoder)
        assert isinstance(network.output, nn.Linear)
        self.output = PackedLinear(network.output)

    def turns(self, positions: Tensor) -> Tensor | None:
        """Return `_Context.turns`, or None if the network rotates nothing."""
        settings = self.network.settings
        if settings.positions != "rotary" and not settings.cross_positions:
            return None
        angles = angles_at(positions, settings.dim // settings.heads)
        return torch.complex(angles.cos(), angles.sin()).view(len(positions), 1, 1, 1, -1)


class FusedDecoding:
    """A `Decoding` that gives what `CachedDecoding` does, but for rounding."""

    def __init__(self, weights: _Weights, sources: tuple[Side, ...], width: int) -> None:
        network = weights.network
        self._weights = weights
        self._heads = network.settings.heads
        self._sources: list[_Source] = []
        for side, (encoder, source) in enumerate(zip(weights.encoders, sources, strict=True)):
            positions = source.layout.positions
            bias = _for_each_head(source.layout.bias, self._heads)
            context = _Context(bias, weights.turns(positions), self._sources)
            states = encoder(network.embed(side, source.ids), positions, context, None)
            self._sources.append(_Source(states, bias, context.turns))
        self._cache = DecoderCache(
            layers=len(network.decoder.layers),
            sources=len(sources),
            sentences=len(sources[0].ids),
            width=width,
            device=sources[0].ids.device,
        )

    def step(self, tokens: Tensor) -> Tensor:
        weights = self._weights
        position = torch.full((1,), self._cache.steps)
        bias = _for_each_head(self._cache.advance(), self._heads)
        context = _Context(bias, weights.turns(position), self._sources)
        states = weights.decoder(weights.network.embed(-1, tokens), position, context, self._cache)
        logits = weights.output(states.transpose(0, 1).contiguous())
        return torch.log_softmax(logits, -1, out=logits)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self._cache.reorder(sentences, parents)
        if sentences is not None:
            # Only the bias is read again. The states' keys and values are in the cache by now.
            for index, source in enumerate(self._sources):
                bias = source.bias.unflatten(0, (-1, self._heads))[sentences].flatten(0, 1)
                self._sources[index] = source._replace(bias=bias)


class FusedPredictor:
    """A `Predictor` that searches by `FusedDecoding` while its network allows that."""

    def __init__(self, network: Transformer) -> None:
        self._network = network
        # The weights, or None if they do not suit; and the snapshot for which that holds.
        self._prepared: tuple[_Weights | None, object] = None, None

    @property
    def max_positions(self) -> int | None:
        return self._network.max_positions

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return self._network.positions_before_target(source_lengths)

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        return self._network.log_probs(batch)

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        network = self._network
        weights, prepared_for = self._prepared
        current = snapshot(network)
        if current != prepared_for:
            suits = current is not None and is_as_built(network, KNOWN_SETTINGS)
            weights = _Weights(network) if suits else None
            self._prepared = weights, current
        if weights is None or torch.is_grad_enabled():
            return network.begin(sources, width)
        return FusedDecoding(weights, sources, width)
