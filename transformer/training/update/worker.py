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
    """Runs this rank's batches, and holds back any trouble until all ranks can hear of it."""

    def __init__(self, executor: Executor, passes: PaddedPasses) -> None:
        self.executor = executor
        self.passes = passes
        self.failed = False  # whether the attempt under way must be made again
        self.error: InputError | RunError | None = None  # set if another attempt cannot help

    def losses(
        self, rounds: Iterable[Sequence[int]], scale: float
    ) -> Generator[Tensor, None, None]:
        """Run the batches at each round's positions forward and backward, and yield their loss.

        After a failure it yields zeros, so that this rank still joins each round's messages.
        """
        self.failed = False
        self.error = None
        try:
            try:
                yield from self.executor.accumulate(map(self.passes.plan, rounds), scale)
            except PassTooLarge as shortage:
                self.passes.shrink(shortage.args[0])
        except (InputError, RunError) as error:  # damaged data, or nothing left to split
            self.error = error
        except Stopped:
            pass  # the signal is reported with the attempt's other figures
        self.failed = True
        yield from repeat(torch.zeros((), device=self.executor.backend.device))

    def look_ahead(self, positions: Sequence[int]) -> None:
        """Load the next update's first pass while a GPU is still busy with this update."""
        if positions:
            with suppress(InputError, Stopped):  # it fails again, and is handled, when it is due
                self.passes.load_ahead(self.passes.plan(positions)[0])
