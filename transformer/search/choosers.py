"""How the next tokens are picked: the likeliest, or at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .search import Candidates, Live

GROUP = 32


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`values.topk(k)` for a matrix with long rows, several times faster on a CPU.

    The k largest values lie in the k groups with the largest maxima, and maxima are cheap.
    """
    rows, size = values.shape
    groups = size // GROUP
    if groups < 4 * k or not values.is_cpu:
        best, places = values.topk(min(k, size))
        return best, places
    # Group g is every `groups`-th value from g on, which lets the maximum vectorise across groups.
    maxima = values[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1)
    members = maxima.topk(k, sorted=False).indices[:, :, None] + torch.arange(GROUP) * groups
    leftover = torch.arange(groups * GROUP, size).expand(rows, -1)
    shortlist = torch.cat([members.flatten(1), leftover], dim=1)
    best, places = values.gather(1, shortlist).topk(k)
    return best, shortlist.gather(1, places)


@dataclass
class Beam:
    width: int

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        # Each hypothesis can end in one way only, so `width` of these candidates go on.
        sentences, hypotheses, _ = log_probs.shape
        best, tokens = top_k(log_probs.flatten(0, 1), self.width + 1)
        totals = (best.unflatten(0, (sentences, hypotheses)) + live.logprobs[:, :, None]).flatten(1)
        totals, places = totals.topk(min(2 * self.width, totals.shape[1]))
        chosen = tokens.reshape(sentences, -1).gather(1, places)
        return Candidates(totals, places // best.shape[1], chosen)


@dataclass
class Sampler:
    generators: Sequence[np.random.Generator]  # each sentence has its own
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    width: int = 1

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        log_probs = log_probs[:, 0]
        ranked, order = log_probs, None
        if self.top_k or self.top_p < 1:
            ranked, order = top_k(log_probs, self.top_k or log_probs.shape[1])
        shares = (ranked.double() / self.temperature).softmax(1)
        if self.top_p < 1:
            shares = shares.masked_fill(shares.cumsum(1) - shares >= self.top_p, 0)
        cumulative = shares.cumsum(1)
        uniform = [[self.generators[sentence].random()] for sentence in live.sentences.tolist()]
        draws = cumulative.new_tensor(uniform) * cumulative[:, -1:]
        places = torch.searchsorted(cumulative, draws, right=True).clamp(max=shares.shape[1] - 1)
        tokens = places if order is None else order.gather(1, places)
        totals = live.logprobs + log_probs.gather(1, tokens)
        return Candidates(totals, torch.zeros_like(tokens), tokens)
