"""Forcing the last word of a prefix by its spelling, so that the model may write a longer word.

The usual pieces of "kön" need not be the first pieces of "können". So the word's bytes are
forced, in whatever pieces the model likes, and the last piece may reach beyond them.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from ..vocabulary.base import Vocabulary
from .engine import Request
from .search import Live, Rule


class Spellings:
    """An index of a vocabulary's tokens by their bytes."""

    def __init__(self, target: Vocabulary, backend: Backend) -> None:
        self.of_token = target.spellings()
        self.lengths = backend.send(torch.tensor(list(map(len, self.of_token))))  # (vocabulary,)
        special = {*target.unwritable, target.end, target.unknown}
        # Parts of characters are left to the prefix's own tokens.
        self._sorted = sorted(
            (spelling, token)
            for token, spelling in enumerate(self.of_token)
            if token not in special and _is_printable_text(spelling)
        )

    def next_tokens(self, word: Sequence[int]) -> list[list[int]]:
        """For each number of the word's bytes that are written, list the tokens that may follow."""
        spelling = b"".join(self.of_token[token] for token in word)
        allowed = [self._agreeing_with(spelling[written:]) for written in range(len(spelling))]
        written = 0
        for token in word:
            allowed[written].append(token)
            written += len(self.of_token[token])
        return allowed

    def _agreeing_with(self, rest: bytes) -> list[int]:
        """Return the tokens that start with `rest`, and those with which it starts."""
        tokens = self._between(rest, rest + b"\xff")
        for length in range(1, len(rest)):
            tokens += self._between(rest[:length], rest[:length] + b"\0")
        return tokens

    def _between(self, low: bytes, high: bytes) -> list[int]:
        start = bisect_left(self._sorted, (low, 0))
        stop = bisect_left(self._sorted, (high, 0))
        return [token for _, token in self._sorted[start:stop]]


def _is_printable_text(spelling: bytes) -> bool:
    text = spelling.decode(errors="replace")
    return bool(text) and text.isprintable() and "\ufffd" not in text


class CompleteWord:
    """A rule: after its prefix, each sentence spells its `last_word`. Elsewhere `others` apply."""

    def __init__(
        self,
        requests: Sequence[Request],
        spellings: Spellings,
        others: Sequence[Rule],
        backend: Backend,
    ) -> None:
        next_tokens = [spellings.next_tokens(request.last_word) for request in requests]
        first_steps = np.array([len(request.prefix) for request in requests])
        word_bytes = np.array([len(by_byte) for by_byte in next_tokens])
        allowed = np.zeros((word_bytes.sum(), len(spellings.of_token)), bool)
        for row, tokens in enumerate(tokens for by_byte in next_tokens for tokens in by_byte):
            allowed[row, tokens] = True

        def send(table: np.ndarray) -> Tensor:
            return backend.send(torch.from_numpy(table))

        self._allowed = send(allowed)  # (the bytes of all words, vocabulary)
        self._first_rows = send(word_bytes.cumsum() - word_bytes)  # (batch,): in `_allowed`
        self._first_steps = send(first_steps)  # (batch,)
        self._word_bytes = send(word_bytes)  # (batch,)
        self._token_bytes = spellings.lengths
        self._all_spelled_by = max(first_steps + word_bytes)  # a step
        self._others = others

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        raw = log_probs.clone() if live.step < self._all_spelled_by else None
        for rule in self._others:
            rule(log_probs, live)
        if raw is None:
            return
        sentences = live.sentences[:, None]
        steps = torch.arange(live.step, device=sentences.device)
        after_prefix = steps >= self._first_steps[sentences]  # (sentences, steps)
        written = (self._token_bytes[live.tokens] * after_prefix[:, None]).sum(2)  # in bytes
        rows = (self._first_rows[sentences] + written).clamp(max=len(self._allowed) - 1)
        spelling = raw.masked_fill_(~self._allowed[rows], -torch.inf)
        is_spelling = written < self._word_bytes[sentences]  # (sentences, width)
        log_probs.copy_(torch.where(is_spelling[:, :, None], spelling, log_probs))
