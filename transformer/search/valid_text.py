"""Keeps search to valid UTF-8 without control characters, where pieces are bytes of characters.

A hypothesis is in one of a few states: between characters, or owing some bytes of one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .rules import Limits
from .search import Live

MOST_OWED = 3  # bytes of a character after its first


class State(NamedTuple):
    owed: int  # bytes
    next_bytes: range = range(0x80, 0xC0)


BETWEEN = State(0)
# The state after a character's first byte. The narrow ranges exclude the controls from U+0080,
# overlong forms, surrogates, and what lies beyond Unicode.
_AFTER_FIRST = {
    **dict.fromkeys(range(0x20, 0x7F), BETWEEN),
    **dict.fromkeys(range(0xC3, 0xE0), State(1)),
    **dict.fromkeys(range(0xE1, 0xF0), State(2)),
    **dict.fromkeys(range(0xF1, 0xF4), State(3)),
    0xC2: State(1, range(0xA0, 0xC0)),
    0xE0: State(2, range(0xA0, 0xC0)),
    0xED: State(2, range(0x80, 0xA0)),
    0xF0: State(3, range(0x90, 0xC0)),
    0xF4: State(3, range(0x80, 0x90)),
}
STATES = list(dict.fromkeys(_AFTER_FIRST.values()))  # BETWEEN is number 0
_NOT_WHOLE_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")


def _follow(state: State, spelling: bytes) -> tuple[State, bool]:
    """The state after these bytes, and whether they may follow. A wrong byte is skipped."""
    valid = True
    for byte in spelling:
        if state.owed and byte in state.next_bytes:
            state = State(state.owed - 1)
        else:
            valid &= not state.owed and byte in _AFTER_FIRST
            state = _AFTER_FIRST.get(byte, BETWEEN)
    return state, valid


@dataclass(frozen=True)
class Transitions:
    """What each token does in each state."""

    after: Tensor  # (states, vocabulary): the next state
    forbidden: Tensor  # (tokens left after this one, states, vocabulary)
    never_between: Tensor  # the ids forbidden between characters, far from the limit
    may_owe: Tensor  # (vocabulary,): whether a hypothesis that ends in it can owe bytes

    @classmethod
    def of(
        cls, spellings: Sequence[bytes], unwritable: Sequence[int], backend: Backend
    ) -> "Transitions":
        after = np.zeros((len(STATES), len(spellings)), np.int64)
        valid = np.zeros(after.shape, bool)
        valid[0] = True
        for token, spelling in enumerate(spellings):
            if _NOT_WHOLE_TEXT.search(spelling.decode(errors="surrogateescape")):
                for number, state in enumerate(STATES):
                    following, valid[number, token] = _follow(state, spelling)
                    after[number, token] = STATES.index(following)
        valid[:, list(unwritable)] = False
        owed = np.array([state.owed for state in STATES])[after]
        forbidden = np.array([~valid | (owed > left) for left in range(MOST_OWED + 1)])
        tables = after, forbidden, np.flatnonzero(~valid[0]), after.any(0)
        return cls(*(backend.send(torch.from_numpy(table)) for table in tables))


@dataclass
class ValidText:
    """A character that is begun is finished, by the limit at the latest. No token is unwritable."""

    transitions: Transitions
    limits: Limits
    may_look: bool  # whether the host can read a result without waiting for the device

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        table = self.transitions
        if self.may_look and not self._has_work(live):
            log_probs.index_fill_(2, table.never_between, -torch.inf)
            return
        # An unfinished character lies within the last few tokens, so no state needs keeping.
        states = live.tokens.new_zeros(live.tokens.shape[:2])
        for tokens in live.tokens[:, :, -MOST_OWED:].unbind(2):
            states = table.after[states, tokens]
        left = (self.limits.of(live) - (live.step + 1)).clamp(0, MOST_OWED)
        if self.may_look:  # most hypotheses are still spared the pass over the whole vocabulary
            rows, places = ((states > 0) | (left < MOST_OWED)[:, None]).nonzero().unbind(1)
            forbidden = table.forbidden[left[rows], states[rows, places]]
            restricted = log_probs[rows, places].masked_fill_(forbidden, -torch.inf)
            log_probs.index_fill_(2, table.never_between, -torch.inf)
            log_probs[rows, places] = restricted
        else:
            log_probs.masked_fill_(table.forbidden[left[:, None], states], -torch.inf)

    def _has_work(self, live: Live) -> bool:
        if live.step + MOST_OWED >= self.limits.least:
            return True
        return live.step > 0 and bool(self.transitions.may_owe.take(live.tokens[:, :, -1]).any())
