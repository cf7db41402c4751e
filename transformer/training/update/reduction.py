"""Averaging the accumulated gradients over the ranks, once for each attempt at an update."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, distributed
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from ...backends.executor import Executor, Pass
from .ranks import Ranks


class Reduction:
    """After the last backward pass, in one message. It suits any policy and any executor."""

    def __init__(self, executor: Executor, ranks: Ranks) -> None:
        self.executor, self.ranks = executor, ranks

    @contextmanager
    def attempt(self, busy_ranks: int) -> Iterator[None]:
        """Goes around the passes. The gradients are averaged when it ends."""
        yield
        self.finish()

    def finish(self) -> None:
        if self.ranks.size > 1:
            self.ranks.sum(self.executor.gradients.flat).div_(self.ranks.size)

    def recover(self) -> None:
        """All ranks call it after an attempt that failed on any."""


class OverlappedReduction(Reduction):
    """During the last backward pass, bucket by bucket, by DistributedDataParallel.

    A rank that stops, meets damaged data or runs out of memory may have sent only some buckets.
    It sends the rest as they are, so that the others get on to hearing of its trouble.
    """

    def __init__(self, executor: Executor, ranks: Ranks, small_pass: Pass) -> None:
        super().__init__(executor, ranks)
        self._small_pass = small_pass
        self._sent: list[Tensor] = []
        self._buckets: list[Tensor] = []
        self._parallel: DistributedDataParallel | None = None
        executor.expect_hooks()
        executor.path.append("overlapped reduction")
        self.recover()

    @contextmanager
    def attempt(self, busy_ranks: int) -> Iterator[None]:
        if busy_ranks < self.ranks.size:  # an idle rank has no backward pass
            with super().attempt(busy_ranks):
                yield
            return
        with self._wrapped():
            yield
        for bucket in self._buckets[len(self._sent) :]:
            self.ranks.sum(bucket)

    def recover(self) -> None:
        """An unfinished backward pass spoils the wrapper, so each recovery makes a new one.

        It talks to the others in its second forward pass, to lay out its buckets for good. Two
        small passes get that over with, so the sums are the same however long ago a run resumed.
        """
        self.close()
        with self.ranks.talking():
            self._parallel = DistributedDataParallel(self.executor.loss)
        self._parallel.register_comm_hook(self._sent, _average)
        for _ in range(2):
            with self._wrapped():
                list(self.executor.accumulate(iter([[self._small_pass]]), scale=1))
        self._buckets = list(self._sent)

    def close(self) -> None:
        """Its hooks on the weights, and its hold on the process group, end only with it."""
        self._parallel, self._buckets = None, []
        self._sent.clear()
        gc.collect()

    @contextmanager
    def _wrapped(self) -> Iterator[None]:
        assert self._parallel is not None
        self._sent.clear()
        self.executor.last_loss = self._parallel
        try:
            with self.ranks.talking():
                yield
        finally:
            self.executor.last_loss = self.executor.current = self.executor.loss


def _average(
    sent: list[Tensor],
    bucket: distributed.GradBucket,  # type: ignore[name-defined]
) -> Future[Tensor]:
    sent.append(bucket.buffer().div_(distributed.get_world_size()))
    work = distributed.all_reduce(sent[-1], async_op=True)
    future: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    return future
