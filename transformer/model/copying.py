"""Copying tokens from the inputs, by a pointer with a sentinel (Merity et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .batch import Layout

CONTEXT = 3  # how many of the latest target tokens the pointer looks for in the inputs
CONTINUATION_PRIOR = 2.0  # the bonus for each of them that is found, before anything is learned
TINY = 1e-37  # keeps a logarithm finite
# What stands for the tokens before a sequence's start. They differ, so that they never match.
BEFORE_INPUT = -1
BEFORE_TARGET = -2


class CopySources(NamedTuple):
    """What can be copied: all inputs of each sentence, one after another."""

    ids: Tensor  # (sentences, inputs)
    preceding: Tensor  # (sentences, inputs, CONTEXT): the ids before each token, the nearest first
    keys: Tensor  # (sentences, inputs, dim)
    bias: Tensor  # (sentences, inputs); -inf at padding


class CopyScores(NamedTuple):
    """Where each prediction points.

    The methods take the output layer's `log_probs` (..., vocabulary).
    """

    sentinel: Tensor  # (..., 1): the score for not copying
    scores: Tensor  # (..., inputs)
    trust: Tensor  # (..., 1): the weight of an input token's log-probability in its score
    ids: Tensor  # (..., inputs)

    def attention(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the probability of generating (..., 1), and of copying each input token."""
        scores = self.scores + self.trust * log_probs.gather(-1, self.ids)
        probs = torch.cat([self.sentinel, scores], -1).softmax(-1)
        return probs[..., :1], probs[..., 1:]

    def mixed(self, log_probs: Tensor) -> Tensor:
        """Return the log-probabilities of generating or copying each token of the vocabulary."""
        generate, copy = self.attention(log_probs)
        return ((log_probs.exp() * generate).scatter_add_(-1, self.ids, copy) + TINY).log()

    def mixed_at(self, log_probs: Tensor, labels: Tensor) -> Tensor:
        """Return `mixed(log_probs)` at `labels` (..., 1) alone."""
        generate, copy = self.attention(log_probs)
        copied = (copy * (self.ids == labels)).sum(-1, keepdim=True)
        return (log_probs.gather(-1, labels).exp() * generate + copied + TINY).log()


def recent_ids(ids: Tensor, skip: int, filler: int) -> Tensor:
    """Return the `CONTEXT` ids up to each position, the nearest first: (sentences, time, CONTEXT).

    Args:
        ids: (sentences, time).
        skip: 0 to begin with the position's own id, 1 to begin with the one before.
        filler: The id of positions before the start.
    """
    padded = functional.pad(ids, (CONTEXT - 1 + skip, -skip), value=filler)
    return padded.unfold(1, CONTEXT, 1).flip(2)


class Pointer(nn.Module):
    """One attention over the inputs and a sentinel, whose share is left to the vocabulary.

    An input token gets a bonus if the tokens before it are the ones just written. A model could
    learn that by itself, but a small one takes many epochs to.
    """

    stateless = True

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(dim, dim, bias=False)
        self.key = nn.Linear(dim, dim, bias=False)
        self.controls = nn.Linear(dim, 2 + CONTEXT, bias=False)  # sentinel, trust and the bonuses

    def copy_sources(self, inputs: Sequence[tuple[Tensor, Tensor, Layout]]) -> CopySources:
        """Join the inputs, each given as ids (time, batch), states (time, batch, dim), layout."""
        parts = []
        for ids, states, layout in inputs:
            padded_ids = layout.to_padded(ids).T
            keys = layout.to_padded(self.key(states)).transpose(0, 1)
            preceding = recent_ids(padded_ids, skip=1, filler=BEFORE_INPUT)
            parts.append(CopySources(padded_ids, preceding, keys, layout.bias[:, 0, 0]))
        return CopySources(*(torch.cat(field, 1) for field in zip(*parts, strict=True)))

    def forward(self, states: Tensor, written: Tensor, sources: CopySources) -> CopyScores:
        """Score the inputs for `states` (sentences, queries, dim), given their `recent_ids`."""
        scores = (self.query(states) @ sources.keys.mT).float() / states.shape[2] ** 0.5
        sentinel, trust, *bonuses = self.controls(states).float().split(1, dim=2)
        continues = None  # (sentences, queries, inputs): whether all ids so far back are equal
        for distance, bonus in enumerate(bonuses):
            equal = written[:, :, None, distance] == sources.preceding[:, None, :, distance]
            continues = equal if continues is None else continues & equal
            scores = scores + continues * (bonus + CONTINUATION_PRIOR)
        ids = sources.ids[:, None].expand_as(scores)
        return CopyScores(sentinel, scores + sources.bias[:, None], 2 * trust.sigmoid(), ids)
