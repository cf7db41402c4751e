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
    """In degrees, at any common scale. None if `before` is zero or nothing was added to it."""
    change = after - before
    products = torch.stack([before @ before, before @ change, change @ change])
    old, along, new = products.tolist()
    if not math.isfinite(old + new):
        return math.nan
    if not old or not new:
        return None
    across = math.sqrt(max(0.0, old * new - along**2))
    return math.degrees(math.atan2(across, old + along)) if across or old + along else 180.0


class Gate(Policy):
    def __init__(
        self,
        config: GateConfig,
        layers: Mapping[str, nn.Module],
        sum_over_ranks: Callable[[Tensor], Tensor],
        seed: int,
    ) -> None:
        trained = {k: m for k, m in layers.items() if any(w.requires_grad for w in m.parameters())}
        super().__init__(trained, sum_over_ranks, seed)
        self.config = config
        if not self.layers:
            raise InputError("the gate watches a layer's gradient, but optim.freeze leaves none")
        self.scores = dict.fromkeys(self.layers, 0.0)
        self.begin(0)

    def begin(self, position: int) -> None:
        odds = np.exp(list(self.scores.values()))
        generator = generator_for(self.seed, SeedStream.GATE_LAYER, position)
        pick = generator.choice(len(odds), p=odds / odds.sum())
        self.layer = list(self.layers)[pick]
        self.angles: list[float] = []
        self.setbacks = 0  # angles that were not a new minimum
        self.ended = "cap"
        self._before: Tensor | None = None

    def has_enough(self) -> bool:
        weights = self.layers[self.layer].parameters()
        parts = [weight.grad.flatten() for weight in weights if weight.grad is not None]
        gradient = self.sum_over_ranks(torch.cat(parts)).double()
        before, self._before = self._before, gradient
        angle = None if before is None else angle_between(before, gradient)
        if angle is None:
            return False
        if math.isnan(angle):
            self.ended = "non-finite"
            return True
        smallest = min(self.angles, default=math.inf)
        self.angles.append(angle)
        self.setbacks += angle >= smallest
        if angle >= self.config.alpha * smallest:
            self.ended = "alpha"
        elif self.setbacks >= self.config.patience:
            self.ended = "patience"
        return self.ended != "cap"

    def conclude(self, finite: bool) -> Verdict:
        if finite and self.ended in ("alpha", "patience"):
            largest, smallest = max(self.angles), min(self.angles)
            gain = (largest - smallest) / largest if largest else 0.0
            kept = 0.5 ** (1 / self.config.half_life)
            self.scores[self.layer] = kept * self.scores[self.layer] + (1 - kept) * gain
        accepted = not self.angles or self.angles[-1] <= self.config.max_angle
        angles = [round(angle, 3) for angle in self.angles]
        return Verdict(accepted, {"layer": self.layer, "angles": angles, "ended": self.ended})

    def summary(self) -> str:
        scores = ", ".join(f"{name} {score:.3f}" for name, score in self.scores.items())
        return f"gate layer scores: {scores}"

    def state(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def restore(self, state: dict[str, Any]) -> None:
        self.scores = {name: state["scores"][name] for name in self.layers}
