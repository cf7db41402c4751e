"""Summing batches into the gradient of one update, over all ranks."""

import math
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import tee

import torch
from torch import Tensor

from ...errors import Stopped
from ...signals import StopRequest
from .passes import PackedPasses
from .policy import Policy, Verdict
from .ranks import Ranks
from .reduction import Reduction
from .rounds import BatchScheduler, Round
from .worker import Worker


@dataclass(frozen=True)
class Update:
    """What an attempt at an update gathered. Every rank has the same values."""

    batches: int
    after: int  # the stream's position after it
    tokens: int
    seconds: float
    loss: float  # per token
    divisor: float  # turns the stored gradients into the gradient per token
    grad_norm: float
    verdict: Verdict

    @property
    def finite(self) -> bool:
        return math.isfinite(self.loss + self.grad_norm)


@dataclass
class Accumulator:
    scheduler: BatchScheduler
    worker: Worker
    policy: Policy
    reduction: Reduction
    ranks: Ranks
    stop: StopRequest

    def accumulate(self, start: int, end: int | None, scale: float) -> Update:
        """Gather an update from the stream's position `start`, not beyond `end`.

        A stop signal abandons it, so that nothing but the gradients has changed.
        """
        began = time.perf_counter()
        self.worker.passes.begin_update()
        busy_ranks = len(next(self.scheduler.rounds(start, end)).dealt)
        while True:
            with self.reduction.attempt(busy_ranks):
                last, own_loss = self._attempt(start, end, scale)
            with self.ranks.talking():  # the one place where the host waits for a GPU
                figures = torch.stack([own_loss, self.worker.executor.gradients.norm()]).tolist()
            mine = (*figures, self.worker.failed, self.stop.signal, time.perf_counter() - began)
            losses, norms, failures, signals, seconds = self.ranks.table(*mine).T.tolist()
            if any(signals):
                raise Stopped(int(max(signals)))
            if not any(failures):
                break
            with self.ranks.together():
                if self.worker.error:
                    raise self.worker.error
            self.agree_on_passes()
            self.reduction.recover()

        divisor = last.tokens * scale / self.ranks.size
        loss, norm = sum(losses) / last.tokens, norms[0] / divisor
        verdict = self.policy.conclude(finite=math.isfinite(loss + norm))
        if selection := self.scheduler.selection:
            by_batch = self._batch_losses(last.dealt) if math.isfinite(loss) else {}
            selection.record(by_batch, start, last.after)
        return Update(
            len(last.dealt), last.after, last.tokens, max(seconds), loss, divisor, norm, verdict
        )

    def _batch_losses(self, positions: list[int]) -> dict[int, float]:
        """Per token, whichever rank had the batch."""
        mine, losses = dict.fromkeys(positions, 0.0), self.worker.passes.losses
        values = torch.stack(list(losses.values())).tolist() if losses else []
        for part, loss in zip(losses, values, strict=True):
            if part.position in mine:  # a lane may have run ahead
                mine[part.position] += loss / self.scheduler.count_at(part.position)
        return dict(zip(positions, self.ranks.table(*mine.values()).sum(0).tolist(), strict=True))

    def agree_on_passes(self) -> None:
        """All ranks take the smallest size of pass, so that a state needs only one number."""
        passes = self.worker.passes
        least = self.ranks.table(passes.tokens if isinstance(passes, PackedPasses) else math.inf)
        if isinstance(passes, PackedPasses):
            passes.tokens = int(least.min())

    def _attempt(self, start: int, end: int | None, scale: float) -> tuple[Round, Tensor]:
        """Learn rounds until the policy has enough. Return the last one, and this rank's loss."""
        self.policy.begin(start)
        self.worker.passes.losses.clear()
        deal = self.scheduler.rounds if self.policy.watches else self.scheduler.whole
        rounds, ahead = tee(deal(start, end))
        losses = []
        with closing(self.worker.losses((each.mine for each in ahead), scale)) as learned:
            for last in rounds:
                losses.append(next(learned))
                if self.policy.has_enough() or last.full:
                    break
        if self.worker.executor.backend.runs_ahead:
            self.worker.look_ahead(next(deal(last.after, end)).mine)
        return last, torch.stack(losses).sum()
