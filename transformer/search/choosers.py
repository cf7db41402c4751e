"""How the next tokens are picked: the likeliest, or at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .search import Candidates, Live
from .settings import SearchSettings

STEPS_DRAWN_AT_ONCE = 64  # the random numbers of so many steps go to the device together


@dataclass
class Beam:
    """Beam search. With a width of 1 it is greedy search."""

    backend: Backend
    width: int

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        # Each hypothesis can end in one way only. So of `width + 1` tokens for each, and of
        # `2 * width` candidates for each sentence, at least `width` go on.
        sentences = log_probs.shape[0]
        top_log_probs, top_tokens = self.backend.top_k(log_probs.flatten(0, 1), self.width + 1)
        tokens_per_hypothesis = top_tokens.shape[1]
        totals = top_log_probs + live.logprobs.reshape(-1, 1)
        totals = totals.reshape(sentences, -1)  # (sentences, hypotheses * tokens_per_hypothesis)
        totals, indices = totals.topk(min(2 * self.width, totals.shape[1]))
        tokens = top_tokens.reshape(sentences, -1).gather(1, indices)
        return Candidates(totals, indices // tokens_per_hypothesis, tokens)


class Sampler:
    """Draws one token for each sentence, under the settings' temperature, top-k and top-p.

    Each sentence has a generator of its own, seeded by the settings' seed and its one of `keys`.
    """

    width = 1

    def __init__(
        self, backend: Backend, settings: SearchSettings, keys: Sequence[tuple[int, ...]]
    ) -> None:
        self._backend = backend
        self._settings = settings
        self._generators = [np.random.default_rng([settings.seed, *key]) for key in keys]

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        settings = self._settings
        log_probs = log_probs[:, 0]  # (sentences, vocabulary)
        eligible = log_probs
        eligible_tokens = None
        if settings.top_k or settings.top_p < 1:
            count = settings.top_k or log_probs.shape[1]
            eligible, eligible_tokens = self._backend.top_k(log_probs, count)
        probs = (eligible.double() / settings.temperature).softmax(1)
        if settings.top_p < 1:
            probs = probs.masked_fill(probs.cumsum(1) - probs >= settings.top_p, 0)

        cumulative = probs.cumsum(1)
        draws = self._uniform(live) * cumulative[:, -1:]
        indices = torch.searchsorted(cumulative, draws, right=True).clamp(max=probs.shape[1] - 1)
        tokens = indices if eligible_tokens is None else eligible_tokens.gather(1, indices)
        totals = live.logprobs + log_probs.gather(1, tokens)
        return Candidates(totals, torch.zeros_like(tokens), tokens)

    def _uniform(self, live: Live) -> Tensor:
        """Return this step's random number for each live sentence: (sentences, 1)."""
        if live.step % STEPS_DRAWN_AT_ONCE == 0:
            drawn = np.array([rng.random(STEPS_DRAWN_AT_ONCE) for rng in self._generators])
            self._drawn = self._backend.send(torch.from_numpy(drawn.T[:, :, None]))
        return self._drawn[live.step % STEPS_DRAWN_AT_ONCE][live.sentences]
