"""Ending an update when more batches stop settling the gradient's direction.

After Xu, van Genabith, Xiong and Liu, "Dynamically Adjusting Transformer Batch Size by Monitoring
Gradient Direction Change" (ACL 2020). docs/gate.md states the rules.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...config import GateConfig
from ...errors import InputError
from ...seeds import SeedStream, generator_for
from .policy import Policy, Verdict


def angle_between(before: Tensor, after: Tensor) -> float | None:
    """Return the angle in degrees between two vectors, whatever their common scale.

    It is None if `before` is zero or equals `after`, and NaN if either is not finite.
    """
    # From the change rather than the cosine, which loses small angles to rounding.
    change = after - before
    products = torch.stack([before @ before, before @ change, change @ change])
    before_squared, overlap, change_squared = products.tolist()
    if not math.isfinite(before_squared + change_squared):
        return math.nan
    if not before_squared or not change_squared:
        return None
    # The parts of `after` along and across `before`, both times the length of `before`.
    along = before_squared + overlap
    across = math.sqrt(max(0.0, before_squared * change_squared - overlap**2))
    if not along and not across:  # the change cancelled the sum
        return 180.0
    return math.degrees(math.atan2(across, along))


class Gate(Policy):
    """Watches one layer in each update, and steps once new batches turn its gradient no less."""

    def __init__(
        self,
        config: GateConfig,
        layers: Mapping[str, nn.Module],
        sum_over_ranks: Callable[[Tensor], Tensor],
        seed: int,
    ) -> None:
        trainable_layers = {
            name: layer
            for name, layer in layers.items()
            if any(weight.requires_grad for weight in layer.parameters())
        }
        if not trainable_layers:
            raise InputError("the gate watches a layer's gradient, but optim.freeze leaves none")
        super().__init__(trainable_layers, sum_over_ranks, seed)
        self.config = config
        # A layer whose angles fall far within an update scores high, and is watched more often.
        self.scores = dict.fromkeys(self.layers, 0.0)
        self.begin(0)

    def begin(self, position: int) -> None:
        """Draw the layer to watch, by a softmax over the scores."""
        odds = np.exp(list(self.scores.values()))
        generator = generator_for(self.seed, SeedStream.GATE_LAYER, position)
        index = generator.choice(len(odds), p=odds / odds.sum())
        self.layer = list(self.layers)[index]
        self.angles: list[float] = []
        self.setbacks = 0  # angles that were not a new minimum
        self.ended = "cap"  # why the update ended; this stands unless a rule ends it first
        self._previous_gradient: Tensor | None = None

    def has_enough(self) -> bool:
        """Measure how far the last round turned the gradient, and apply the stop rules."""
        angle = self._next_angle()
        if angle is None:
            return False
        if math.isnan(angle):
            self.ended = "non-finite"
            return True
        smallest = min(self.angles, default=math.inf)
        self.angles.append(angle)
        if angle >= smallest:
            self.setbacks += 1
        if angle >= self.config.alpha * smallest:
            self.ended = "alpha"
        elif self.setbacks >= self.config.patience:
            self.ended = "patience"
        return self.ended != "cap"

    def conclude(self, finite: bool) -> Verdict:
        """Update the watched layer's score, and discard an update whose last angle is too wide."""
        if finite and self.ended in ("alpha", "patience"):
            self._update_score()
        accepted = not self.angles or self.angles[-1] <= self.config.max_angle
        angles = [round(angle, 3) for angle in self.angles]
        return Verdict(accepted, {"layer": self.layer, "angles": angles, "ended": self.ended})

    def summary(self) -> str:
        scores = ", ".join(f"{name} {score:.3f}" for name, score in self.scores.items())
        return f"gate layer scores: {scores}"

    def state(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def restore(self, state: dict[str, Any]) -> None:
        self.scores = {name: state["scores"].get(name, 0.0) for name in self.layers}

    def _next_angle(self) -> float | None:
        """Return the angle between the watched gradient, over all ranks, now and a round ago."""
        weights = self.layers[self.layer].parameters()
        parts = [weight.grad.flatten() for weight in weights if weight.grad is not None]
        gradient = self.sum_over_ranks(torch.cat(parts)).double()
        previous = self._previous_gradient
        self._previous_gradient = gradient
        return None if previous is None else angle_between(previous, gradient)

    def _update_score(self) -> None:
        largest = max(self.angles)
        relative_fall = (largest - min(self.angles)) / largest if largest else 0.0
        decay = 0.5 ** (1 / self.config.half_life)
        self.scores[self.layer] = decay * self.scores[self.layer] + (1 - decay) * relative_fall
