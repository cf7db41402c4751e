"""Averaging the accumulated gradients over the ranks, once for each attempt at an update."""

from ..backends.gradients import Gradients
from .ranks import Ranks


class Reduction:
    """After the last backward pass, in one message."""

    def __init__(self, gradients: Gradients, ranks: Ranks) -> None:
        self.gradients, self.ranks = gradients, ranks

    def finish(self) -> None:
        if self.ranks.size > 1:
            self.ranks.sum(self.gradients.flat).div_(self.ranks.size)
