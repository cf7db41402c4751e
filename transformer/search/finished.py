"""The hypotheses that have ended. They wait on the device until the host collects them."""

import numpy as np
import torch
from torch import Tensor

from .engine import Hypothesis


class Finished:
    """Keeps a batch's finished hypotheses. A *row* is a sentence that is still in the search."""

    def __init__(self, batch_size: int, width: int, device: torch.device) -> None:
        self._width = width
        self._counts = torch.zeros(batch_size, dtype=torch.long, device=device)  # (rows,)
        self._best_scores = torch.full_like(self._counts, -torch.inf, dtype=torch.float64)
        self._scores_to_beat: Tensor | None = None  # (rows,); None until something is added
        # For each step since the last collection: its candidates, and its length divisor.
        self._on_device: list[tuple[Tensor, float]] = []
        self._by_sentence: list[list[Hypothesis]] = [[] for _ in range(batch_size)]
        self._by_row = self._by_sentence

    def add(self, tokens: Tensor, logprobs: Tensor, length_divisor: float) -> None:
        """Note the candidates that end at this step, without waiting for the device.

        Args:
            tokens: (rows, candidates, steps), without the end token.
            logprobs: (rows, candidates); -inf for a candidate that does not end.
            length_divisor: Turns a log-probability into a score.
        """
        logprobs = logprobs.double()
        self._counts += (logprobs > -torch.inf).sum(1)
        self._best_scores = torch.maximum(self._best_scores, logprobs.amax(1) / length_divisor)
        self._scores_to_beat = self._best_scores.masked_fill(self._counts < self._width, -torch.inf)
        self._on_device.append((torch.cat([logprobs[:, :, None], tokens], 2), length_divisor))

    def can_improve(self, best_live_logprobs: Tensor, length_divisor: float) -> Tensor:
        """Return (rows,): whether a row has too few hypotheses, or a live one that is better."""
        if self._scores_to_beat is None:
            return best_live_logprobs > -torch.inf
        return best_live_logprobs.double() / length_divisor > self._scores_to_beat

    def collect(self, is_active: Tensor) -> list[int]:
        """Fetch all that was added, in one transfer, and return the rows that are active."""
        if not self._on_device:
            return [row for row, active in enumerate(is_active.tolist()) if active]
        flat = [candidates.flatten() for candidates, _ in self._on_device]
        fetched = torch.cat([*flat, is_active]).cpu().numpy()
        start = 0
        for candidates, length_divisor in self._on_device:
            stop = start + candidates.numel()
            table = fetched[start:stop].reshape(candidates.shape)  # (rows, candidates, 1 + steps)
            start = stop
            for row, rank in zip(*(table[:, :, 0] > -np.inf).nonzero(), strict=True):
                logprob, *ids = table[row, rank].tolist()
                hypothesis = Hypothesis(list(map(int, ids)), logprob, logprob / length_divisor)
                self._by_row[row].append(hypothesis)
        self._on_device = []
        return fetched[start:].nonzero()[0].tolist()

    def keep(self, rows: list[int], rows_on_device: Tensor) -> None:
        """Keep only these rows, in this order. Call it straight after `collect`."""
        self._by_row = [self._by_row[row] for row in rows]
        self._counts = self._counts[rows_on_device]
        self._best_scores = self._best_scores[rows_on_device]
        if self._scores_to_beat is not None:
            self._scores_to_beat = self._scores_to_beat[rows_on_device]

    def ranked(self) -> list[list[Hypothesis]]:
        """Return the best hypotheses of each sentence of the batch, best first."""
        return [
            sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[: self._width]
            for hypotheses in self._by_sentence
        ]
