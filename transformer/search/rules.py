"""The simple rules of a search. Each is a `Rule`: it forbids some tokens at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..backends import Backend
from .search import Live, Rule

NOT_FORCED = -1  # in place of a token


@dataclass
class MinLength:
    """Forbids the `end` token until a hypothesis has `length` tokens."""

    length: int
    end: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if live.step < self.length:
            log_probs[:, :, self.end].fill_(-torch.inf)


@dataclass
class NoRepeatNgram:
    """Forbids a token that would repeat an n-gram of `size` tokens. A size of 0 turns it off."""

    size: int

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if not 0 < self.size <= live.step:
            return
        ngrams = live.tokens.unfold(2, self.size, 1)  # (sentences, width, ngrams, size)
        context = live.tokens[:, :, None, live.step - self.size + 1 :]
        would_repeat = (ngrams[..., :-1] == context).all(3)  # (sentences, width, ngrams)
        log_probs.scatter_add_(2, ngrams[..., -1], torch.where(would_repeat, -torch.inf, 0.0))


class LengthLimits:
    """For each sentence of a batch, the most tokens before its end. Several rules share it."""

    def __init__(self, limits: Sequence[int], backend: Backend) -> None:
        self.shortest = min(limits)
        self._on_host = set(limits)
        self._on_device = backend.send(torch.tensor(limits))

    def of(self, live: Live) -> Tensor:
        """Return (sentences,): the limits of the live sentences."""
        return self._on_device[live.sentences]

    def equal_to(self, tokens: int, live: Live) -> Tensor | None:
        """Return (sentences,): whose limit is `tokens`. None if the host knows that nobody's is."""
        return self.of(live) == tokens if tokens in self._on_host else None


@dataclass
class NotBlank:
    """Makes an output show something before it ends, at the latest with its last token."""

    is_blank: Tensor  # (vocabulary,), true for the tokens that show nothing
    limits: LengthLimits
    end: int
    host_can_read: bool  # whether the host can read a result without waiting for the device
    satisfied: bool = False  # every hypothesis shows something, and so will all that follow

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        if self.satisfied:
            return
        still_blank = self.is_blank[live.tokens].all(2)  # (sentences, width)
        self.satisfied = self.host_can_read and not still_blank.any()
        log_probs[:, :, self.end].masked_fill_(still_blank, -torch.inf)
        at_last_token = self.limits.equal_to(live.step + 1, live)
        if at_last_token is not None:
            last_chance = still_blank & at_last_token[:, None]
            log_probs.masked_fill_(last_chance[:, :, None] & self.is_blank, -torch.inf)


@dataclass
class UserRule:
    """Calls a registered function with the log-probabilities, the tokens so far and the pieces."""

    function: Callable[[Tensor, Tensor, Sequence[str]], None]
    pieces: Sequence[str]

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        self.function(log_probs, live.tokens, self.pieces)


class ForceTokens:
    """Forces each sentence's prefix, and its end at its limit. Elsewhere `others` apply."""

    def __init__(
        self,
        prefixes: Sequence[Sequence[int]],
        limits: LengthLimits,
        end: int,
        others: Sequence[Rule],
        backend: Backend,
    ) -> None:
        self._longest_prefix = max(map(len, prefixes))
        columns = self._longest_prefix + 1  # the last one stands for all later steps
        padded = [[*prefix, *[NOT_FORCED] * (columns - len(prefix))] for prefix in prefixes]
        self._prefixes = backend.send(torch.tensor(padded))
        self._limits = limits
        self._end = end
        self._others = others

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        at_limit = self._limits.equal_to(live.step, live)
        if at_limit is None and live.step >= self._longest_prefix:
            self._apply_others(log_probs, live)
            return
        forced_tokens = self._prefixes[:, min(live.step, self._longest_prefix)][live.sentences]
        if at_limit is not None:
            forced_tokens = forced_tokens.masked_fill(at_limit, self._end)
        is_forced = (forced_tokens != NOT_FORCED)[:, None, None]
        indices = forced_tokens.clamp(min=0)[:, None, None].expand(-1, log_probs.shape[1], 1)

        # A forced token keeps the model's own log-probability, even if another rule forbids it.
        raw = log_probs.gather(2, indices)  # (sentences, width, 1)
        self._apply_others(log_probs, live)
        kept = torch.where(is_forced, raw, log_probs.gather(2, indices))
        log_probs.masked_fill_(is_forced, -torch.inf).scatter_(2, indices, kept)

    def _apply_others(self, log_probs: Tensor, live: Live) -> None:
        for rule in self._others:
            rule(log_probs, live)
