"""All that the training loop knows about what it trains."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import nn

from ..backends import Backend
from ..backends.executor import Packing
from ..data.dataset import Split
from ..data.sequences import Sequences
from ..model.batch import Batch
from ..model.file import Model
from ..model.interface import Network


@dataclass(frozen=True)
class Evaluation:
    name: str
    scores: dict[str, Any]  # for the row in the metrics; `loss` is among them
    summary: str  # for the log
    hypotheses: list[str]
    warnings: Sequence[str] = ()


class Share(NamedTuple):
    """The part of an evaluation that falls to one rank."""

    rank: int
    ranks: int
    check_stop: Callable[[], None]  # to call often; it raises `Stopped` after a signal


def texts_in_order(findings: list[dict[str, Any]]) -> list[str]:
    """The `texts` of all ranks, of which each has taken every n-th example."""
    texts = [""] * sum(len(each["texts"]) for each in findings)
    for rank, each in enumerate(findings):
        texts[rank :: len(findings)] = each["texts"]
    return texts


class Task(Protocol):
    unit: str  # what `count` counts, for the log

    def new_model(self, start: Model | None) -> Model:
        """The model of a new run: fresh, or made from the one to fine-tune."""

    def count(self, tokens: np.ndarray, examples: int) -> int:
        """The terms in the loss of a batch whose sides have so many tokens. Updates count these."""

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        """Padded, or packed end to end."""

    def loss(self, network: Network) -> nn.Module:
        """A module around the network that turns a batch into its summed loss."""

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> dict[str, Any]:
        """One rank's findings, as JSON. `final` is true for a test set."""

    def evaluation(self, model: Model, split: Split, findings: list[dict[str, Any]]) -> Evaluation:
        """Combine the findings of all ranks."""

    def merit(self, evaluation: Evaluation) -> float:
        """What chooses the best model. More is better."""

    def pitfalls(self, model: Model) -> Iterator[str]:
        """What is allowed, but unlikely to be meant."""
