"""Many sequences of ids in two flat arrays, which is the form that they have on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Return where each sequence starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Sequences:
    """One side of some examples, without padding.

    Attributes:
        tokens: (tokens,): the ids of all examples, one after another.
        lengths: (examples,): the tokens of each example.
        loss_mask: (tokens,): whether each token of a target counts in the loss. None if all do.
    """

    tokens: np.ndarray
    lengths: np.ndarray
    loss_mask: np.ndarray | None = None

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        """Flatten a list of ids for each example."""
        lengths = np.fromiter(map(len, rows), np.int32, len(rows))
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, int(lengths.sum())), lengths)

    @classmethod
    def joined(cls, parts: Sequence["Sequences"]) -> Self:
        """Put the examples of all parts one after another."""
        tokens = np.concatenate([part.tokens for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        if all(part.loss_mask is None for part in parts):
            return cls(tokens, lengths)
        masks = [
            np.ones(len(part.tokens), bool) if part.loss_mask is None else part.loss_mask
            for part in parts
        ]
        return cls(tokens, lengths, np.concatenate(masks))

    def __len__(self) -> int:
        """Count the examples."""
        return len(self.lengths)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each example starts in `tokens`, and then where the last one ends."""
        return offsets_of(self.lengths)

    def take(self, rows: np.ndarray) -> "Sequences":
        """Select and reorder examples by their indices."""
        lengths = self.lengths[rows]
        new_offsets = offsets_of(lengths)
        moves = self.offsets[rows] - new_offsets[:-1]  # from an example's new start to its old one
        old_positions = np.arange(new_offsets[-1]) + np.repeat(moves, lengths)
        loss_mask = None if self.loss_mask is None else self.loss_mask[old_positions]
        return Sequences(self.tokens[old_positions], lengths, loss_mask)

    def to_lists(self) -> list[list[int]]:
        """Return a list of ids for each example."""
        tokens = self.tokens.tolist()
        return [tokens[start:stop] for start, stop in pairwise(self.offsets.tolist())]
