"""Running batches forward and backward, and adding up their gradients.

A *pass* is one forward and backward computation. A *stage* is the passes after which the training
loop wants to look at the gradients: a whole update, or with the gate one batch.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..data.sequences import Sequences
from ..model.batch import AnyBatch, Batch
from ..model.objective import Objective
from .gradients import Gradients
from .memory import is_out_of_memory

if TYPE_CHECKING:
    from .base import Backend


class Pass(Protocol):
    """The examples of one forward and backward pass."""

    @property
    def seed(self) -> int:
        """The seed of its dropout, whichever lane or rank runs it."""

    def load(self) -> AnyBatch:
        """Read and collate the examples, on the host."""

    def learned(self, loss: Tensor) -> None:
        """Take note of the pass's summed loss, which is on the device."""


class Packing(NamedTuple):
    """How an executor wants its passes packed."""

    tokens: int  # the most that a side may have
    length_step: int  # the bound on the sequences' lengths is a multiple of this
    tile: int = 0  # the tokens in a tile of the attention kernel, if that needs tiles
    coarse: bool = False  # whether to spend more fillers on having fewer shapes

    def pack(self, sides: Sequence[Sequences]) -> Batch:
        """Collate the sources and the target in this way."""
        if self.tile:
            return Batch.pack_in_tiles(sides, self.length_step, self.tile, self.coarse)
        return Batch.pack(sides, self.length_step, self.coarse)


class Sample(NamedTuple):
    """Some of a run's examples, on which a backend can check its fast path."""

    examples: Sequence[Sequences]
    collate: Callable[[Sequence[Sequences], Packing | None], AnyBatch]

    def few(self) -> "Sample":
        """Keep only the first, the middle and the last example."""
        rows = np.unique(np.linspace(0, len(self.examples[0]) - 1, 3, dtype=int))
        return self._replace(examples=[side.take(rows) for side in self.examples])

    def as_pass(self, packing: Packing | None) -> Pass:
        """Collate the examples, padded if `packing` is None."""
        return _CollatedPass(self.collate(self.examples, packing))


class _CollatedPass(NamedTuple):
    batch: AnyBatch
    seed: int = 0

    def load(self) -> AnyBatch:
        return self.batch

    def learned(self, loss: Tensor) -> None:
        pass


class PassTooLarge(Exception):
    """Memory ran out in the pass `args[0]`. The gradients so far are invalid."""


class Executor:
    """Runs passes one after another, with no speed-up of its own.

    Attributes:
        gradients: The sums since `accumulate` began.
        loss_sums: (losses,): the weighted sum of each of the objective's losses since then.
        last_pass_module: What a stage's last pass calls: the objective, unless the ranks wrap it
            to sum their gradients during that backward pass.
        path: The names of the speed-ups in use, for the log.
    """

    packing: Packing | None = None  # None asks for padded passes

    def __init__(self, backend: "Backend", objective: Objective) -> None:
        objective.loss_modules.to(backend.device)  # they may hold frozen helpers
        self.backend = backend
        self.objective = objective
        self.last_pass_module: nn.Module = objective
        self.current_module: nn.Module = objective
        self.gradients = Gradients(objective)
        self.loss_sums = torch.zeros(len(objective.names), device=backend.device)
        self.path = ["padded passes"]

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        """Add up `scale` times the gradient of each stage, from zero. Yield each stage's loss."""
        self.reset()
        for passes in stages:
            yield self.learn(passes, scale)

    def reset(self) -> None:
        """Set the gradients and the sums of the losses to zero."""
        self.gradients.flat.zero_()
        self.loss_sums.zero_()

    def learn(self, passes: Sequence[Pass], scale: float) -> Tensor:
        """Run the passes of one stage, and return their summed loss."""
        total = torch.zeros((), device=self.backend.device)
        for next_pass in passes:
            self.current_module = (
                self.last_pass_module if next_pass is passes[-1] else self.objective
            )
            losses = self._run_within_memory(next_pass, scale)
            self.loss_sums += losses
            loss = losses.sum()
            total += loss
            next_pass.learned(loss)
        return total

    def _run_within_memory(self, next_pass: Pass, scale: float) -> Tensor:
        try:
            return self.run(next_pass, scale)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        # Raised out here, as the first error's traceback would keep the activations alive.
        raise PassTooLarge(next_pass)

    def run(self, next_pass: Pass, scale: float) -> Tensor:
        """Run one pass. Return its weighted losses, which the next pass may overwrite."""
        batch = self.backend.send(next_pass.load())
        self.seed(next_pass.seed)
        return self.backward(batch, scale)

    def expect_hooks(self) -> None:
        """Allow for hooks on the weights' gradients from now on, as a reduction adds them."""

    def seed(self, seed: int) -> None:
        """Seed the generator from which this executor's dropout draws."""
        self.backend.seed(seed)

    def backward(self, batch: AnyBatch, scale: float | Tensor) -> Tensor:
        """Add `scale` times a batch's gradient, and return its weighted losses: (losses,)."""
        with self.backend.autocast():
            losses: Tensor = self.current_module(batch)
        (losses.sum() * scale).backward()
        return losses.detach()
