"""The ways to share a CPU's cores in training, other than leaving that to torch."""

import copy
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import islice

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from ...model.batch import AnyBatch
from ...model.objective import Objective
from ..base import Backend
from ..executor import Executor, Pass
from ..threads import own_threads
from .lanes import open_lanes


class Lane(Executor):
    """An executor that runs beside others, and so draws from a generator of its own."""

    def __init__(self, backend: Backend, objective: Objective) -> None:
        super().__init__(backend, objective)
        self.generator = torch.Generator()

    def seed(self, seed: int) -> None:
        self.generator.manual_seed(seed)


class LanesExecutor(Lane):
    """The first of `count` lanes, which collects the gradients of the others.

    Each other lane has a replica of the objective: the same weights, with gradients of its own.
    """

    def __init__(self, backend: Backend, objective: Objective, count: int) -> None:
        others = [Lane(backend, _replicate(objective)) for _ in range(count - 1)]
        super().__init__(backend, objective)
        self.lanes: list[Lane] = [self, *others]

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        """Share a single stage's passes among the lanes, or else give each lane a whole stage.

        In the second case, stages beyond the last one that the caller asks for are wasted work.
        """
        count = len(self.lanes)
        work = list(islice(stages, count))  # for each lane, its passes
        single_stage = len(work) == 1
        if single_stage:
            # Every n-th pass, so that the order of the sums is always the same.
            (passes,) = work
            busy_lanes = max(1, min(count, len(passes)))
            work = [passes[index::count] for index in range(busy_lanes)]

        with open_lanes(len(work)) as map_in_lanes:
            first_round = True
            while work:
                learn = partial(self._learn_in_lane, scale=scale, first_round=first_round)
                losses = list(map_in_lanes(learn, zip(self.lanes, work, strict=False)))
                for lane, loss in zip(self.lanes, losses, strict=False):
                    if lane is not self:
                        self.gradients.flat += lane.gradients.flat
                        self.loss_sums += lane.loss_sums
                    if not single_stage:
                        yield loss
                work = list(islice(stages, count))
                first_round = False
        if single_stage:
            yield torch.stack(losses).sum()

    def _learn_in_lane(
        self, job: tuple[Lane, Sequence[Pass]], scale: float, first_round: bool
    ) -> Tensor:
        lane, passes = job
        if first_round or lane is not self:  # the first lane keeps the running sums
            lane.reset()
        return lane.learn(passes, scale)


def _replicate(objective: Objective) -> Objective:
    """Copy an objective, with new parameters that share the memory of the old."""
    shared = {
        id(weight): nn.Parameter(weight.data, weight.requires_grad)
        for weight in objective.parameters()
    }
    return copy.deepcopy(objective, shared)


class OpenBlasExecutor(Executor):
    """Moves torch's threads to OpenBLAS for each pass. If both kept theirs, the idle would spin."""

    def __init__(
        self, backend: Backend, objective: Objective, openblas: ThreadpoolController
    ) -> None:
        super().__init__(backend, objective)
        self.openblas = openblas

    def backward(self, batch: AnyBatch, scale: float | Tensor) -> Tensor:
        with self.openblas.limit(limits=torch.get_num_threads()), own_threads(1):
            return super().backward(batch, scale)
