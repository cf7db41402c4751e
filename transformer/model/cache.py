"""What the decoder keeps between the steps of a search.

A sentence's hypotheses take the place of the time axis, so they share its encoded source. They
also share one list of all the keys and values computed for the sentence so far, in which each sees
only its own ancestors. Choosing new hypotheses then changes a mask and moves no keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor

INITIAL_STEPS = 32  # that a cache has room for at first; it doubles when full


class KeyValueCache:
    """The keys and values of one attention, in a buffer that grows as needed."""

    def __init__(self, capacity: int = 0) -> None:
        self.capacity = capacity
        self.length = 0
        self._buffer = torch.empty(0)  # (sentences, heads, 2, capacity, head_dim)

    @property
    def entries(self) -> Tensor:
        """All keys and values so far: (length, sentences, heads, 2, head_dim)."""
        return self._buffer[:, :, :, : self.length].permute(3, 0, 1, 2, 4)

    def extend(self, key_value: Tensor) -> Tensor:
        """Append keys and values, shaped like `entries`, and return all entries."""
        new = key_value.permute(1, 2, 3, 0, 4)
        start = self.length
        self.length += len(key_value)
        if not start or self.length > self.capacity:
            old = self._buffer
            self.capacity = max(self.length, self.capacity, 2 * start)
            self._buffer = new.new_empty(*new.shape[:3], self.capacity, new.shape[4])
            if start:
                self._buffer[:, :, :, :start] = old[:, :, :, :start]
        self._buffer[:, :, :, start : self.length] = new
        return self.entries

    def move(self, origins: Tensor, destinations: Tensor, kept: int) -> None:
        """Copy the sentences at `origins` to `destinations`, and keep the first `kept`."""
        used = self._buffer[:, :, :, : self.length]
        used.index_copy_(0, destinations, used.index_select(0, origins))
        self._buffer = self._buffer[:kept]


class LayerCache(NamedTuple):
    """The caches of one layer."""

    self_attention: KeyValueCache
    cross_attention: list[KeyValueCache]  # one for each source


class DecoderCache:
    """The caches of all layers, and which of their entries each hypothesis sees."""

    def __init__(
        self, layers: int, sources: int, sentences: int, width: int, device: torch.device
    ) -> None:
        self.layers = [
            LayerCache(
                KeyValueCache(INITIAL_STEPS * width), [KeyValueCache() for _ in range(sources)]
            )
            for _ in range(layers)
        ]
        self.steps = 0
        # (sentences, width, entries)
        self._ancestors = torch.zeros((sentences, 1, 0), dtype=torch.bool, device=device)

    def advance(self) -> Tensor:
        """Begin a step, and return the self-attention's bias: (sentences, 1, width, entries)."""
        sentences, width, _ = self._ancestors.shape
        itself = torch.eye(width, dtype=torch.bool, device=self._ancestors.device)
        self._ancestors = torch.cat([self._ancestors, itself.expand(sentences, -1, -1)], dim=2)
        self.steps += 1
        return torch.where(self._ancestors[:, None], 0.0, -torch.inf)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Choose the hypotheses that go on, as `Decoding.reorder` describes."""
        if sentences is not None:
            # Only the sentences whose index changes are copied.
            moved = sentences != torch.arange(len(sentences), device=sentences.device)
            destinations = moved.nonzero()[:, 0]
            origins = sentences[destinations]
            for layer in self.layers:
                for cache in (layer.self_attention, *layer.cross_attention):
                    cache.move(origins, destinations, len(sentences))
            self._ancestors = self._ancestors[sentences]
        self._ancestors = self._ancestors.take_along_dim(parents[:, :, None], dim=1)
