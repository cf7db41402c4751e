"""The gate's published rule: end an update when more batches stop settling its direction.

After Xu, van Genabith, Xiong and Liu, "Dynamically Adjusting Transformer Batch Size by Monitoring
Gradient Direction Change" (ACL 2020). docs/gate.md states the rule.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .gate import Gate
from .policy import Verdict


class PublishedGate(Gate):
    """Steps once new batches turn the gradient no less than earlier ones did."""

    @cached_property
    def scores(self) -> dict[str, float]:
        """By layer: how far its angles fall within an update. High ones are watched more often."""
        return dict.fromkeys(self.layers, 0.0)

    def layer_probabilities(self) -> list[float]:
        odds = np.exp(list(self.scores.values()))
        return (odds / odds.sum()).tolist()

    def reason_to_end(self) -> str | None:
        smallest = math.inf
        setbacks = 0  # angles that were not a new minimum
        for angle in self.angles:
            if angle >= self.config.alpha * smallest:
                return "alpha"
            if angle >= smallest:
                setbacks += 1
            smallest = min(smallest, angle)
        return "patience" if setbacks >= self.config.patience else None

    def conclude(self, finite: bool) -> Verdict:
        """Update the watched layer's score, and discard an update whose last angle is too wide."""
        if finite and self.ended in ("alpha", "patience"):
            self._update_score()
        accepted = not self.angles or self.angles[-1] <= self.config.max_angle
        return Verdict(accepted, self.details())

    def summary(self) -> str:
        scores = ", ".join(f"{name} {score:.3f}" for name, score in self.scores.items())
        return f"gate layer scores: {scores}"

    def state(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def restore(self, state: dict[str, Any]) -> None:
        self.scores.update({name: state["scores"][name] for name in self.layers})

    def _update_score(self) -> None:
        largest = max(self.angles)
        relative_fall = (largest - min(self.angles)) / largest if largest else 0.0
        decay = 0.5 ** (1 / self.config.half_life)
        self.scores[self.layer] = decay * self.scores[self.layer] + (1 - decay) * relative_fall
