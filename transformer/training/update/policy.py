"""The rule for "step now, go on, or discard"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Verdict:
    accepted: bool = True
    details: dict[str, Any] = field(default_factory=dict)  # for the update's row in the metrics


class Policy:
    """The plain rule: accumulate up to `train.update_tokens`, then step.

    An attempt may be abandoned or made again, so only `conclude` may change what `state` returns.
    """

    def __init__(
        self, layers: Mapping[str, nn.Module], sum_over_ranks: Callable[[Tensor], Tensor], seed: int
    ) -> None:
        """The `grad`s in `layers` are this rank's sums so far. All ranks must decide alike."""
        self.layers, self.sum_over_ranks, self.seed = layers, sum_over_ranks, seed

    @property
    def watches(self) -> bool:
        """Whether it may end an update early, and so must be asked after each round."""
        return type(self).has_enough is not Policy.has_enough

    def begin(self, position: int) -> None:
        """An attempt at an update starts at this position of the stream."""

    def has_enough(self) -> bool:
        """Asked after each round of batches, on every rank: end the update before the threshold?"""
        return False

    def conclude(self, finite: bool) -> Verdict:
        return Verdict()

    def summary(self) -> str | None:
        """A line for the log."""
        return None

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass
