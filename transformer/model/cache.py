"""What the decoder keeps between the steps of a search.

A sentence's hypotheses take the place of the time axis, so they share its encoded source. They
also share one list of all the keys and values computed for the sentence so far, in which each sees
only its own ancestors. Choosing new hypotheses then changes a mask and moves no keys.
"""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

INITIAL_STEPS = 32  # the room that a cache starts with; it doubles when full


@dataclass
class Memory:
    """An encoded source, projected for one attention."""

    key_value: Tensor  # (source, batch, heads, 2, head_dim)
    bias: Tensor  # (batch, 1, 1, source)


def _by_head(length: int, like: Tensor) -> Tensor:
    """Room for (length, sentences, heads, 2, head_dim), in which each head's keys lie together."""
    _, sentences, heads, *_, head_dim = like.shape
    return like.new_empty(sentences, heads, 2, length, head_dim).permute(3, 0, 1, 2, 4)


class LayerCache:
    def __init__(self, width: int) -> None:
        self.capacity, self.used = INITIAL_STEPS * width, 0
        self.entries: Tensor | None = None  # (capacity, sentences, heads, 2, head_dim)

    def extend(self, key_value: Tensor) -> Tensor:
        """Append (width, sentences, heads, 2, head_dim), and return all entries so far."""
        start, self.used = self.used, self.used + len(key_value)
        if self.entries is None:
            self.entries = _by_head(self.capacity, key_value)
        elif self.used > len(self.entries):
            old, self.entries = self.entries, _by_head(2 * len(self.entries), key_value)
            self.entries[:start] = old[:start]
        self.entries[start : self.used] = key_value
        return self.entries[: self.used]


class DecoderCache:
    def __init__(self, memories: list[list[Memory]], width: int) -> None:
        self.memories = memories  # for each layer, one per source
        for memory in chain(*memories):
            projected = memory.key_value
            memory.key_value = _by_head(len(projected), projected).copy_(projected)
        self.layers = [LayerCache(width) for _ in memories]
        self.steps = 0
        bias = memories[0][0].bias
        self._ancestors = bias.new_zeros((len(bias), 1, 0), dtype=torch.bool)

    def advance(self) -> Tensor:
        """Begin a step. Returns the entries that each hypothesis sees: (sentences, width, all)."""
        sentences, width, _ = self._ancestors.shape
        itself = torch.eye(width, dtype=torch.bool, device=self._ancestors.device)
        self._ancestors = torch.cat([self._ancestors, itself.expand(sentences, -1, -1)], dim=2)
        self.steps += 1
        return self._ancestors

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        if sentences is not None:
            self._keep(sentences)
        self._ancestors = self._ancestors.take_along_dim(parents[:, :, None], dim=1)

    def _keep(self, sentences: Tensor) -> None:
        """Copy only the sentences that change their place."""
        places = torch.arange(len(sentences), device=sentences.device)
        places = places[sentences != places]
        moved = sentences[places]

        def kept(entries: Tensor, used: int | None = None) -> Tensor:
            rows = entries[:used].permute(1, 2, 3, 0, 4)
            rows.index_copy_(0, places, rows.index_select(0, moved))
            return entries[:, : len(sentences)]

        self._ancestors = self._ancestors[sentences]
        for layer in self.layers:
            assert layer.entries is not None
            layer.entries = kept(layer.entries, layer.used)
        for memory in chain(*self.memories):
            memory.key_value, memory.bias = kept(memory.key_value), memory.bias[sentences]
