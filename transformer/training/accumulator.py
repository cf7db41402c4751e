"""Summing batches into the gradient of one update, over all ranks."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.batch import Batch
from ..data.stream import Stream
from ..errors import InputError, RunError, Stopped
from ..log import log
from ..model.device import is_out_of_memory
from ..model.lanes import side_by_side
from ..signals import StopRequest
from .learner import Learner
from .policy import Policy, Verdict
from .ranks import Ranks


@dataclass(frozen=True)
class Update:
    """What an attempt at an update gathered. Every rank has the same values."""

    batches: int
    tokens: int
    seconds: float
    loss: float  # per token
    divisor: float  # turns the stored gradients into the gradient per token
    grad_norm: float
    verdict: Verdict

    @property
    def finite(self) -> bool:
        return math.isfinite(self.loss + self.grad_norm)


class Accumulator:
    def __init__(
        self, learner: Learner, stream: Stream, policy: Policy, ranks: Ranks, stop: StopRequest
    ) -> None:
        self.learner, self.stream, self.policy = learner, stream, policy
        self.ranks, self.stop = ranks, stop
        self._parts: dict[int, int] = {}  # for the batches that ran out of memory, by position
        self._ahead: tuple[int, Batch] | None = None

    def accumulate(self, start: int, end: int | None) -> Update:
        """Gather an update from the stream's position `start`, not beyond `end`.

        A stop signal abandons it, so that nothing but the gradients has changed.
        """
        self._parts.clear()
        began = time.perf_counter()
        while True:
            position, tokens, loss, failure = self._attempt(start, end)
            mine = (loss, failure is not None, self.stop.signal, time.perf_counter() - began)
            losses, failures, signals, seconds = self.ranks.table(*mine).T.tolist()
            if any(signals):
                raise Stopped(int(max(signals)))
            if not any(failures):
                break
            with self.ranks.together():
                if isinstance(failure, InputError | RunError):
                    raise failure

        self.ranks.average_gradients(self.learner.optimizer.parameters)
        divisor = tokens * self.learner.scaler.scale / self.ranks.size
        loss, norm = sum(losses) / tokens, self.learner.optimizer.gradient_norm() / divisor
        verdict = self.policy.conclude(finite=math.isfinite(loss + norm))
        return Update(position - start, tokens, max(seconds), loss, divisor, norm, verdict)

    def _attempt(self, start: int, end: int | None) -> tuple[int, int, float, Exception | None]:
        """Deal out batches in rounds, one to each rank. Token counts come from the index, so the
        ranks agree without talking; one that is in trouble only counts along."""
        self.learner.optimizer.zero_gradients()
        self.policy.begin(start)
        threshold = self.learner.config.train.update_tokens
        loss = torch.zeros((), device=self.learner.compute.device)
        position, tokens, failure, mine = start, 0, None, []
        while True:
            for rank in range(self.ranks.size):
                if rank == self.ranks.rank:
                    mine.append(position)
                tokens += self.stream.tokens(position)
                position += 1
                if full := tokens >= threshold or position == end:
                    break
            if full or self.policy.watches:
                failure, mine = failure or self._learn(mine, loss), []
            if self.policy.has_enough() or full:
                self._fetch_ahead(position + self.ranks.rank)
                return position, tokens, float(loss), failure

    def _learn(self, positions: list[int], loss: Tensor) -> Exception | None:
        """Each lane takes every n-th batch, so that the order of the sums is always the same."""
        lanes = min(self.learner.lanes, len(positions))
        losses = loss.new_zeros(lanes).unbind() if lanes > 1 else [loss]

        def work(lane: int) -> Exception | None:
            for position in positions[lane::lanes]:
                if not self.stop.signal and (failure := self._try(position, lane, losses[lane])):
                    return failure
            return None

        failures = side_by_side(work, range(lanes), lanes)
        if lanes > 1:
            self.learner.merge_lanes()
            loss += sum(losses)
        return next(filter(None, failures), None)

    def _try(self, position: int, lane: int, loss: Tensor) -> Exception | None:
        parts = self._parts.get(position, 1)
        try:
            for part, batch in enumerate(self._batches(position, parts)):
                loss += self.learner.learn(batch, position, part, lane)
        except InputError as error:  # damaged data
            return error
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            examples = len(self.stream.batch(position)[0])
            if parts >= examples:
                return RunError(
                    "out of memory even for a single example; resume with "
                    "train.checkpoint_activations=true, or start a run on shorter examples"
                )
            self._parts[position] = min(2 * parts, examples)
            log.warning(
                f"out of memory; redoing the update with a batch in {self._parts[position]} parts "
                "(in a new run, a lower train.batch_tokens avoids this)"
            )
            return MemoryError()  # not `error`, whose traceback holds on to the activations
        return None

    def _batches(self, position: int, parts: int) -> list[Batch]:
        if parts == 1 and self._ahead and self._ahead[0] == position:
            return [self._ahead[1]]
        sides, device = self.stream.batch(position), self.learner.compute.device
        if parts == 1:
            return [Batch.pad(sides, device)]
        groups = np.array_split(np.arange(len(sides[0])), parts)
        return [Batch.pad([side.take(rows) for side in sides], device) for rows in groups]

    def _fetch_ahead(self, position: int) -> None:
        """Within an update the host runs ahead of a GPU anyway. This covers the wait at its end."""
        self._ahead = None
        if self.learner.compute.device.type == "cuda":
            try:
                self._ahead = position, self._batches(position, 1)[0]
            except (InputError, torch.OutOfMemoryError):
                return  # it fails again, and is handled, when the batch is due
