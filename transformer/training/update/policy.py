"""The rule for "step now, go on, or discard"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Verdict:
    """A policy's decision on an update: apply it, or discard its gradients."""

    accepted: bool = True
    details: dict[str, Any] = field(default_factory=dict)  # for the update's row in the metrics


class Policy:
    """The plain rule: accumulate up to `train.update_tokens`, then step.

    An attempt may be abandoned or made again, so only `conclude` may change what `state` returns.
    """

    def __init__(
        self, layers: Mapping[str, nn.Module], sum_over_ranks: Callable[[Tensor], Tensor], seed: int
    ) -> None:
        """Keep what a policy may base its decisions on. All ranks must decide alike.

        Args:
            layers: The network's layers by name. Their `grad`s are this rank's sums so far.
            sum_over_ranks: Adds up a tensor over all ranks, in place, and returns it.
            seed: The run's seed.
        """
        self.layers = layers
        self.sum_over_ranks = sum_over_ranks
        self.seed = seed

    @property
    def watches(self) -> bool:
        """Whether it may end an update early, and so must be asked after each round."""
        return type(self).has_enough is not Policy.has_enough

    def begin(self, position: int) -> None:
        """Start an attempt at an update, whose first batch is at this position of the stream."""

    def has_enough(self) -> bool:
        """Return whether to end the update early. Every rank is asked after each round."""
        return False

    def conclude(self, finite: bool) -> Verdict:
        """Accept or discard the update. If it is not `finite`, it is skipped either way."""
        return Verdict()

    def rate_factor(self, tokens: int) -> float:
        """Return what to multiply the learning rate by, for an update that ended at this size."""
        return 1.0

    def summary(self) -> str | None:
        """Return a line for the log, at each validation."""
        return None

    def state(self) -> dict[str, Any]:
        """Return what a resumed run needs, as values that JSON can hold."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` returned."""
