"""Dealing the stream's batches out to the ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.stream import Stream
from .ranks import Ranks


class Round(NamedTuple):
    mine: list[int]  # the positions of this rank's batches
    after: int  # the position after the round
    tokens: int  # of the update so far
    full: bool  # the threshold, or the run's end, is reached


@dataclass
class Dealer:
    """The counts come from the data's index, so the ranks agree without talking."""

    stream: Stream
    counts: np.ndarray  # the terms of each stored batch's loss
    threshold: int
    ranks: Ranks

    def rounds(self, position: int, end: int | None) -> Iterator[Round]:
        """One batch for each rank, or for the first few in an update's last round."""
        tokens, full = 0, False
        while not full:
            mine = []
            for rank in range(self.ranks.size):
                if rank == self.ranks.rank:
                    mine.append(position)
                tokens += int(self.counts[self.stream.index(position)])
                position += 1
                if full := tokens >= self.threshold or position == end:
                    break
            yield Round(mine, position, tokens, full)

    def whole(self, position: int, end: int | None) -> Iterator[Round]:
        """All of an update as one round."""
        rounds = list(self.rounds(position, end))
        yield rounds[-1]._replace(mine=[mine for each in rounds for mine in each.mine])
