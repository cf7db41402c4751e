"""What training minimises: named, weighted losses on one forward pass.

Every loss is a *sum* over its batch. The training loop divides once for each update, by the task's
count of tokens or examples, so the result does not depend on how an update is cut into passes.

    Objective(network, [CrossEntropy(smoothing=0.1, weight=0.5), MyLoss("mine", weight=2.0)])

A loss that needs a second pass with other dropout masks calls `forward_pass.again()`. One that
needs a teacher holds it in a `Frozen`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self, cast

import torch
from torch import Tensor, nn

from .batch import AnyBatch
from .interface import ForwardPass, Network


class Loss(nn.Module, ABC):
    """One term of an objective.

    Args:
        name: What the term is called in the run's metrics.
        weight: The factor by which the objective multiplies it.
    """

    # True if `forward` never waits for the device, as indexing by a mask or `item()` would.
    # Only then can a CUDA graph hold it.
    capturable = False
    passes = 1  # of the network over each batch, whose activations must all fit into memory

    def __init__(self, name: str, weight: float = 1.0) -> None:
        super().__init__()
        self.name = name
        self.weight = weight

    @abstractmethod
    def forward(self, forward_pass: ForwardPass) -> Tensor:
        """Return the unweighted sum over the batch, as a scalar."""


class CrossEntropy(Loss):
    """Label-smoothed cross-entropy, summed over the tokens of the batch's loss mask."""

    stateless = True
    capturable = True

    def __init__(self, smoothing: float = 0.0, weight: float = 1.0) -> None:
        super().__init__("cross_entropy", weight)
        self.smoothing = smoothing

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        log_likelihoods = forward_pass.label_log_probs()  # (batch, time)
        if self.smoothing:
            uniform = forward_pass.vocabulary_log_probs().mean(2)
            log_likelihoods = torch.lerp(log_likelihoods, uniform, self.smoothing)
        return -torch.where(forward_pass.batch.loss_mask, log_likelihoods, 0).sum()


class ConsistentCrossEntropy(CrossEntropy):
    """The mean cross-entropy of two passes with different dropout, plus their weighted divergence.

    The divergence is the mean of the two Kullback-Leibler divergences, and both passes learn from
    it, as in R-Drop (Liang et al., 2021) and SimCut (Gao et al., 2022).
    """

    stateless = True
    passes = 2

    def __init__(self, smoothing: float, consistency: float, weight: float = 1.0) -> None:
        super().__init__(smoothing, weight)
        self.name = "consistent_cross_entropy"
        self.consistency = consistency

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        second_pass = forward_pass.again()
        cross_entropies = super().forward(forward_pass) + super().forward(second_pass)
        first = forward_pass.log_probs()  # (batch, time, vocabulary)
        second = second_pass.log_probs()
        both_ways = ((first.exp() - second.exp()) * (first - second)).sum(2)
        divergences = torch.where(forward_pass.batch.loss_mask, both_ways, 0).sum()
        return (cross_entropies + self.consistency * divergences) / 2


class TokenLoss(Loss):
    """A function of the log-probabilities (tokens, vocabulary) and the labels (tokens,).

    The tokens are those of the batch's loss mask.
    """

    def __init__(
        self, name: str, function: Callable[[Tensor, Tensor], Tensor], weight: float = 1.0
    ) -> None:
        super().__init__(name, weight)
        self.function = function

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        batch = forward_pass.batch
        log_probs = torch.cat(list(forward_pass.scored_log_probs()))
        return self.function(log_probs, batch.target.ids[batch.loss_mask])


class Frozen(nn.Module):
    """A network that a loss consults, such as a teacher.

    It gets no gradients and never drops out. As it is no part of the trained network, it is
    neither optimised nor stored.
    """

    stateless = True

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, batch: AnyBatch) -> ForwardPass:
        return self.network.forward_pass(batch)


class Objective(nn.Module):
    """A network with its losses. Training calls it on each batch.

    Args:
        network: The network to train.
        losses: The terms, with distinct names. They have no trainable weights of their own.
    """

    stateless = True

    def __init__(self, network: Network, losses: Sequence[Loss]) -> None:
        super().__init__()
        self.network = network
        self.loss_modules = nn.ModuleList(losses)
        self.names = [loss.name for loss in losses]
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"the losses of an objective need distinct names, not {self.names}")
        if any(weight.requires_grad for weight in self.loss_modules.parameters()):
            raise ValueError(
                "a loss has trainable weights, which would be neither optimised nor stored; "
                "move them into the network, or wrap a helper network in Frozen"
            )

    @property
    def losses(self) -> list[Loss]:
        return [cast(Loss, loss) for loss in self.loss_modules]

    @property
    def passes(self) -> int:
        """How often the network runs over each batch."""
        return 1 + sum(loss.passes - 1 for loss in self.losses)

    def forward(self, batch: AnyBatch) -> Tensor:
        """Return the weighted sum of each loss, in the order of `names`: (losses,)."""
        forward_pass = self.network.forward_pass(batch)
        return torch.stack([loss(forward_pass) * loss.weight for loss in self.losses])
