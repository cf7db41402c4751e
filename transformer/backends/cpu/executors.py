"""The ways to share a CPU's cores in training, other than leaving that to torch."""

import copy
from collections.abc import Generator, Iterator, Sequence
from itertools import islice

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from ...model.batch import Batch
from ..base import Backend
from ..executor import Executor, Pass
from ..threads import own_threads
from .lanes import open_lanes


class Lane(Executor):
    """Draws from a generator of its own, as it runs beside others."""

    def __init__(self, backend: Backend, loss: nn.Module) -> None:
        super().__init__(backend, loss)
        self.generator = torch.Generator()

    def seed(self, seed: int) -> None:
        self.generator.manual_seed(seed)


class LanesExecutor(Lane):
    """The first lane. Each of the `others` has a twin of the loss, with gradients of its own."""

    def __init__(self, backend: Backend, loss: nn.Module, count: int) -> None:
        others = [Lane(backend, _twin_of(loss)) for _ in range(count - 1)]
        super().__init__(backend, loss)
        self.lanes: list[Lane] = [self, *others]

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        """A lone stage is dealt out among the lanes. Otherwise each takes a stage, and those that
        have run ahead of the caller's last question have worked in vain."""
        count = len(self.lanes)
        window = list(islice(stages, count))
        lone = len(window) == 1
        if lone:  # every n-th pass, so that the order of the sums is always the same
            window = [window[0][lane::count] for lane in range(min(count, len(window[0])) or 1)]

        def learn(lane: int) -> Tensor:
            if lane or first:
                self.lanes[lane].gradients.flat.zero_()
            return self.lanes[lane].learn(window[lane], scale)

        first = True
        with open_lanes(len(window)) as map_in_lanes:
            while window:
                losses = list(map_in_lanes(learn, range(len(window))))
                for lane, loss in enumerate(losses):
                    if lane:
                        self.gradients.flat += self.lanes[lane].gradients.flat
                    if not lone:
                        yield loss
                window, first = list(islice(stages, count)), False
        if lone:
            yield torch.stack(losses).sum()


def _twin_of(module: nn.Module) -> nn.Module:
    shared = {id(w): nn.Parameter(w.data, w.requires_grad) for w in module.parameters()}
    return copy.deepcopy(module, shared)


class OpenBlasExecutor(Executor):
    """Moves torch's threads to OpenBLAS for each pass. If both kept theirs, the idle would spin."""

    def __init__(self, backend: Backend, loss: nn.Module, openblas: ThreadpoolController) -> None:
        super().__init__(backend, loss)
        self.openblas = openblas

    def backward(self, batch: Batch, scale: float) -> Tensor:
        with self.openblas.limit(limits=torch.get_num_threads()), own_threads(1):
            return super().backward(batch, scale)
