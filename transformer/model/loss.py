"""A network with its loss, summed over the real target tokens. Training calls one on each batch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .batch import Batch
from .interface import Network


class CrossEntropy(nn.Module):
    stateless = True

    def __init__(self, network: Network, smoothing: float) -> None:
        super().__init__()
        self.network, self.smoothing = network, smoothing

    def forward(self, batch: Batch) -> Tensor:
        expected, log_probs = self.network.label_log_probs(batch)
        if self.smoothing:
            expected = torch.lerp(expected, log_probs.mean(2), self.smoothing)
        return -torch.where(batch.target.mask, expected, 0).sum()


class TokenLoss(nn.Module):
    """Any function of the real tokens' log-probabilities and labels."""

    def __init__(self, network: Network, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, batch: Batch) -> Tensor:
        log_probs = torch.cat(list(self.network.log_probs(batch)))
        return self.function(log_probs, batch.target.ids[batch.target.mask])
