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
    """Averages in one message, after the last backward pass. It suits any policy and executor."""

    def __init__(self, executor: Executor, ranks: Ranks) -> None:
        self.executor = executor
        self.ranks = ranks

    @contextmanager
    def attempt(self, busy_ranks: int) -> Iterator[None]:
        """Enclose an attempt's passes. The gradients are averaged when the block ends.

        Args:
            busy_ranks: How many ranks have a batch to run.
        """
        yield
        self.finish()

    def finish(self) -> None:
        """Replace each rank's gradients by their average."""
        if self.ranks.size > 1:
            self.ranks.sum(self.executor.gradients.flat).div_(self.ranks.size)

    def recover(self) -> None:
        """Get ready for another attempt. All ranks call it after one that failed on any."""


class OverlappedReduction(Reduction):
    """Averages bucket by bucket during the last backward pass, by DistributedDataParallel.

    A rank that stops, meets damaged data or runs out of memory may have sent only some buckets.
    It sends the rest as they are, so that the others get on to hearing of its trouble.
    """

    def __init__(self, executor: Executor, ranks: Ranks, small_pass: Pass) -> None:
        """Wrap the executor's loss. `small_pass` is any pass that is sure to fit into memory."""
        super().__init__(executor, ranks)
        self._small_pass = small_pass
        self._sent: list[Tensor] = []  # the buckets sent in this attempt so far
        self._buckets: list[Tensor] = []  # all of them, in the order in which they are sent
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
        """Make a new wrapper, as an unfinished backward pass spoils the old one.

        It talks to the others in its second forward pass, to lay out its buckets for good. Two
        small passes get that over with, so the sums are the same however long ago a run resumed.
        """
        self.close()
        with self.ranks.communicating():
            self._parallel = DistributedDataParallel(self.executor.objective)
        self._parallel.register_comm_hook(self._sent, _average)
        for _ in range(2):
            with self._wrapped():
                list(self.executor.accumulate(iter([[self._small_pass]]), scale=1))
        self._buckets = list(self._sent)

    def close(self) -> None:
        """Drop the wrapper, and with it its hooks on the weights and its hold on the group."""
        self._parallel = None
        self._buckets = []
        self._sent.clear()
        gc.collect()

    @contextmanager
    def _wrapped(self) -> Iterator[None]:
        """Send the executor's last pass through the wrapper, within the block."""
        assert self._parallel is not None
        self._sent.clear()
        self.executor.last_pass_module = self._parallel
        try:
            with self.ranks.communicating():
                yield
        finally:
            self.executor.last_pass_module = self.executor.objective
            self.executor.current_module = self.executor.objective


def _average(
    sent: list[Tensor],
    bucket: distributed.GradBucket,  # type: ignore[name-defined]
) -> Future[Tensor]:
    """Start averaging a bucket, as DistributedDataParallel would, and add it to `sent`."""
    sent.append(bucket.buffer().div_(distributed.get_world_size()))
    work = distributed.all_reduce(sent[-1], async_op=True)
    future: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    return future
