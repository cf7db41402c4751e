"""Dealing the stream's batches out to the ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.stream import Stream
from .ranks import Ranks
from .selection import Selection


class Round(NamedTuple):
    mine: list[int]  # the positions of this rank's batches
    dealt: list[int]  # those of all ranks' batches, in the update so far
    after: int  # the position after the round
    tokens: int  # of the update so far
    full: bool  # the threshold, or the run's end, is reached


@dataclass
class BatchScheduler:
    """The counts come from the stream, so the ranks agree without talking."""

    stream: Stream
    count: Callable[[np.ndarray, int], int]  # see `Task.count`
    threshold: int
    ranks: Ranks
    selection: Selection | None = None

    def count_at(self, position: int) -> int:
        return self.count(self.stream.tokens(position), self.stream.examples(position))

    def rounds(self, position: int, end: int | None) -> Iterator[Round]:
        """One batch for each rank, or for the first few in an update's last round."""
        tokens, dealt, full = 0, list[int](), False
        while not full:
            mine = []
            for rank in range(self.ranks.size):
                if rank == self.ranks.rank:
                    mine.append(position)
                tokens += self.count_at(position)
                dealt.append(position)
                position = self._next(position, end)
                if full := tokens >= self.threshold or position == end:
                    break
            yield Round(mine, dealt.copy(), position, tokens, full)

    def whole(self, position: int, end: int | None) -> Iterator[Round]:
        """All of an update as one round."""
        rounds = list(self.rounds(position, end))
        yield rounds[-1]._replace(mine=[mine for each in rounds for mine in each.mine])

    def _next(self, position: int, end: int | None) -> int:
        position += 1
        while self.selection and position != end and self.selection.passes_over(position):
            position += 1
        return position
