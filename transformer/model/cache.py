"""What the decoder keeps between the steps of a search.

A sentence's hypotheses take the place of the time axis, so they share its encoded source. They
also share one list of all the keys and values computed for the sentence so far, in which each sees
only its own ancestors. Choosing new hypotheses then changes a mask and moves no keys.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

INITIAL_STEPS = 32  # the room that a cache starts with; it doubles when full


@dataclass
class Memory:
    """An encoded source, projected for one attention."""

    key_value: Tensor  # (source, batch, heads, 2, head_dim)
    bias: Tensor  # (batch, 1, 1, source)


class LayerCache:
    def __init__(self, width: int) -> None:
        self.capacity, self.used = INITIAL_STEPS * width, 0
        self.entries: Tensor | None = None  # (capacity, sentences, heads, 2, head_dim)

    def extend(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Append (width, sentences, heads, head_dim), and return all keys and values so far."""
        if self.entries is None:
            self.entries = key.new_empty(self.capacity, *key.shape[1:3], 2, key.shape[3])
        if self.used + len(key) > len(self.entries):
            self.entries = torch.cat([self.entries, torch.empty_like(self.entries)])
        torch.stack([key, value], dim=3, out=self.entries[self.used : self.used + len(key)])
        self.used += len(key)
        keys, values = self.entries[: self.used].unbind(3)
        return keys, values

    def keep(self, sentences: Tensor) -> None:
        assert self.entries is not None
        old = self.entries
        self.entries = old.new_empty(len(old), len(sentences), *old.shape[2:])
        torch.index_select(old[: self.used], 1, sentences, out=self.entries[: self.used])


class DecoderCache:
    def __init__(self, memories: list[list[Memory]], width: int) -> None:
        self.memories = memories  # for each layer, one per source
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
            self._ancestors = self._ancestors[sentences]
            for layer, memories in zip(self.layers, self.memories, strict=True):
                layer.keep(sentences)
                for memory in memories:
                    memory.key_value = memory.key_value.index_select(1, sentences)
                    memory.bias = memory.bias[sentences]
        self._ancestors = self._ancestors.take_along_dim(parents[:, :, None], dim=1)
