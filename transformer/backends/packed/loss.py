"""Label-smoothed cross-entropy and its gradients in one go. `CrossEntropy` is its plain twin."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...model.interface import ForwardPass
from ...model.objective import CrossEntropy
from .half_weights import HalfWeights

VOCABULARY_STEP = 128  # products are fast only if their sizes are aligned
MOST_LOGITS = 2**28  # at a time. Uncompiled, each has several temporaries in fp32, so then:
MOST_LOGITS_UNCOMPILED = {"cuda": 2**26, "cpu": 2**21}
GAIN = 64  # lifts the logits' gradient out of the range where fp16 loses digits


def loss_and_slopes(
    rows: Tensor,
    labels: Tensor,
    real: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    size: int,
    smoothing: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The summed loss, and its gradients for `rows` and for the first `size` rows of `matrix`."""
    logits = (rows.to(matrix.dtype) @ matrix.T).float()
    logits = logits if bias is None else logits + bias
    columns = torch.arange(len(matrix), device=rows.device)
    exists = columns < size
    wanted = (columns == labels[:, None]) * (1 - smoothing) + exists * (smoothing / size)
    possible = torch.where(exists, logits, -torch.inf)
    log_total = possible.logsumexp(1, keepdim=True)
    losses = log_total[:, 0] - (wanted * logits).sum(1)
    errors = (((possible - log_total).exp() - wanted) * (real[:, None] * GAIN)).to(matrix.dtype)
    to_rows = (errors @ matrix).to(rows.dtype) / GAIN
    to_matrix = errors.T @ (rows / GAIN).to(matrix.dtype)
    return torch.where(real, losses, 0).sum(), to_rows, to_matrix[:size].float()


class _KnownSlopes(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, rows: Tensor, weight: Tensor, loss: Tensor, to_rows: Tensor, to_weight: Tensor
    ) -> Tensor:
        context.save_for_backward(to_rows, to_weight)
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        to_rows, to_weight = context.saved_tensors
        return to_rows * scale, to_weight * scale, None, None, None


class FusedLoss:
    """A `forward` for `CrossEntropy`, whose network must have this projection."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, copies: HalfWeights, compiled: bool
    ) -> None:
        self.weight, self.matrix = weight, copies.copy_of(weight, VOCABULARY_STEP)
        padding = len(self.matrix) - len(weight)
        self.bias = None if bias is None else functional.pad(bias.detach(), (0, padding))
        self.compiled = compiled
        self.kernel = torch.compile(loss_and_slopes) if compiled else loss_and_slopes
        most = MOST_LOGITS if compiled else MOST_LOGITS_UNCOMPILED[weight.device.type]
        self.most_rows = max(8, most // len(self.matrix))

    def __call__(self, module: CrossEntropy, forward_pass: ForwardPass) -> Tensor:
        batch = forward_pass.batch
        rows = forward_pass.output.flatten(0, 1)
        columns = rows.detach(), batch.target.ids.flatten(), batch.loss_mask.flatten()
        count = math.ceil(len(rows) / self.most_rows)
        losses, to_rows, to_weight = [], [], None
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            for chunk in zip(*(column.tensor_split(count) for column in columns), strict=True):
                states, labels, real = (x.detach() for x in chunk)  # or the compiler notes bases
                for part in (states, labels, real) if self.compiled else ():
                    torch._dynamo.maybe_mark_dynamic(part, 0)
                loss, slope, to_matrix = self.kernel(
                    states, labels, real, self.matrix, self.bias, len(self.weight), module.smoothing
                )
                losses.append(loss)
                to_rows.append(slope)
                to_weight = to_matrix if to_weight is None else to_weight.add_(to_matrix)
            known = torch.stack(losses).sum(), torch.cat(to_rows), to_weight
        return _KnownSlopes.apply(rows, self.weight, *known)  # type: ignore[no-untyped-call]
