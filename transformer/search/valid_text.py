"""Keeps search to valid UTF-8 without control characters, where pieces are bytes of characters.

A hypothesis is in one of a few states: between characters, or lacking some bytes of one. Tables
say which state each token leads to, and which tokens each state forbids.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .rules import LengthLimits
from .search import Live

MAX_CONTINUATION_BYTES = 3  # of a character, after its first byte


class State(NamedTuple):
    """How far the current character has got."""

    missing_bytes: int
    next_bytes: range = range(0x80, 0xC0)


BETWEEN_CHARACTERS = State(0)
# The narrow ranges exclude the controls from U+0080, overlong forms, surrogates, and what lies
# beyond Unicode.
_STATE_AFTER_FIRST_BYTE = {
    **dict.fromkeys(range(0x20, 0x7F), BETWEEN_CHARACTERS),
    **dict.fromkeys(range(0xC3, 0xE0), State(1)),
    **dict.fromkeys(range(0xE1, 0xF0), State(2)),
    **dict.fromkeys(range(0xF1, 0xF4), State(3)),
    0xC2: State(1, range(0xA0, 0xC0)),
    0xE0: State(2, range(0xA0, 0xC0)),
    0xED: State(2, range(0x80, 0xA0)),
    0xF0: State(3, range(0x90, 0xC0)),
    0xF4: State(3, range(0x80, 0x90)),
}
STATES = list(dict.fromkeys(_STATE_AFTER_FIRST_BYTE.values()))  # BETWEEN_CHARACTERS is number 0
_CONTROL_OR_STRAY_BYTE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")


def _follow(state: State, spelling: bytes) -> tuple[State, bool]:
    """Return the state after these bytes, and whether they may follow. A wrong byte is skipped."""
    is_valid = True
    for byte in spelling:
        if state.missing_bytes and byte in state.next_bytes:
            state = State(state.missing_bytes - 1)
            continue
        if state.missing_bytes or byte not in _STATE_AFTER_FIRST_BYTE:
            is_valid = False
        state = _STATE_AFTER_FIRST_BYTE.get(byte, BETWEEN_CHARACTERS)
    return state, is_valid


@dataclass(frozen=True)
class Transitions:
    """What each token does in each state."""

    next_state: Tensor  # (states, vocabulary)
    forbidden: Tensor  # (tokens left after this one, states, vocabulary)
    forbidden_between: Tensor  # the ids that are forbidden between characters, far from the limit
    may_be_partial: Tensor  # (vocabulary,): whether a character can be unfinished after the token

    @classmethod
    def of(cls, spellings: Sequence[bytes], unwritable: Sequence[int], backend: Backend) -> Self:
        """Build the tables of a vocabulary, on the device.

        Args:
            spellings: The bytes of each token.
            unwritable: Tokens that are always forbidden, such as padding.
            backend: The device.
        """
        # A token of whole characters is valid between characters only, and stays there.
        next_state = np.zeros((len(STATES), len(spellings)), np.int64)
        is_valid = np.zeros(next_state.shape, bool)
        is_valid[0] = True
        for token, spelling in enumerate(spellings):
            if _CONTROL_OR_STRAY_BYTE.search(spelling.decode(errors="surrogateescape")):
                for number, state in enumerate(STATES):
                    following, is_valid[number, token] = _follow(state, spelling)
                    next_state[number, token] = STATES.index(following)
        is_valid[:, list(unwritable)] = False

        missing_bytes = np.array([state.missing_bytes for state in STATES])[next_state]
        forbidden = [
            ~is_valid | (missing_bytes > tokens_left)
            for tokens_left in range(MAX_CONTINUATION_BYTES + 1)
        ]
        return cls(
            next_state=backend.send(torch.from_numpy(next_state)),
            forbidden=backend.send(torch.from_numpy(np.array(forbidden))),
            forbidden_between=backend.send(torch.from_numpy(np.flatnonzero(~is_valid[0]))),
            may_be_partial=backend.send(torch.from_numpy(next_state.any(0))),
        )


@dataclass
class ValidText:
    """A rule: a character that is begun is finished, by the length limit at the latest."""

    transitions: Transitions
    limits: LengthLimits
    host_can_read: bool  # whether the host can read a result without waiting for the device

    def __call__(self, log_probs: Tensor, live: Live) -> None:
        transitions = self.transitions
        if self.host_can_read and self._all_are_between_characters(live):
            log_probs.index_fill_(2, transitions.forbidden_between, -torch.inf)
            return

        # An unfinished character lies within the last few tokens, so no state needs keeping.
        states = live.tokens.new_zeros(live.tokens.shape[:2])  # (sentences, width)
        for tokens in live.tokens[:, :, -MAX_CONTINUATION_BYTES:].unbind(2):
            states = transitions.next_state[states, tokens]
        tokens_left = (self.limits.of(live) - (live.step + 1)).clamp(0, MAX_CONTINUATION_BYTES)
        if not self.host_can_read:
            log_probs.masked_fill_(transitions.forbidden[tokens_left[:, None], states], -torch.inf)
            return

        # Most hypotheses are still spared the pass over the whole vocabulary.
        near_limit = tokens_left < MAX_CONTINUATION_BYTES
        rows, slots = ((states > 0) | near_limit[:, None]).nonzero().unbind(1)
        forbidden = transitions.forbidden[tokens_left[rows], states[rows, slots]]
        restricted = log_probs[rows, slots].masked_fill_(forbidden, -torch.inf)
        log_probs.index_fill_(2, transitions.forbidden_between, -torch.inf)
        log_probs[rows, slots] = restricted

    def _all_are_between_characters(self, live: Live) -> bool:
        """Tell whether that is certain, and whether all are far from their limits too."""
        if live.step + MAX_CONTINUATION_BYTES >= self.limits.shortest:
            return False
        if live.step == 0:
            return True
        return not self.transitions.may_be_partial.take(live.tokens[:, :, -1]).any()
