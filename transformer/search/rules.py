"""Constraints on the output. Each is a `Rule`: it forbids some tokens at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .search import Live, Rule

FREE = -1


@dataclass
class Never:
    ids: Sequence[int]

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        log_probs[:, :, list(self.ids)] = -torch.inf


@dataclass
class MinLength:
    length: int
    end: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if live.step < self.length:
            log_probs[:, :, self.end] = -torch.inf


@dataclass
class NoRepeat:
    """No n-gram of `size` tokens occurs twice."""

    size: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if not 0 < self.size <= live.step:
            return
        ngrams = live.tokens.unfold(2, self.size, 1)  # (sentences, width, ngrams, size)
        context = live.tokens[:, :, None, live.step - self.size + 1 :]
        sentences, hypotheses, places = (ngrams[..., :-1] == context).all(3).nonzero(as_tuple=True)
        log_probs[sentences, hypotheses, ngrams[sentences, hypotheses, places, -1]] = -torch.inf


@dataclass
class NotBlank:
    """An output must show something before it ends, at the latest with its last token."""

    blank: Tensor  # (vocabulary,), true for the ids that show nothing
    limits: Tensor  # (batch,), the most tokens before the end
    end: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        still_blank = self.blank[live.tokens].all(2)
        if still_blank.any():
            log_probs[:, :, self.end].masked_fill_(still_blank, -torch.inf)
            last_chance = still_blank & (self.limits[live.sentences, None] == live.step + 1)
            log_probs[last_chance] = log_probs[last_chance].masked_fill(self.blank, -torch.inf)


@dataclass
class Registered:
    """A user's function of the log-probabilities, the tokens so far and the vocabulary's pieces."""

    function: Callable[[Tensor, Tensor, Sequence[str]], None]
    pieces: Sequence[str]

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        self.function(log_probs, live.tokens, self.pieces)


class Forced:
    """Dictates each sentence's prefix, and its end at its limit. Elsewhere `others` apply."""

    def __init__(
        self,
        prefixes: Sequence[Sequence[int]],
        limits: Tensor,
        end: int,
        others: Sequence[Rule],
    ) -> None:
        width = max(map(len, prefixes)) + 1  # so the last column is free
        rows = [[*prefix, *[FREE] * (width - len(prefix))] for prefix in prefixes]
        self.prefixes = torch.tensor(rows, device=limits.device)
        self.limits, self.end, self.others = limits, end, others

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        due = self.prefixes[live.sentences, min(live.step, self.prefixes.shape[1] - 1)]
        due[self.limits[live.sentences] <= live.step] = self.end
        rows = (due != FREE).nonzero()[:, 0]
        untouched = log_probs[rows, :, due[rows]]
        for rule in self.others:
            rule(log_probs, live)
        if len(rows):
            log_probs[rows] = -torch.inf
            log_probs[rows, :, due[rows]] = untouched
