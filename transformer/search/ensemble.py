"""Several predictors as one: the mean of their probabilities."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..model.batch import Batch, Side
from ..model.interface import Decoding, Predictor


def _mean(log_probs: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(log_probs)).logsumexp(0) - math.log(len(log_probs))


@dataclass
class Ensemble:
    members: Sequence[Predictor]

    @property
    def max_positions(self) -> int | None:
        return min(filter(None, (member.max_positions for member in self.members)), default=None)

    def positions_before_target(self, source_lengths: Sequence[Any]) -> Any:
        return self.members[0].positions_before_target(source_lengths)  # they share their prompts

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding:
        return _JointDecoding([member.begin(sources, width) for member in self.members])

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        return map(_mean, zip(*(member.log_probs(batch) for member in self.members), strict=True))


@dataclass
class _JointDecoding:
    members: list[Decoding]

    def step(self, tokens: Tensor) -> Tensor:
        return _mean([member.step(tokens) for member in self.members])

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        for member in self.members:
            member.reorder(sentences, parents)
