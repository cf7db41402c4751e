"""What the decoder keeps between the steps of a search.

A sentence's hypotheses take the place of the time axis, so they share its encoded source. They
also share one list of all the keys and values computed for the sentence so far, in which each sees
only its own ancestors. Choosing new hypotheses then changes a mask and moves no keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor

INITIAL_STEPS = 32  # the room that a cache starts with; it doubles when full


class KeyValueCache:
    """One attention's keys and values: (length, sentences, heads, 2, head_dim)."""

    def __init__(self, room: int = 0) -> None:
        self.room, self.length = room, 0
        self._by_head = torch.empty(0)  # (sentences, heads, 2, room, head_dim)

    @property
    def entries(self) -> Tensor:
        return self._by_head[:, :, :, : self.length].permute(3, 0, 1, 2, 4)

    def extend(self, key_value: Tensor) -> Tensor:
        """Append, and return all entries so far."""
        new, old, start = key_value.permute(1, 2, 3, 0, 4), self._by_head, self.length
        self.length += len(key_value)
        if not start or self.length > self.room:
            self.room = max(self.length, self.room, 2 * start)
            self._by_head = new.new_empty(*new.shape[:3], self.room, new.shape[4])
            if start:
                self._by_head[:, :, :, :start] = old[:, :, :, :start]
        self._by_head[:, :, :, start : self.length] = new
        return self.entries

    def move(self, origins: Tensor, places: Tensor, kept: int) -> None:
        """Copy the sentences at `origins` to `places`, and keep the first `kept`."""
        used = self._by_head[:, :, :, : self.length]
        used.index_copy_(0, places, used.index_select(0, origins))
        self._by_head = self._by_head[:kept]


class LayerCache(NamedTuple):
    own: KeyValueCache
    sources: list[KeyValueCache]


class DecoderCache:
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
        self._ancestors = torch.zeros((sentences, 1, 0), dtype=torch.bool, device=device)

    def advance(self) -> Tensor:
        """Begin a step. Returns the entries that each hypothesis sees: (sentences, width, all)."""
        sentences, width, _ = self._ancestors.shape
        itself = torch.eye(width, dtype=torch.bool, device=self._ancestors.device)
        self._ancestors = torch.cat([self._ancestors, itself.expand(sentences, -1, -1)], dim=2)
        self.steps += 1
        return self._ancestors

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        if sentences is not None:  # only those that change their place are copied
            places = (sentences != torch.arange(len(sentences), device=sentences.device)).nonzero()
            places, origins = places[:, 0], sentences[places[:, 0]]
            for layer in self.layers:
                for cache in (layer.own, *layer.sources):
                    cache.move(origins, places, len(sentences))
            self._ancestors = self._ancestors[sentences]
        self._ancestors = self._ancestors.take_along_dim(parents[:, :, None], dim=1)
