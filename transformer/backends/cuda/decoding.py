"""A search's decoder steps as one CUDA graph, over a cache whose shape does not change.

The plain twin, `CachedDecoding`, attends to more entries at each step, and drops the sentences that
are done. Here each step attends to all the room that the cache has, under a mask, and finished
sentences keep their rows. Only when the room is used up are they dropped, as the cache doubles and
the step is captured anew.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from ...model.attention import EncoderOutput
from ...model.batch import Batch, Layout, Side
from ...model.cache import INITIAL_STEPS, DecoderCache, KeyValueCache
from ...model.interface import Decoding, Network
from ...model.transformer import Transformer
from ..features import Feature, compare, passes
from ..packed.traffic import has_plain_layers
from ..replay import Recorder, Repeated

TOLERANCE = 0.1  # of the log-probabilities about their mean, with room for the rounding of bf16
CHECKED_STEPS = 6  # enough for a cache of `CHECKED_ROOM` to be replayed before and after it grows
CHECKED_ROOM = 3
_failed: WeakSet[Network] = WeakSet()  # so that each validation of a run need not find out anew


class _FixedKeyValueCache(KeyValueCache):
    """Self-attention's cache. It writes at `slots`, and gives all its room, used or not."""

    def __init__(self, capacity: int, slots: Tensor) -> None:
        super().__init__(capacity)
        self.length = capacity
        self.slots = slots

    def extend(self, key_value: Tensor) -> Tensor:
        new = key_value.permute(1, 2, 3, 0, 4)  # (sentences, heads, 2, width, head_dim)
        if not self._buffer.numel():  # zeros, as a mask cannot hide NaN
            self._buffer = new.new_zeros(*new.shape[:3], self.capacity, new.shape[4])
        self._buffer.index_copy_(3, self.slots, new)
        return self.entries

    def double(self, rows: Tensor) -> None:
        """Keep only the sentences in `rows`, and give them twice the room."""
        kept = self._buffer[rows]
        self._buffer = torch.cat([kept, torch.zeros_like(kept)], dim=3)
        self.capacity *= 2
        self.length = self.capacity


class GraphedDecoding:
    """A `Decoding`. The graph lasts for one batch, so it cannot outlive the weights that it reads.

    Args:
        network: The network, in evaluation mode.
        sources: The padded sources, on the device.
        width: The most hypotheses of a sentence.
        recorder: Captures the step.
        room: The steps that fit into the cache at first.
    """

    _rows: Tensor  # the row of each sentence that is still in the search

    def __init__(
        self,
        network: Transformer,
        sources: tuple[Side, ...],
        width: int,
        recorder: Recorder,
        room: int = INITIAL_STEPS,
    ) -> None:
        sentences = len(sources[0].ids)
        device = sources[0].ids.device
        self._network = network
        self._recorder = recorder
        self._width = width
        self._room = room
        self._steps = 0
        self._encoded = network.encode(sources)
        self._position = torch.zeros(1, dtype=torch.long, device=device)
        self._slots = torch.arange(width, device=device)  # of this step's entries in the cache
        self._cache = DecoderCache(
            len(network.decoder.layers), len(sources), sentences, width, device
        )
        self._own_caches = [
            _FixedKeyValueCache(room * width, self._slots) for _ in self._cache.layers
        ]
        self._cache.layers = [
            layer._replace(self_attention=cache)
            for layer, cache in zip(self._cache.layers, self._own_caches, strict=True)
        ]
        self._set_shape(
            ancestors=torch.zeros(sentences, width, room * width, dtype=torch.bool, device=device),
            parents=torch.zeros(sentences, width, dtype=torch.long, device=device),
        )

    def step(self, tokens: Tensor) -> Tensor:
        if self._steps == self._room:
            self._grow()
        self._steps += 1
        hypotheses = tokens.shape[1]  # at first just one. The others' rows compute in vain
        self._tokens[:, :hypotheses].index_copy_(0, self._rows, tokens)
        self._repeated.run(self._advance)
        return self._network.predict(self._states[:, :hypotheses].index_select(0, self._rows))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        if sentences is not None:
            self._rows = self._rows[sentences]
        self._parents[:, : parents.shape[1]].index_copy_(0, self._rows, parents)

    def _set_shape(self, ancestors: Tensor, parents: Tensor) -> None:
        """Make the tensors through which the graph takes and gives, for a new number of rows."""
        self._ancestors = ancestors  # (rows, width, entries): which entries a hypothesis sees
        self._parents = parents  # (rows, width)
        self._tokens = torch.zeros_like(parents)
        self._states = torch.zeros(
            *parents.shape, self._network.settings.dim, device=parents.device
        )
        self._rows = torch.arange(len(parents), device=parents.device)
        self._repeated = Repeated(self._recorder)

    def _advance(self) -> None:
        """Run the decoder on one token for each hypothesis. This is what the graph holds."""
        ancestors = self._ancestors
        inherited = ancestors.gather(1, self._parents[:, :, None].expand_as(ancestors))
        entries = torch.arange(ancestors.shape[2], device=ancestors.device)
        ancestors.copy_(inherited | (entries == self._slots[:, None]))
        bias = torch.full_like(ancestors, -torch.inf, dtype=torch.float32).masked_fill_(
            ancestors, 0
        )
        layout = Layout(self._position, bias[:, None])
        embedded = self._network.embed(-1, self._tokens)
        states = self._network.decoder(embedded, layout, self._encoded, self._cache)
        self._states.copy_(states.transpose(0, 1))
        self._position.add_(1)
        self._slots.add_(self._width)

    def _grow(self) -> None:
        """Double the cache's room, and drop the rows of the sentences that are done."""
        rows = self._rows
        destinations = torch.arange(len(rows), device=rows.device)
        for layer, own_cache in zip(self._cache.layers, self._own_caches, strict=True):
            own_cache.double(rows)
            for cache in layer.cross_attention:
                cache.move(rows, destinations, len(rows))
        self._encoded = [
            EncoderOutput(states, layout._replace(bias=layout.bias[rows]))
            for states, layout in self._encoded
        ]
        self._room *= 2
        ancestors = self._ancestors[rows]
        self._set_shape(torch.cat([ancestors, torch.zeros_like(ancestors)], 2), self._parents[rows])


