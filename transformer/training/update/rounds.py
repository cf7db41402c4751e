"""Sharing out the stream's batches among the ranks, one round at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.stream import Stream
from .ranks import Ranks
from .selection import Selection


class Round(NamedTuple):
    """The batches that the ranks run before the policy is asked whether it has enough."""

    positions: list[int]  # of this rank's batches in this round
    all_positions: list[int]  # of all ranks' batches in the update so far
    after: int  # the position of the batch that comes next
    tokens: int  # of the update so far
    full: bool  # whether the threshold, or the run's end, is reached


@dataclass
class BatchScheduler:
    """Assigns batches to ranks. The counts come from the stream, so the ranks need not talk."""

    stream: Stream
    count: Callable[[np.ndarray, int], int]  # see `Task.count`
    threshold: int  # `train.update_tokens`
    ranks: Ranks
    selection: Selection | None = None

    def count_at(self, position: int) -> int:
        """Count the terms in the loss of the batch at `position`."""
        return self.count(self.stream.loss_tokens(position), self.stream.examples(position))

    def rounds(self, position: int, end: int | None) -> Iterator[Round]:
        """Yield the rounds of the update that starts at `position`, and does not pass `end`.

        A round has one batch for each rank. The last may have one for the first few only.
        """
        tokens = 0
        all_positions: list[int] = []
        full = False
        while not full:
            positions = []
            for rank in range(self.ranks.size):
                if rank == self.ranks.rank:
                    positions.append(position)
                all_positions.append(position)
                tokens += self.count_at(position)
                position = self._next_position(position, end)
                full = tokens >= self.threshold or position == end
                if full:
                    break
            yield Round(positions, all_positions.copy(), position, tokens, full)

    def as_one_round(self, position: int, end: int | None) -> Iterator[Round]:
        """Yield the same batches as one round, which lets an executor pack them together."""
        positions = []
        for last_round in self.rounds(position, end):
            positions += last_round.positions
        yield last_round._replace(positions=positions)

    def _next_position(self, position: int, end: int | None) -> int:
        position += 1
        while self.selection and position != end and self.selection.passes_over(position):
            position += 1
        return position
