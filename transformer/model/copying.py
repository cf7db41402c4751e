"""Copying tokens from the inputs, by a pointer with a sentinel (Merity et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batch import Layout

CONTEXT = 3  # the latest target tokens that the pointer looks for in the inputs
CONTINUATION_PRIOR = 2.0  # for each of them that is found, before anything is learned
TINY = 1e-37  # keeps a logarithm finite


class Originals(NamedTuple):
    """What can be copied: all inputs of a sentence, one after another."""

    ids: Tensor  # (sentences, places)
    before: Tensor  # (sentences, places, CONTEXT): the ids before each, the nearest first
    keys: Tensor  # (sentences, places, dim)
    bias: Tensor  # (sentences, places); -inf at padding


class Copies(NamedTuple):
    """Where each prediction points. Mixing needs the vocabulary's `log_probs` (..., vocabulary)."""

    sentinel: Tensor  # (..., 1): the score for not copying
    scores: Tensor  # (..., places)
    trust: Tensor  # (..., 1): how much a place gains by the vocabulary's opinion of its token
    ids: Tensor  # (..., places)

    def shares(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """The gate (..., 1), which is the vocabulary's, and each place's. They sum to one."""
        scores = self.scores + self.trust * log_probs.gather(-1, self.ids)
        shares = torch.cat([self.sentinel, scores], -1).softmax(-1)
        return shares[..., :1], shares[..., 1:]

    def mixed(self, log_probs: Tensor) -> Tensor:
        gate, weights = self.shares(log_probs)
        return ((log_probs.exp() * gate).scatter_add_(-1, self.ids, weights) + TINY).log()

    def mixed_at(self, log_probs: Tensor, labels: Tensor) -> Tensor:
        """`mixed(log_probs)` at `labels` (..., 1) alone."""
        gate, weights = self.shares(log_probs)
        copied = (weights * (self.ids == labels)).sum(-1, keepdim=True)
        return (log_probs.gather(-1, labels).exp() * gate + copied + TINY).log()


def latest(ids: Tensor, skip: int, filler: int) -> Tensor:
    """From (sentences, time): at each place, `CONTEXT` ids going back, without the first `skip`."""
    padded = functional.pad(ids, (CONTEXT - 1 + skip, -skip), value=filler)
    return padded.unfold(1, CONTEXT, 1).flip(2)


class Pointer(nn.Module):
    """One attention over the inputs and a sentinel, whose share is left to the vocabulary.

    A place gains if the tokens before it are the ones just written. A model could learn that
    by itself, but a small one takes many epochs to.
    """

    stateless = True

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(dim, dim, bias=False)
        self.key = nn.Linear(dim, dim, bias=False)
        self.controls = nn.Linear(dim, 2 + CONTEXT, bias=False)  # the sentinel, trust, each gain

    def originals(self, inputs: Sequence[tuple[Tensor, Tensor, Layout]]) -> Originals:
        """From each input's ids (time, batch), its states (time, batch, dim) and its layout."""
        parts = []
        for ids, states, layout in inputs:
            spread, keys = layout.spread(ids).T, layout.spread(self.key(states)).transpose(0, 1)
            parts.append((spread, latest(spread, 1, -1), keys, layout.bias[:, 0, 0]))
        return Originals(*(torch.cat(each, 1) for each in zip(*parts, strict=True)))

    def forward(self, states: Tensor, written: Tensor, originals: Originals) -> Copies:
        """`states` are (sentences, queries, dim), and `written` has the `latest` ids of each."""
        scores = (self.query(states) @ originals.keys.mT).float() / states.shape[2] ** 0.5
        sentinel, trust, *gains = self.controls(states).float().split(1, dim=2)
        agree = None
        for back, gain in enumerate(gains):
            same = written[:, :, None, back] == originals.before[:, None, :, back]
            agree = same if agree is None else agree & same
            scores = scores + agree * (gain + CONTINUATION_PRIOR)
        ids = originals.ids[:, None].expand_as(scores)
        return Copies(sentinel, scores + originals.bias[:, None], 2 * trust.sigmoid(), ids)
