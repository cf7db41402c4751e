"""The interface between the training loop and what it trains.

A task makes the model, turns stored batches into tensors, supplies the loss, and scores dev and
test sets. It also brings its own rules for `auto`, its checks of the settings, and any work that
must be done between updates. No other layer asks which task it has.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..backends import Backend
from ..backends.executor import Packing
from ..config import Config
from ..data.dataset import DataSet, Split
from ..data.sequences import Sequences
from ..data.stream import BatchEditor
from ..model.batch import AnyBatch
from ..model.file import Model
from ..model.info import ModelInfo
from ..model.interface import Network
from ..model.objective import Objective
from ..storage.hdf5 import Reader, Writer
from .auto import Choice, Settings

Measurements = dict[str, Any]  # what one rank found on a dev or test set, as JSON


@dataclass(frozen=True)
class Evaluation:
    """The result of scoring a model on one dev or test set."""

    name: str
    scores: dict[str, Any]  # for the row in the metrics; `loss` is among them
    summary: str  # for the log
    hypotheses: list[str]
    warnings: Sequence[str] = ()


class Share(NamedTuple):
    """The part of some work that falls to one rank: every n-th example, or every n-th batch."""

    rank: int
    ranks: int
    check_stop: Callable[[], None]  # to call often; it raises `Stopped` after a signal

    @property
    def items(self) -> slice:
        """Selects this rank's items from all."""
        return slice(self.rank, None, self.ranks)


def hypotheses_in_order(measurements: list[Measurements]) -> list[str]:
    """Interleave the `hypotheses` of all ranks, which gives them the order of their set."""
    hypotheses = [""] * sum(len(part["hypotheses"]) for part in measurements)
    for rank, part in enumerate(measurements):
        hypotheses[rank :: len(measurements)] = part["hypotheses"]
    return hypotheses


class PeriodicWork(Protocol):
    """Work between updates that changes the batches to come. Its result is part of the state."""

    description: str  # for the log, such as "indexing the memory"

    def due(self, updates: int) -> bool:
        """Whether it must be done before the update that follows so many."""

    def compute(self, network: Network, backend: Backend, share: Share) -> dict[str, np.ndarray]:
        """Do one rank's share, and change nothing yet. The ranks' arrays are then summed."""

    def apply(self, sums: dict[str, np.ndarray], updates: int) -> None:
        """Put the result of all ranks into effect."""

    def save(self, file: Writer) -> None:
        """Add the result to a state."""

    def restore(self, file: Reader) -> None:
        """Take the result back from a state."""


class Task(ABC):
    """What a run learns from its data.

    Args:
        config: The settings of the run.
        data: The data set, which stays open for as long as the task is used.
    """

    unit: str  # what `count` counts, for the log
    writes_text: ClassVar[bool] = False
    lower_is_better: ClassVar[tuple[str, ...]] = ("loss",)  # of the validation metrics
    # Of the sections of the settings that only some tasks read, those that this one does not.
    unused_sections: ClassVar[tuple[str, ...]] = ("decode", "memory")

    def __init__(self, config: Config, data: DataSet) -> None:
        self.config = config
        self.data = data

    # Before there is a model.

    @classmethod
    @abstractmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        """Choose settings for the preset `auto`. They adapt to those that the user has set."""

    @classmethod
    def best_choices(cls, data: DataSet, auto: Config, user_settings: Settings) -> list[Choice]:
        """Choose what the preset `best` changes in the settings that `auto` would run with."""
        return []

    @classmethod
    @abstractmethod
    def check_settings(cls, config: Config) -> None:
        """Refuse settings that cannot work for this task, before the run writes anything."""

    @classmethod
    def accepts(cls, data_task: str, network_task: str) -> bool:
        """Whether it can train a network made for `network_task` on data made for `data_task`."""
        return data_task == network_task

    @abstractmethod
    def new_model(self, start: Model | None) -> Model:
        """Make the model of a new run: fresh, or from `start`, the one to fine-tune."""

    def warnings(self, model: Model) -> Iterator[str]:
        """Describe what is allowed but unlikely to be meant, at the start of a run."""
        for section in self.unused_sections:
            if getattr(self.config, section) != getattr(Config(), section):
                yield f"the settings under {section} have no effect on this task"

    # Training.

    @abstractmethod
    def count(self, tokens: np.ndarray, examples: int) -> int:
        """Count the terms in a batch's loss, which `train.update_tokens` counts too.

        Args:
            tokens: The number of tokens in each stored side of the batch.
            examples: The number of its examples.
        """

    @abstractmethod
    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> AnyBatch:
        """Turn stored sides into tensors: padded, or with `packing`, laid end to end."""

    @abstractmethod
    def loss(self, network: Network) -> Objective:
        """Put the network together with the losses that training minimises."""

    def lr_multipliers(self, network: Network) -> dict[str, float]:
        """Give the defaults of `optim.lr_multipliers`, by patterns of parameter names."""
        return {}

    def batch_editor(self, network: Network) -> BatchEditor | None:
        """Give a function that adds to each training batch what the data set does not store."""
        return None

    def periodic_work(self, network: Network) -> list[PeriodicWork]:
        """List what must be done between updates. It is called once in a run."""
        return []

    def trained_model(self, network: Network, info: ModelInfo) -> Model:
        """Put together the model to validate and to save."""
        return Model(network, info)

    # Validation.

    @abstractmethod
    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        """Run the model on one rank's share of a set. `final` is true for a test set."""

    @abstractmethod
    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        """Combine the measurements of all ranks into scores."""

    def score(self, evaluation: Evaluation) -> float:
        """Give the value that chooses the best model, signed so that higher is better."""
        metric = self.config.validation.metric
        value = float(evaluation.scores[metric])
        return -value if metric in self.lower_is_better else value
