"""Sizing each update by how well the gradients of its batches agree in direction.

Two batches' gradients share the true gradient, and differ by noise. Their expected cosine is
1 / (1 + S), where S is the *noise scale*: the number of batches whose mean has as much signal as
noise (McCandlish et al., "An Empirical Model of Large-Batch Training", 2018). docs/gate.md states
the rule.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...config import GateConfig
from ...errors import InputError
from ...seeds import SeedStream, generator_for
from .policy import Policy, Verdict

MOST_GROWTH = 2  # from one update to the next, as the first few cosines may be 0 by chance


class Turn(NamedTuple):
    """How one round changed an accumulated gradient, as three inner products."""

    before_squared: float
    overlap: float  # of the sum before the round with the round's own gradient
    change_squared: float

    @classmethod
    def between(cls, before: Tensor, after: Tensor) -> "Turn":
        change = after - before
        return cls(*torch.stack([before @ before, before @ change, change @ change]).tolist())

    @property
    def angle(self) -> float | None:
        """The angle in degrees between the sums before and after, whatever their common scale.

        It is None if the sum was zero or has not changed, and NaN if it is not finite.
        """
        if not math.isfinite(self.before_squared + self.change_squared):
            return math.nan
        if not self.before_squared or not self.change_squared:
            return None
        # The parts of the new sum along and across the old one, both times the old one's length.
        # A cosine would lose small angles to rounding.
        along = self.before_squared + self.overlap
        across = math.sqrt(max(0.0, self.before_squared * self.change_squared - self.overlap**2))
        if not along and not across:  # the change cancelled the sum
            return 180.0
        return math.degrees(math.atan2(across, along))


class Gate(Policy):
    """Watches how each round turns one layer's gradient. A subclass has the rule for stopping."""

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

    def begin(self, position: int) -> None:
        """Draw the layer to watch."""
        generator = generator_for(self.seed, SeedStream.GATE_LAYER, position)
        index = generator.choice(len(self.layers), p=self.layer_probabilities())
        self.layer = list(self.layers)[index]
        self.rounds = 0
        self.turns: list[Turn] = []  # of the rounds that have an angle
        self.angles: list[float] = []
        self.ended = "cap"  # why the update ended; this stands unless a rule ends it first
        self._previous_gradient: Tensor | None = None

    def has_enough(self) -> bool:
        """Measure how far the last round turned the gradient, and apply the rule."""
        self.rounds += 1
        weights = self.layers[self.layer].parameters()
        parts = [weight.grad.flatten() for weight in weights if weight.grad is not None]
        gradient = self.sum_over_ranks(torch.cat(parts)).double()
        previous = self._previous_gradient
        self._previous_gradient = gradient
        if previous is None:
            return False
        turn = Turn.between(previous, gradient)
        angle = turn.angle
        if angle is not None and math.isnan(angle):
            self.ended = "non-finite"
            return True
        if angle is not None:
            self.turns.append(turn)
            self.angles.append(angle)
        self.ended = self.reason_to_end() or "cap"
        return self.ended != "cap"

    def layer_probabilities(self) -> list[float] | None:
        """Return each layer's chance of being watched, or None if they are equal."""
        return None

    def reason_to_end(self) -> str | None:
        """Name the rule that ends the update after this round, if any does."""
        raise NotImplementedError

    def details(self) -> dict[str, Any]:
        """Return the gate's part of the update's row in the metrics."""
        angles = [round(angle, 3) for angle in self.angles]
        return {"layer": self.layer, "angles": angles, "ended": self.ended}


class NoiseGate(Gate):
    """Ends an update at a fixed share of the noise scale, as the earlier updates measured it."""

    # Decayed sums of the updates' mean cosines, and of 1 for each, which makes a moving average.
    cosine_sum = 0.0
    weight_sum = 0.0
    last_rounds = 0  # of the last update that was measured

    @property
    def noise_scale(self) -> float:
        """In rounds. It is 0 before the first measurement, and infinite if no signal shows."""
        if not self.weight_sum:
            return 0.0
        if self.cosine_sum <= 0:
            return math.inf
        return self.weight_sum / self.cosine_sum - 1

    def reason_to_end(self) -> str | None:
        wanted_rounds = self.config.noise_share * self.noise_scale
        if self.last_rounds:
            wanted_rounds = min(wanted_rounds, MOST_GROWTH * self.last_rounds)
        return "noise" if self.rounds + 0.5 >= wanted_rounds else None

    def conclude(self, finite: bool) -> Verdict:
        """Add the update's measurement to the average. No update is discarded."""
        if finite and self.turns:
            decay = 0.5 ** (1 / self.config.half_life)
            self.cosine_sum = decay * self.cosine_sum + self._mean_cosine()
            self.weight_sum = decay * self.weight_sum + 1
            self.last_rounds = self.rounds
        return Verdict(True, self.details())

    def rate_factor(self, tokens: int) -> float:
        """Lower the rate of a small update, whose step would otherwise add more noise a token.

        Muon and Adam take steps of one length, however few tokens the gradient comes from.
        """
        reference = self.config.reference_tokens or tokens
        return math.sqrt(min(1.0, tokens / reference))

    def summary(self) -> str:
        if not self.weight_sum:
            return "gate: no update has had two batches to compare"
        return f"gate: the gradient's noise scale is {self.noise_scale:,.1f} batches a rank"

    def state(self) -> dict[str, Any]:
        return {
            "cosine_sum": self.cosine_sum,
            "weight_sum": self.weight_sum,
            "last_rounds": self.last_rounds,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.cosine_sum = state["cosine_sum"]
        self.weight_sum = state["weight_sum"]
        self.last_rounds = state.get("last_rounds", 0)

    def _mean_cosine(self) -> float:
        """Divide the mean inner product of two rounds' gradients by their mean squared length."""
        # The overlaps add up to the inner products of all n (n - 1) / 2 pairs of n rounds.
        pair_products = sum(turn.overlap for turn in self.turns)
        squares = self.turns[0].before_squared + sum(turn.change_squared for turn in self.turns)
        return 2 * pair_products / (len(self.turns) * squares)
