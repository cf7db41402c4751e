"""Forcing the last word of a prefix by its spelling, so that the model may write a longer word."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from ..vocabulary.base import Vocabulary
from .search import Live, Rule


class Spellings:
    def __init__(self, target: Vocabulary, backend: Backend) -> None:
        self.of_token = spelled = target.spellings()
        self.lengths = backend.send(torch.tensor(list(map(len, spelled))))
        barred = {*target.unwritable, target.end, target.unknown}
        # Parts of characters are left to the prefix's own tokens.
        self._sorted = sorted(
            (each, token)
            for token, each in enumerate(spelled)
            if each and token not in barred and each.decode(errors="replace").isprintable()
            if "\ufffd" not in each.decode(errors="replace")
        )

    def steps(self, word: Sequence[int]) -> list[list[int]]:
        """For each number of the word's bytes that are written, the tokens that may come next."""
        text = b"".join(self.of_token[token] for token in word)
        steps = [self._continuing(text[done:]) for done in range(len(text))]
        starts = accumulate((len(self.of_token[token]) for token in word), initial=0)
        for start, token in zip(starts, word, strict=False):
            steps[start].append(token)
        return steps

    def _continuing(self, rest: bytes) -> list[int]:
        """The tokens that start with `rest`, or with which it starts."""
        spans = [
            (rest, rest + b"\xff"),
            *((rest[:n], rest[:n] + b"\0") for n in range(1, len(rest))),
        ]
        bounds = ((bisect_left(self._sorted, (edge, 0)) for edge in span) for span in spans)
        return [token for first, last in bounds for _, token in self._sorted[first:last]]


class Completing:
    """From `starts` on, each sentence spells its word in any pieces. Elsewhere `others` apply."""

    def __init__(
        self,
        starts: Sequence[int],
        words: Sequence[Sequence[int]],
        spellings: Spellings,
        others: Sequence[Rule],
        backend: Backend,
    ) -> None:
        steps = [spellings.steps(word) for word in words]
        sizes = np.array([len(each) for each in steps])
        allowed = np.zeros((sizes.sum(), len(spellings.of_token)), bool)
        for row, tokens in enumerate(tokens for each in steps for tokens in each):
            allowed[row, tokens] = True
        tables = allowed, np.array(starts), sizes, sizes.cumsum() - sizes
        self.allowed, self.starts, self.sizes, self.rows = (
            backend.send(torch.from_numpy(table)) for table in tables
        )
        self.lengths, self.others, self.last_step = spellings.lengths, others, max(starts + sizes)

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        untouched = log_probs.clone() if live.step < self.last_step else None
        for rule in self.others:
            rule(log_probs, live)
        if untouched is None:
            return
        starts, sizes, rows = (
            x[live.sentences, None] for x in (self.starts, self.sizes, self.rows)
        )
        own = torch.arange(live.step, device=starts.device) >= starts
        done = (self.lengths[live.tokens] * own[:, None]).sum(2)
        allowed = self.allowed[(rows + done).clamp(max=len(self.allowed) - 1)]
        spelling = untouched.masked_fill_(~allowed, -torch.inf)
        log_probs.copy_(torch.where((done < sizes)[:, :, None], spelling, log_probs))