class GraphedPredictor:
    """A `Predictor` that searches with graphs, once its first batch has shown that they work."""

    def __init__(self, network: Transformer) -> None:
        self._network = network
        self._recorder: Recorder | None = None

    @staticmethod
    def suits(network: Network) -> bool:
        """Tell whether a network's decoder is known to run no Python that a replay would miss."""
        has_hooks = any(
            module._forward_hooks or module._forward_pre_hooks for module in network.modules()
        )
        return type(network) is Transformer and has_plain_layers(network) and not has_hooks

    @property
    def max_positions(self) -> int | None:
        return self._network.max_positions

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return self._network.positions_before_target(source_lengths)

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        return self._network.log_probs(batch)

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        network = self._network
        if self._recorder is None and network not in _failed:
            if passes(Feature.SEARCH_GRAPH, lambda: _check(network, sources)):
                self._recorder = Recorder(Feature.SEARCH_GRAPH)
            else:
                _failed.add(network)
        if self._recorder is None or self._recorder.broken:
            return network.begin(sources, width)
        return GraphedDecoding(network, sources, width, self._recorder)


def _check(network: Transformer, sources: tuple[Side, ...]) -> None:
    """Take both kinds of decoding through the same few steps, and raise if they differ.

    The steps swap hypotheses, drop a sentence and outgrow the cache.
    """
    device = sources[0].ids.device
    first_and_last = torch.arange(2, device=device) * (len(sources[0].ids) - 1)
    sources = tuple(
        Side(
            side.ids[first_and_last],
            side.mask[first_and_last],
            side.layout._replace(bias=side.layout.bias[first_and_last]),
        )
        for side in sources
    )
    width = 2
    recorder = Recorder(Feature.SEARCH_GRAPH, forgiving=False)
    fast = GraphedDecoding(network, sources, width, recorder, CHECKED_ROOM)
    plain = network.begin(sources, width)
    tokens = torch.full((2, 1), network.vocabularies.target.start, device=device)
    for step in range(CHECKED_STEPS):
        actual = fast.step(tokens)
        expected = plain.step(tokens)
        mean = expected.mean(2, keepdim=True)
        compare("distribution", actual - mean, expected - mean, TOLERANCE)

        kept = torch.ones(1, dtype=torch.long, device=device) if step == 1 else None
        slots = torch.arange(width, device=device)
        parents = (slots + 1) % tokens.shape[1]
        # Other tokens at each step, or a graph that went on reading the old ones would pass.
        next_tokens = (slots + width * step + 4) % expected.shape[2]
        tokens = next_tokens.expand(len(tokens if kept is None else kept), width)
        for decoding in (fast, plain):
            decoding.reorder(kept, parents.expand_as(tokens))
