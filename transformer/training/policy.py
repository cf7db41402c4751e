"""The rule for "step now, go on, or discard"."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Verdict:
    accepted: bool = True
    details: dict[str, Any] = field(default_factory=dict)  # for the update's row in the metrics


class Policy:
    """The plain rule: accumulate up to `train.update_tokens`, then step.

    An attempt may be abandoned or made again, so only `conclude` may change what `state` returns.
    """

    watches = False  # whether `has_enough` looks at the gradients, and so must wait for them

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
