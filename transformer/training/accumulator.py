"""Summing batches into the gradient of one update, over all ranks."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.batch import Batch
from ..data.stream import Stream
from ..errors import InputError, RunError, Stopped
from ..log import log
from ..model.device import is_out_of_memory
from ..model.lanes import Map, open_lanes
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


class Round(NamedTuple):
    """One batch for each rank, or for the first few in an update's last round."""

    mine: int | None  # the position of this rank's batch
    after: int  # the position after the round
    tokens: int  # of the update so far
    full: bool  # the threshold, or the run's end, is reached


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
            (_, position, tokens, _), loss, failure = self._attempt(start, end)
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

    def _attempt(self, start: int, end: int | None) -> tuple[Round, float, Exception | None]:
        """Learn rounds until the policy has enough. A rank that is in trouble only counts along.

        A policy that watches is asked after each round. The lanes then take one round each, and
        those that have run ahead of its answer have worked in vain.
        """
        self.learner.zero_gradients()
        self.policy.begin(start)
        lanes, failure = self.learner.lanes, None
        loss = torch.zeros((), device=self.learner.compute.device)
        rounds, size = self._rounds(start, end), lanes if self.policy.watches else None
        group = list(islice(rounds, size))
        with open_lanes(min(lanes, len(group))) as each:
            while True:
                losses = loss.new_zeros(min(lanes, len(group))).unbind()
                failure = failure or self._learn(group, losses, each)
                for lane, last in enumerate(group[-lanes:]):
                    self.learner.collect(lane)
                    loss += losses[lane]
                    if self.policy.has_enough() or last.full:
                        self._fetch_ahead(last.after + self.ranks.rank)
                        return last, float(loss), failure
                group = list(islice(rounds, size))

    def _rounds(self, position: int, end: int | None) -> Iterator[Round]:
        """Deal out one batch to each rank at a time, up to the threshold. Token counts come from
        the index, so the ranks agree without talking."""
        threshold, tokens, full = self.learner.config.train.update_tokens, 0, False
        while not full:
            mine = None
            for rank in range(self.ranks.size):
                mine = position if rank == self.ranks.rank else mine
                tokens += self.stream.tokens(position)
                position += 1
                if full := tokens >= threshold or position == end:
                    break
            yield Round(mine, position, tokens, full)

    def _learn(self, rounds: list[Round], losses: Sequence[Tensor], each: Map) -> Exception | None:
        """Each lane takes every n-th batch, so that the order of the sums is always the same."""
        lanes = len(losses)

        def work(lane: int) -> Exception | None:
            for position in (mine for mine, *_ in rounds[lane::lanes] if mine is not None):
                if not self.stop.signal and (failure := self._try(position, lane, losses[lane])):
                    return failure
            return None

        return next(filter(None, list(each(work, range(lanes)))), None)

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
