"""Search through a Transformer's weights directly, past its modules.

A small model's step is a few hundred short operations, and calling them costs more than their
arithmetic. The plain twin is `CachedDecoding`, which also takes over whenever a network may compute
anything but what `fused_layers.py` spells out. As there, a sentence's hypotheses take the place of
the time axis, and each sees its own ancestors in a cache that they share.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ...model.batch import Batch, Side
from ...model.cache import INITIAL_STEPS
from ...model.interface import Decoding
from ...model.positions import angles_at, sinusoids
from ...model.transformer import Transformer
from .fused_layers import Context, FusedStack, Source
from .packed_linear import PackedLinear
from .plainness import is_as_built, snapshot

# The settings whose every value the fused layers follow. Any other must have its default.
KNOWN_SETTINGS = (
    *("dim", "ffn_dim", "heads", "encoder_layers", "decoder_layers", "norm", "activation"),
    *("positions", "cross_positions", "qk_norm", "tie_embeddings", "chain_sources", "copying"),
)


@lru_cache(32)
def _position_tables(length: int, dim: int, head_dim: int) -> tuple[Tensor, Tensor]:
    """Return the sinusoids (length, 1, dim), and `Context.turns` for as many positions."""
    positions = torch.arange(length)
    angles = angles_at(positions, head_dim)
    angles = torch.stack([angles, angles, torch.zeros_like(angles)], dim=1)[:, None]
    return sinusoids(positions, dim)[:, None], torch.complex(angles.cos(), angles.sin())


class _Weights:
    """A network's weights, in the form that search reads. All its searches share them."""

    def __init__(self, network: Transformer) -> None:
        modules: Any = network
        self.network = network
        self.encoders = [FusedStack(encoder) for encoder in modules.encoders]
        self.decoder = FusedStack(network.decoder)
        self.output = PackedLinear(modules.output)

    def embed(self, side: int, ids: Tensor, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """Return a stack's input for `ids` (batch, time), and the turns of their positions."""
        settings = self.network.settings
        dim = settings.dim
        added, turns = _position_tables(1 << stop.bit_length(), dim, dim // settings.heads)
        x = self.network.embed(side, ids).mul_(dim**0.5)
        if settings.positions == "sinusoidal":
            x += added[start:stop]
        return x.view(-1, dim), turns[start:stop]


class FusedDecoding:
    """A `Decoding` that gives what `CachedDecoding` does, but for rounding."""

    def __init__(self, weights: _Weights, sources: tuple[Side, ...], width: int) -> None:
        self._weights = weights
        self._heads = weights.network.settings.heads
        self._sources: list[Source] = []
        for side, (encoder, source) in enumerate(zip(weights.encoders, sources, strict=True)):
            length = source.ids.shape[1]
            x, turns = weights.embed(side, source.ids, 0, length)
            bias = source.layout.bias.expand(-1, self._heads, -1, -1).flatten(0, 1)
            states = encoder(x, Context(length, bias, turns, self._sources, caches=None))
            self._sources.append(Source(states, bias, turns))
        self._steps = 0
        self._caches = weights.decoder.new_caches(INITIAL_STEPS * width)
        # (sentences, heads, hypotheses, entries): 0 at a hypothesis's ancestors, and else -inf
        self._bias = torch.zeros(len(sources[0].ids), self._heads, 1, 0, dtype=torch.float32)
        self._new_bias = self._bias  # for the entries of one step

    def step(self, tokens: Tensor) -> Tensor:
        weights = self._weights
        sentences, hypotheses = tokens.shape
        shape = (sentences, self._heads, hypotheses, hypotheses)
        if self._new_bias.shape != shape:
            self._new_bias = torch.eye(hypotheses, dtype=torch.float32).log().expand(shape)
        self._bias = torch.cat([self._bias, self._new_bias], dim=3)
        x, turns = weights.embed(-1, tokens, self._steps, self._steps + 1)
        self._steps += 1
        context = Context(hypotheses, self._bias.flatten(0, 1), turns, self._sources, self._caches)
        states = weights.decoder(x, context).view(hypotheses, sentences, -1)
        logits = weights.output(states.transpose(0, 1).flatten(0, 1))
        return torch.log_softmax(logits, 1, out=logits).view(sentences, hypotheses, -1)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        if sentences is not None:
            self._keep(sentences)
        _, heads, _, entries = self._bias.shape
        self._bias = self._bias.gather(2, parents[:, None, :, None].expand(-1, heads, -1, entries))

    def _keep(self, sentences: Tensor) -> None:
        """Keep only these sentences. Only those whose index changes are copied in the caches."""
        items = (sentences[:, None] * self._heads + torch.arange(self._heads)).flatten()
        destinations = (items != torch.arange(len(items))).nonzero()[:, 0]
        origins = items[destinations]
        for cache in self._caches.values():
            cache.move(origins, destinations, len(items))
        self._bias = self._bias[sentences]
        # Only a source's bias is read again. Its keys and values are in the caches by now.
        self._sources = [source._replace(bias=source.bias[items]) for source in self._sources]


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
