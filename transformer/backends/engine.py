"""Running batches forward and backward, and adding up their gradients."""

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn

from ..model.batch import Batch
from .gradients import Gradients
from .memory import is_out_of_memory

if TYPE_CHECKING:
    from .base import Backend


class Pass(Protocol):
    """The examples of one forward and backward pass."""

    @property
    def seed(self) -> int:
        """For its dropout, whichever lane or rank it falls to."""

    def load(self) -> Batch: ...


class PassTooLarge(Exception):
    """Memory ran out in `args[0]`. The gradients are spoilt."""


class Engine:
    """`loss` is a module that turns a batch into its summed loss."""

    def __init__(self, backend: "Backend", loss: nn.Module) -> None:
        self.backend, self.loss = backend, loss
        self.gradients = Gradients(loss)

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        """From zero, add `scale` times each stage's gradient; after each, yield its loss."""
        self.gradients.flat.zero_()
        for passes in stages:
            yield self.learn(passes, scale)

    def learn(self, passes: Sequence[Pass], scale: float) -> Tensor:
        total = torch.zeros((), device=self.backend.device)
        for each in passes:
            try:
                total += self.run(each, scale)
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            raise PassTooLarge(each)  # out here, as the error's traceback holds the activations
        return total

    def run(self, each: Pass, scale: float) -> Tensor:
        batch = self.backend.send(each.load())
        self.seed(each.seed)
        return self.backward(batch, scale)

    def seed(self, seed: int) -> None:
        self.backend.seed(seed)

    def backward(self, batch: Batch, scale: float) -> Tensor:
        with self.backend.autocast():
            loss: Tensor = self.loss(batch)
        (loss if scale == 1 else loss * scale).backward()
        return loss.detach()
