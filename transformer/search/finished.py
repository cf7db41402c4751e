"""The hypotheses that have ended. They wait on the device until the host comes for them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Hypothesis:
    ids: list[int]  # without the end token
    logprob: float  # the model's plain sum, end token included
    score: float  # what ranks it: `logprob` under the length penalty


class Finished:
    """Its tensors have one row for each sentence that is still in the search."""

    def __init__(self, count: int, width: int, device: torch.device) -> None:
        self.width = width
        self._counts = torch.zeros(count, dtype=torch.long, device=device)
        self._best = torch.full((count,), -torch.inf, dtype=torch.float64, device=device)
        self._waiting: list[tuple[Tensor, float]] = []  # for each step, with its penalty
        self._collected: list[list[Hypothesis]] = [[] for _ in range(count)]
        self._lists = self._collected  # those of the rows

    def add(self, tokens: Tensor, logprobs: Tensor, penalty: float) -> None:
        """`tokens` are (rows, candidates, steps). Those whose `logprobs` are finite have ended."""
        logprobs = logprobs.double()
        self._counts += (logprobs > -torch.inf).sum(1)
        self._best = torch.maximum(self._best, logprobs.amax(1) / penalty)
        self._waiting.append((torch.cat([logprobs[:, :, None], tokens], 2), penalty))

    def can_improve(self, best_live_scores: Tensor) -> Tensor:
        return best_live_scores > torch.where(self._counts < self.width, -torch.inf, self._best)

    def collect(self, going_on: Tensor) -> list[int]:
        """Fetch all that waits in one transfer, and with it the rows that are `going_on`."""
        steps = [step for step, _ in self._waiting]
        fetched = torch.cat([*(step.flatten() for step in steps), going_on]).cpu().numpy()
        *parts, flags = np.split(fetched, np.cumsum([step.numel() for step in steps]))
        for part, (step, penalty) in zip(parts, self._waiting, strict=True):
            entries = part.reshape(step.shape)
            for row, rank in np.argwhere(entries[:, :, 0] > -np.inf).tolist():
                logprob, *ids = entries[row, rank].tolist()
                self._lists[row].append(Hypothesis(list(map(int, ids)), logprob, logprob / penalty))
        self._waiting = []
        return np.flatnonzero(flags).tolist()

    def keep(self, rows: list[int], on_device: Tensor) -> None:
        self._lists = [self._lists[row] for row in rows]
        self._counts, self._best = self._counts[on_device], self._best[on_device]

    def ranked(self) -> list[list[Hypothesis]]:
        return [sorted(each, key=lambda h: -h.score)[: self.width] for each in self._collected]
