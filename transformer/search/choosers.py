"""How the next tokens are picked: the likeliest, or at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .search import Candidates, Live

DRAWS_AT_ONCE = 64  # steps of random numbers that go to the device together


@dataclass
class Beam:
    backend: Backend
    width: int

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        # Each hypothesis can end in one way only, so `width` of these candidates go on.
        sentences, hypotheses, _ = log_probs.shape
        best, tokens = self.backend.top_k(log_probs.flatten(0, 1), self.width + 1)
        totals = (best.unflatten(0, (sentences, hypotheses)) + live.logprobs[:, :, None]).flatten(1)
        totals, places = totals.topk(min(2 * self.width, totals.shape[1]))
        chosen = tokens.reshape(sentences, -1).gather(1, places)
        return Candidates(totals, places // best.shape[1], chosen)


@dataclass
class Sampler:
    backend: Backend
    generators: Sequence[np.random.Generator]  # each sentence has its own
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    width: int = 1

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        log_probs = log_probs[:, 0]
        ranked, order = log_probs, None
        if self.top_k or self.top_p < 1:
            ranked, order = self.backend.top_k(log_probs, self.top_k or log_probs.shape[1])
        shares = (ranked.double() / self.temperature).softmax(1)
        if self.top_p < 1:
            shares = shares.masked_fill(shares.cumsum(1) - shares >= self.top_p, 0)
        cumulative = shares.cumsum(1)
        if live.step % DRAWS_AT_ONCE == 0:
            uniform = np.array([generator.random(DRAWS_AT_ONCE) for generator in self.generators])
            self._uniform = self.backend.send(torch.from_numpy(uniform.T[:, :, None]))
        draws = self._uniform[live.step % DRAWS_AT_ONCE][live.sentences] * cumulative[:, -1:]
        places = torch.searchsorted(cumulative, draws, right=True).clamp(max=shares.shape[1] - 1)
        tokens = places if order is None else order.gather(1, places)
        totals = live.logprobs + log_probs.gather(1, tokens)
        return Candidates(totals, torch.zeros_like(tokens), tokens)
