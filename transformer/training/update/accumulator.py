"""Summing batches into the gradient of one update, over all ranks."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, field
from itertools import tee
from typing import NamedTuple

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
    """The figures of an accumulated gradient. All ranks have the same."""

    batches: int
    after: int  # the stream's position after its last batch
    tokens: int
    seconds: float
    loss: float  # per token
    divisor: float  # turns the accumulated gradients into the gradient per token
    grad_norm: float  # of the gradient per token
    verdict: Verdict
    named_losses: dict[str, float] = field(default_factory=dict)  # weighted; they sum to `loss`
    # Set if the device has taken the step already, provided that the update is finite.
    applied_lr: float | None = None

    @property
    def finite(self) -> bool:
        return math.isfinite(self.loss + self.grad_norm)

    @property
    def accepted(self) -> bool:
        """Whether the optimizer is to step with it."""
        return self.finite and self.verdict.accepted


class _Totals(NamedTuple):
    """What the ranks tell each other after an attempt at an update."""

    failed: bool  # on any rank
    seconds: float  # of the slowest rank
    norm: float  # of the accumulated gradient, which is the same on all by then
    loss: float  # the sum over the ranks
    named_losses: list[float]  # the same, for each of the objective's losses


@dataclass
class Accumulator:
    """Runs the forward and backward passes of one update after another."""

    scheduler: BatchScheduler
    worker: Worker
    policy: Policy
    reduction: Reduction
    ranks: Ranks
    stop: StopRequest

    def accumulate(self, start: int, end: int | None, scale: float) -> Update:
        """Accumulate the gradient of one update, in smaller passes if memory runs out.

        Args:
            start: The position of its first batch in the stream.
            end: The position at which the run ends, if it has a limit in epochs.
            scale: The loss scale.

        Raises:
            Stopped: After a signal to any rank. Nothing but the gradients has changed.
        """
        began = time.perf_counter()
        executor = self.worker.executor
        self.worker.passes.begin_update()
        while True:
            last_round, loss = self.attempt(start, end, scale)
            with self.ranks.communicating():  # the one place where the host waits for a GPU
                figures = torch.stack(
                    [executor.gradients.norm(), loss, *executor.loss_sums]
                ).tolist()
            totals = self._exchange(time.perf_counter() - began, figures)
            if not totals.failed:
                return self._conclude(start, last_round, totals, scale)
            self.prepare_retry()

    def attempt(self, start: int, end: int | None, scale: float) -> tuple[Round, Tensor]:
        """Launch an update's passes and their reduction. Return the last round and the loss.

        The arguments are those of `accumulate`. Whether it failed, the ranks must then ask.
        """
        busy_ranks = len(next(self.scheduler.rounds(start, end)).all_positions)
        with self.reduction.attempt(busy_ranks):
            return self._run_rounds(start, end, scale)

    def exchange_status(self, seconds: float) -> tuple[bool, float]:
        """Return whether an attempt failed on any rank, and the most of the ranks' `seconds`.

        It does not wait for the device. It raises `Stopped` after a signal to any rank.
        """
        totals = self._exchange(seconds, figures=[0.0, 0.0])
        return totals.failed, totals.seconds

    def divisor(self, last_round: Round, scale: float) -> float:
        """Return what turns an update's accumulated gradients into the gradient per token."""
        return last_round.tokens * scale / self.ranks.size  # the reduction has averaged them

    def agree_on_passes(self) -> None:
        """Give all ranks the smallest size of pass, so that a state needs only one number."""
        passes = self.worker.passes
        pass_tokens = passes.tokens if isinstance(passes, PackedPasses) else math.inf
        smallest = self.ranks.gather_numbers(pass_tokens).min()
        if isinstance(passes, PackedPasses):
            passes.tokens = int(smallest)

    def _run_rounds(self, start: int, end: int | None, scale: float) -> tuple[Round, Tensor]:
        """Run rounds until the policy has enough. Return the last one, and this rank's loss."""
        self.policy.begin(start)
        self.worker.passes.losses.clear()
        schedule = self.scheduler.rounds if self.policy.watches else self.scheduler.as_one_round
        # The executor may work ahead of the policy's decisions, so it reads its own copy.
        rounds, executor_rounds = tee(schedule(start, end))
        positions = (next_round.positions for next_round in executor_rounds)
        losses = []
        with closing(self.worker.losses(positions, scale)) as round_losses:
            for last_round in rounds:
                losses.append(next(round_losses))
                if self.policy.has_enough() or last_round.full:
                    break
        if self.worker.executor.backend.runs_ahead:
            self.worker.look_ahead(next(schedule(last_round.after, end)).positions)
        return last_round, torch.stack(losses).sum()

    def _exchange(self, seconds: float, figures: list[float]) -> _Totals:
        """Share this rank's outcome with the others, in one message, and stop if any must."""
        table = self.ranks.gather_numbers(self.stop.signal, self.worker.failed, seconds, *figures)
        signals, failures, durations, norms, losses, *named_losses = table.T.tolist()
        if any(signals):
            raise Stopped(int(max(signals)))
        return _Totals(
            failed=any(failures),
            seconds=max(durations),
            norm=norms[0],
            loss=sum(losses),
            named_losses=[sum(by_rank) for by_rank in named_losses],
        )

    def prepare_retry(self) -> None:
        """After an attempt that failed on some rank: raise its error on all, or get ready again."""
        with self.ranks.together():
            if self.worker.error:
                raise self.worker.error
        self.agree_on_passes()
        self.reduction.recover()

    def _conclude(self, start: int, last_round: Round, totals: _Totals, scale: float) -> Update:
        """Divide the sums by the tokens, and have the policy judge the update."""
        tokens = last_round.tokens
        divisor = self.divisor(last_round, scale)
        loss = totals.loss / tokens
        grad_norm = totals.norm / divisor
        verdict = self.policy.conclude(finite=math.isfinite(loss + grad_norm))
        selection = self.scheduler.selection
        if selection:
            losses = self._batch_losses(last_round.all_positions) if math.isfinite(loss) else {}
            selection.record(losses, start, last_round.after)
        named_sums = zip(self.worker.executor.objective.names, totals.named_losses, strict=True)
        return Update(
            batches=len(last_round.all_positions),
            after=last_round.after,
            tokens=tokens,
            seconds=totals.seconds,
            loss=loss,
            divisor=divisor,
            grad_norm=grad_norm,
            verdict=verdict,
            named_losses={name: total / tokens for name, total in named_sums},
        )

    def _batch_losses(self, positions: list[int]) -> dict[int, float]:
        """Return the loss per token of the batch at each position, whichever rank ran it."""
        part_losses = self.worker.passes.losses
        values = torch.stack(list(part_losses.values())).tolist() if part_losses else []
        local_losses = dict.fromkeys(positions, 0.0)
        for part, loss in zip(part_losses, values, strict=True):
            if part.position in local_losses:  # a lane may have run ahead
                local_losses[part.position] += loss / self.scheduler.count_at(part.position)
        losses = self.ranks.gather_numbers(*local_losses.values()).sum(0).tolist()
        return dict(zip(positions, losses, strict=True))
