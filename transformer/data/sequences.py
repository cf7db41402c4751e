"""Many id sequences in two flat arrays: the form that they have on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each sequence starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Sequences:
    tokens: np.ndarray
    lengths: np.ndarray
    loss_mask: np.ndarray | None = None  # for each token of a target, whether it counts; None: all

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, int(lengths.sum())), lengths)

    @classmethod
    def joined(cls, parts: Sequence["Sequences"]) -> Self:
        tokens, lengths = zip(*((part.tokens, part.lengths) for part in parts), strict=True)
        loss_mask = None
        if any(part.loss_mask is not None for part in parts):
            masks = [
                np.ones(len(part.tokens), bool) if part.loss_mask is None else part.loss_mask
                for part in parts
            ]
            loss_mask = np.concatenate(masks)
        return cls(np.concatenate(tokens), np.concatenate(lengths), loss_mask)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.lengths)

    def take(self, rows: np.ndarray) -> "Sequences":
        lengths = self.lengths[rows]
        packed = offsets_of(lengths)
        index = np.repeat(self.offsets[rows] - packed[:-1], lengths) + np.arange(packed[-1])
        loss_mask = None if self.loss_mask is None else self.loss_mask[index]
        return Sequences(self.tokens[index], lengths, loss_mask)

    def to_lists(self) -> list[list[int]]:
        tokens = self.tokens.tolist()
        return [tokens[start:stop] for start, stop in pairwise(self.offsets.tolist())]
