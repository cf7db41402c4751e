"""A chooser for translations that must contain certain text, and must not contain other.

It follows dynamic beam allocation (Post and Vilar, 2018): besides its likeliest tokens, each
hypothesis may begin any piece of text that it still owes. It works on the host.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .search import Candidates, Live

LEAST_WIDTH = 10
LIKELIEST = 12  # tokens of each hypothesis that are tried
MOST_KEPT = 3  # of those
Ids = tuple[int, ...]


class Debt(NamedTuple):
    """What a hypothesis still owes."""

    tokens: int  # enough to write it all
    openings: Sequence[Ids]  # what it may write next in order to owe less


class Constraints(Protocol):
    def debt(self, ids: Ids) -> Debt | None:
        """None if no continuation can make up for what it has written."""


class Goal(NamedTuple):
    demands: Constraints
    forced: int  # the tokens at the start that other rules dictate
    limit: int


class _Move(NamedTuple):
    logprob: float
    owed: int  # tokens
    parent: int
    token: int
    pending: Ids  # the rest of what it has begun


@dataclass
class ConstrainedBeam:
    """`keep` must be the first rule: what is owed is written whatever the others forbid."""

    backend: Backend
    width: int
    goals: Sequence[Goal]
    end: int
    _pending: dict[tuple[int, Ids], Ids] = field(default_factory=dict)

    def keep(self, log_probs: Tensor, live: Live) -> None:
        self._unruled = log_probs.to("cpu", copy=True).numpy()

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        self._ruled = log_probs.cpu().numpy()
        best = self.backend.top_k(log_probs.flatten(0, 1), LIKELIEST)[1]
        self._likeliest = best.cpu().numpy().reshape(*log_probs.shape[:2], -1)
        table = np.zeros((3, len(log_probs), 2 * self.width))
        table[0], pending = -np.inf, {}
        rows = zip(
            live.sentences.tolist(), live.tokens.tolist(), live.logprobs.tolist(), strict=True
        )
        for row, (sentence, histories, totals) in enumerate(rows):
            moves = [
                move
                for parent, (ids, total) in enumerate(zip(histories, totals, strict=True))
                if total > -np.inf
                for move in self._moves(sentence, (row, parent), tuple(ids), total)
            ]
            for at, move in enumerate(self._selected(moves)):
                table[:, row, at] = move.logprob, move.parent, move.token
                pending[sentence, (*histories[move.parent], move.token)] = move.pending
        self._pending = pending
        logprobs, parents, tokens = self.backend.send(torch.from_numpy(table.astype(np.float32)))
        return Candidates(logprobs, parents.long(), tokens.long())

    def _moves(self, sentence: int, at: tuple[int, int], ids: Ids, total: float) -> Iterator[_Move]:
        goal, ruled = self.goals[sentence], self._ruled[at]

        def move(logprobs: np.ndarray, tokens: Ids) -> _Move | None:
            debt = goal.demands.debt(ids + tokens)
            if not debt or len(ids) + len(tokens) + debt.tokens > goal.limit:
                return None
            owed = debt.tokens + len(tokens) - 1
            return _Move(total + logprobs[tokens[0]], owed, at[1], tokens[0], tokens[1:])

        likeliest = [token for token in self._likeliest[at].tolist() if ruled[token] > -np.inf]
        if len(ids) < goal.forced:
            yield from (_Move(total + ruled[token], 0, at[1], token, ()) for token in likeliest)
            return
        pending, debt = self._pending.get((sentence, ids)), goal.demands.debt(ids)
        openings = [pending] if pending else debt.openings if debt else ()
        yield from filter(None, (move(self._unruled[at], tokens) for tokens in openings))
        if pending or not debt:
            return
        free = filter(None, (move(ruled, (token,)) for token in likeliest if token != self.end))
        yield from (each for each, _ in zip(free, range(MOST_KEPT), strict=False))
        if not debt.tokens and ruled[self.end] > -np.inf:
            yield _Move(total + ruled[self.end], 0, at[1], self.end, ())

    def _selected(self, moves: list[_Move]) -> list[_Move]:
        """A move ranks by how many others are likelier without owing more. Those that end come
        first, and `width` others follow."""
        # Of two ways to the same token, the one that leaves the model free.
        moves.sort(key=lambda move: (-move.logprob, len(move.pending)))
        moves = list({(move.parent, move.token): move for move in moves[::-1]}.values())
        moves.sort(key=lambda move: -move.logprob)
        owed = np.array([move.owed for move in moves])
        ranks = np.tril(owed[None] <= owed[:, None], -1).sum(1)
        ranked = [moves[at] for at in np.argsort(ranks, kind="stable")]
        ending = [move for move in ranked[: self.width] if move.token == self.end]
        return ending + [move for move in ranked if move.token != self.end][: self.width]
