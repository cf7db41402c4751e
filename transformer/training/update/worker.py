"""One rank's share of an update, and what may go wrong in it."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from itertools import repeat

import torch
from torch import Tensor

from ...backends.executor import Executor, PassTooLarge
from ...errors import InputError, RunError, Stopped
from .passes import PaddedPasses


class Worker:
    def __init__(self, executor: Executor, passes: PaddedPasses) -> None:
        self.executor, self.passes = executor, passes
        self.failed = False  # whether the attempt under way must be made again
        self.error: InputError | RunError | None = None  # if that cannot help

    def losses(
        self, rounds: Iterable[Sequence[int]], scale: float
    ) -> Generator[Tensor, None, None]:
        """Learn the batches at each round's positions, and yield its loss.

        A rank that is in trouble only counts along, as the others may be waiting for its answers.
        """
        self.failed, self.error = False, None
        try:
            try:
                yield from self.executor.accumulate(map(self.passes.plan, rounds), scale)
            except PassTooLarge as shortage:
                self.passes.shrink(shortage.args[0])
        except (InputError, RunError) as error:  # damaged data, or nothing left to split
            self.error = error
        except Stopped:
            pass
        self.failed = True
        yield from repeat(torch.zeros((), device=self.executor.backend.device))

    def look_ahead(self, positions: Sequence[int]) -> None:
        """Within an update the host runs ahead of a GPU anyway. This covers the wait at its end."""
        if positions:
            with suppress(InputError, Stopped):  # it fails again, and is handled, when it is due
                self.passes.load_ahead(self.passes.plan(positions)[0])
