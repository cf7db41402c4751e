"""All that search and training know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import DropoutConfig
from ..data.batch import Batch, Side
from ..text.vocabulary import Vocabularies

SCORED_ROWS = 256  # target positions projected onto the vocabulary at once


class Decoding(Protocol):
    """The state of a search over a batch. Each sentence has `width` hypotheses, at first one."""

    def step(self, tokens: Tensor) -> Tensor:
        """Extend by `tokens` (sentences, width); return log-probabilities of the next token.

        The result is (sentences, width, vocabulary), and the caller may overwrite it.
        """

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        """Keep `sentences` in that order (None: all), to continue `parents` (kept, width)."""


class Predictor(Protocol):
    """What search and scoring need: a network, or an ensemble of them."""

    @property
    def max_positions(self) -> int | None: ...

    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding: ...

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        """The distributions at the real target positions, row by row, in chunks."""


class Network(nn.Module, ABC):
    """A trainable predictor. `settings` is JSON that, with the vocabularies, fixes its shape."""

    kind: ClassVar[str]
    max_positions: int | None = None
    # Small, and on a plain CPU it draws only on `fast.randomness`; see lanes.py.
    suits_lanes = False

    def __init__(self, settings: dict[str, Any], vocabularies: Vocabularies) -> None:
        super().__init__()
        self.settings, self.vocabularies = settings, vocabularies

    @classmethod
    @abstractmethod
    def with_dropout(cls, settings: dict[str, Any], dropout: DropoutConfig) -> dict[str, Any]:
        """The settings of the same shape with other dropout rates."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The decoder's output before the projection: (batch, time, dim)."""

    @abstractmethod
    def projection(self) -> tuple[Tensor, Tensor | None]:
        """The output weight (vocabulary, dim) and its bias, if it has one."""

    @abstractmethod
    def layers(self) -> dict[str, nn.Module]:
        """The encoder and decoder layers, by name."""

    @abstractmethod
    def begin(self, sources: tuple[Side, ...], width: int) -> Decoding: ...

    def predict(self, hidden: Tensor) -> Tensor:
        logits = functional.linear(hidden, *self.projection()).float()
        return torch.log_softmax(logits, -1, out=logits)

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        for hidden in self(batch)[batch.target.mask].split(SCORED_ROWS):
            yield self.predict(hidden)

    def weights(self) -> dict[str, Tensor]:
        """Every stored tensor, a tied one under its first name only."""
        named = self.state_dict(keep_vars=True)
        first_names = {id(tensor): name for name, tensor in reversed(named.items())}
        return {name: t.detach() for name, t in named.items() if first_names[id(t)] == name}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        for name, tensor in self.weights().items():
            tensor.copy_(weights[name])


def forced_scores(predictor: Predictor, batch: Batch) -> tuple[Tensor, Tensor]:
    """For each example: its target's log-probability, and how many tokens are not the likeliest."""
    mask = batch.target.mask
    labels, done, picked, wrong = batch.target.ids[mask], 0, [], []
    for log_probs in predictor.log_probs(batch):
        picked.append(log_probs.gather(1, labels[done : done + len(log_probs), None])[:, 0])
        wrong.append(~(picked[-1] >= log_probs.amax(1)))
        done += len(log_probs)
    grid = torch.zeros((2, *mask.shape), dtype=torch.float64, device=mask.device)
    grid[0][mask], grid[1][mask] = torch.cat(picked).double(), torch.cat(wrong).double()
    return grid[0].sum(1), grid[1].sum(1)
