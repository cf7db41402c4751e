"""The losses of networks that label, each summed over a batch of windows (`data/schemes.py`)."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...model.batch import Batch
from ...model.interface import ForwardPass
from ...model.objective import Loss


class LabelLoss(Loss):
    def __init__(self, smoothing: float = 0.0) -> None:
        super().__init__("labels")
        self.smoothing = smoothing

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        return self.of(forward_pass.output, forward_pass.batch)

    @abstractmethod
    def of(self, logits: Tensor, batch: Batch) -> Tensor: ...


class ClassLoss(LabelLoss):
    def of(self, logits: Tensor, batch: Batch) -> Tensor:
        labels = batch.target.ids[:, 0]
        return cross_entropy(logits, labels, reduction="sum", label_smoothing=self.smoothing)


class SquaredError(LabelLoss):
    def of(self, logits: Tensor, batch: Batch) -> Tensor:
        low, high = batch.target.ids.unbind(1)
        return (logits[:, 0] - (high << 16 | low).int().view(torch.float32)).square().sum()


class TagLoss(LabelLoss):
    def of(self, logits: Tensor, batch: Batch) -> Tensor:
        firsts = batch.sources[1].ids % 2  # of the words' pieces
        labels = batch.target.ids.gather(1, (firsts.cumsum(1) - 1).clamp(min=0))
        wanted = labels.masked_fill(firsts == 0, -100).flatten()
        return cross_entropy(
            logits.flatten(0, 1), wanted, reduction="sum", label_smoothing=self.smoothing
        )


class SpanLoss(LabelLoss):
    def of(self, logits: Tensor, batch: Batch) -> Tensor:
        """The mean of the two ends'. Padding is no candidate, or a batch's shape would matter."""
        possible = logits.masked_fill(~batch.sources[0].mask[:, :, None], -torch.inf)
        return cross_entropy(possible, batch.target.ids, reduction="sum") / 2
