"""Constraints on the output. Each is a `Rule`: it forbids some tokens at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..backends import Backend
from .search import Live, Rule

FREE = -1


@dataclass
class MinLength:
    length: int
    end: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if live.step < self.length:
            log_probs[:, :, self.end].fill_(-torch.inf)


@dataclass
class NoRepeat:
    """No n-gram of `size` tokens occurs twice."""

    size: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if not 0 < self.size <= live.step:
            return
        ngrams = live.tokens.unfold(2, self.size, 1)  # (sentences, width, ngrams, size)
        context = live.tokens[:, :, None, live.step - self.size + 1 :]
        repeats = (ngrams[..., :-1] == context).all(3)
        log_probs.scatter_add_(2, ngrams[..., -1], torch.where(repeats, -torch.inf, 0.0))


class Limits:
    """For each sentence of a batch, the most tokens before its end."""

    def __init__(self, limits: Sequence[int], backend: Backend) -> None:
        self._values, self._tensor = set(limits), backend.send(torch.tensor(limits))
        self.least = min(limits)

    def of(self, live: Live) -> Tensor:
        return self._tensor[live.sentences]

    def reached(self, live: Live, tokens: int) -> Tensor | None:
        """(sentences,): whose limit is so many tokens. None if the host knows that nobody's is."""
        return self.of(live) == tokens if tokens in self._values else None


@dataclass
class NotBlank:
    """An output must show something before it ends, at the latest with its last token."""

    blank: Tensor  # (vocabulary,), true for the ids that show nothing
    limits: Limits
    end: int
    may_look: bool  # whether the host can read a result without waiting for the device
    settled: bool = False  # every hypothesis shows something, and so will all that follow

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if self.settled:
            return
        still_blank = self.blank[live.tokens].all(2)
        self.settled = self.may_look and not still_blank.any()
        log_probs[:, :, self.end].masked_fill_(still_blank, -torch.inf)
        if (last_token := self.limits.reached(live, live.step + 1)) is not None:
            last_chance = still_blank & last_token[:, None]
            log_probs.masked_fill_(last_chance[:, :, None] & self.blank, -torch.inf)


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
        limits: Limits,
        end: int,
        others: Sequence[Rule],
        backend: Backend,
    ) -> None:
        self.longest = max(map(len, prefixes))
        rows = [[*prefix, *[FREE] * (self.longest + 1 - len(prefix))] for prefix in prefixes]
        self.prefixes = backend.send(torch.tensor(rows))  # the last column is free
        self.limits, self.end, self.others = limits, end, others

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        at_limit = self.limits.reached(live, live.step)
        if at_limit is None and live.step >= self.longest:
            return self._apply_others(log_probs, live)
        due = self.prefixes[:, min(live.step, self.longest)][live.sentences]
        if at_limit is not None:
            due = due.masked_fill(at_limit, self.end)
        forced = (due != FREE)[:, None, None]
        places = due.clamp(min=0)[:, None, None].expand(-1, log_probs.shape[1], 1)
        untouched = log_probs.gather(2, places)
        self._apply_others(log_probs, live)
        kept = torch.where(forced, untouched, log_probs.gather(2, places))
        log_probs.masked_fill_(forced, -torch.inf).scatter_(2, places, kept)

    def _apply_others(self, log_probs: Tensor, live: Live) -> None:
        for rule in self.others:
            rule(log_probs, live)
