"""Running batches forward and backward, and adding up their gradients."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..data.sequences import Sequences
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

    def learned(self, loss: Tensor) -> None:
        """The tensor may be overwritten by the next pass."""


class Packing(NamedTuple):
    """How an executor wants its passes, if not padded."""

    tokens: int  # the most that a side may have
    length_step: int  # of the bound on the sequences' lengths


class Sample(NamedTuple):
    """Some of a run's examples, on which a backend can try what it means to do."""

    examples: Sequence[Sequences]
    collate: Callable[[Sequence[Sequences], Packing | None], Batch]

    def few(self) -> "Sample":
        rows = np.unique(np.linspace(0, len(self.examples[0]) - 1, 3, dtype=int))
        return self._replace(examples=[side.take(rows) for side in self.examples])

    def as_pass(self, packing: Packing | None) -> Pass:
        return _ReadyPass(self.collate(self.examples, packing))


class _ReadyPass(NamedTuple):
    batch: Batch
    seed: int = 0

    def load(self) -> Batch:
        return self.batch

    def learned(self, loss: Tensor) -> None:
        pass


class PassTooLarge(Exception):
    """Memory ran out in `args[0]`. The gradients are spoilt."""


class Executor:
    """`loss` is a module that turns a batch into its summed loss."""

    packing: Packing | None = None

    def __init__(self, backend: "Backend", loss: nn.Module) -> None:
        self.backend, self.loss = backend, loss
        self.last_loss = loss  # for a stage's last pass; the ranks may wrap it to sum gradients
        self.current = loss
        self.gradients = Gradients(loss)
        self.path = ["padded passes"]  # for the log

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
            self.current = self.last_loss if each is passes[-1] else self.loss
            try:
                total += (loss := self.run(each, scale))
                each.learned(loss)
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

    def expect_hooks(self) -> None:
        """From now on, each weight's gradient may be hooked to a reduction."""

    def seed(self, seed: int) -> None:
        self.backend.seed(seed)

    def backward(self, batch: Batch, scale: float) -> Tensor:
        with self.backend.autocast():
            loss: Tensor = self.current(batch)
        (loss if scale == 1 else loss * scale).backward()
        return loss.detach()
