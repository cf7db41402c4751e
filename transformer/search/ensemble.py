"""An ensemble: several predictors that act as one, with the mean of their probabilities."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..model.batch import Batch, Side
from ..model.interface import Decoding, Predictor


def _log_of_mean(log_probs: Sequence[Tensor]) -> Tensor:
    """Average distributions that are given, and returned, as log-probabilities."""
    return torch.stack(list(log_probs)).logsumexp(0) - math.log(len(log_probs))


@dataclass
class Ensemble:
    """A `Predictor` made of others, which must share their vocabularies."""

    members: Sequence[Predictor]

    @property
    def max_positions(self) -> int | None:
        limits = [member.max_positions for member in self.members if member.max_positions]
        return min(limits, default=None)

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return self.members[0].positions_before_target(source_lengths)  # they share their prompts

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        return _JointDecoding([member.begin(sources, width) for member in self.members])

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        chunks_of_members = [member.log_probs(batch) for member in self.members]
        return map(_log_of_mean, zip(*chunks_of_members, strict=True))


@dataclass
class _JointDecoding:
    """A `Decoding` that keeps those of all members in step."""

    members: list[Decoding]

    def step(self, tokens: Tensor) -> Tensor:
        return _log_of_mean([member.step(tokens) for member in self.members])

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        for member in self.members:
            member.reorder(sentences, parents)
