"""Label-smoothed cross-entropy and its gradients, without the full tokens x vocabulary logits.

`CrossEntropy` and `ConsistentCrossEntropy` are the plain twins.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...model.interface import ForwardPass
from ...model.objective import ConsistentCrossEntropy, CrossEntropy
from ..consistency import consistency_loss
from .layers import accumulates
from .matmul import Matmul

CHUNK_ROWS = 256  # so that a chunk's logits stay in the cache
LOG2_E = math.log2(math.e)
SAFE_EXPONENT = 64  # half of fp32's range, which leaves room for the products that follow


class Targets(NamedTuple):
    """What the states are to predict."""

    labels: Tensor  # (batch, time)
    loss_mask: Tensor  # (batch, time)
    smoothing: float


class _ForwardGradients(torch.autograd.Function):
    """A loss whose gradients are computed in the forward pass, while the logits are at hand.

    The output weight's gradient is added to its `grad` at once, times the `scale` that the
    backward pass is expected to bring. If that brings another, a second run adds the difference.
    """

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        weight: Tensor,
        compute: Callable[[float], tuple[Tensor, Tensor]],
        scale: float,
    ) -> Tensor:
        loss, grad_hidden = compute(scale)
        context.save_for_backward(grad_hidden.view(hidden.shape))
        context.compute = compute
        context.scale = scale
        return loss

    @staticmethod
    def backward(context: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        (grad_hidden,) = context.saved_tensors
        if grad_loss != context.scale:
            context.compute(float(grad_loss) - context.scale)
        if grad_loss != 1:
            grad_hidden = grad_hidden * grad_loss
        return grad_hidden, None, None, None


def _fusable_projection(forward_pass: ForwardPass) -> tuple[Tensor, Tensor | None] | None:
    """Return the output layer's weight and bias, if a loss may add to that weight's `grad`."""
    projection = forward_pass.network.projection()
    if projection is None:
        return None
    weight, _ = projection
    return None if weight.requires_grad and not accumulates(weight) else projection


class ChunkedLoss:
    """A `forward` for `CrossEntropy`, which adds to the output weight's `grad` as it goes."""

    def __init__(self, matmul: Matmul) -> None:
        self.matmul = matmul
        self._buffer = torch.empty(0)  # for a chunk's logits

    def __call__(self, module: CrossEntropy, forward_pass: ForwardPass) -> Tensor:
        projection = _fusable_projection(forward_pass)
        if projection is None:
            return CrossEntropy.forward(module, forward_pass)
        weight, bias = projection
        batch = forward_pass.batch
        targets = Targets(batch.target.ids, batch.loss_mask, module.smoothing)
        return self.loss(forward_pass.output, weight, bias, targets, scale=module.weight)

    def loss(
        self, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Targets, scale: float
    ) -> Tensor:
        """Return the summed loss.

        Args:
            hidden: The states, (batch, time, dim).
            weight: The output projection, (vocabulary, dim).
            bias: Its fixed bias, if any.
            targets: The labels, and which of them count.
            scale: The factor by which the caller will multiply the result. Any other factor gives
                the right gradients too, but takes twice as long.
        """
        rows = hidden.detach().flatten(0, 1).float()
        compute = partial(self._loss_and_gradients, rows, weight, bias, targets)
        return _ForwardGradients.apply(hidden, weight, compute, scale)  # type: ignore[no-untyped-call]

    @torch.no_grad()
    def _loss_and_gradients(
        self, rows: Tensor, weight: Tensor, bias: Tensor | None, targets: Targets, scale: float
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient for `rows`. Add `scale` times the weight's to `grad`."""
        # The gradient of the logits is softmax - (1 - smoothing) * one_hot - smoothing / size.
        # Only the softmax needs the chunks: the second term is a lookup, the third has rank one.
        with torch.autocast("cpu", enabled=False):
            smoothing = targets.smoothing
            labels = targets.labels.flatten()
            counted = targets.loss_mask.flatten().float()
            target_vectors = torch.lerp(weight[labels], weight.mean(0), smoothing)  # (rows, dim)
            losses = -(rows * target_vectors).sum(1)
            if bias is not None:
                losses -= torch.lerp(bias[labels], bias.mean(), smoothing)
            grad_rows = -target_vectors
            scaled_rows = rows * (counted * scale)[:, None]

            matrix = weight.to(self.matmul.dtype)
            chunk_rows = math.ceil(len(rows) / math.ceil(len(rows) / CHUNK_ROWS))
            for start in range(0, len(rows), chunk_rows):
                chunk = slice(start, start + chunk_rows)
                exponentials, sums, shift = self._softmax_terms(rows[chunk], matrix, bias)
                losses[chunk] += (shift + sums.log2()) / LOG2_E
                # The small factors are normalised, not the large buffer.
                weighted = self.matmul.multiply(exponentials.T, matrix)[: len(sums)]
                grad_rows[chunk].addcdiv_(weighted, sums[:, None])
                if weight.grad is not None:
                    normalised_rows = self.matmul.operand(scaled_rows[chunk] / sums[:, None])
                    self.matmul.add(weight.grad, exponentials, normalised_rows)

            if weight.grad is not None:
                weight.grad.index_add_(0, labels, scaled_rows * (smoothing - 1))
                weight.grad.sub_(scaled_rows.sum(0), alpha=smoothing / len(weight))
            return losses @ counted, grad_rows * counted[:, None]

    def _softmax_terms(
        self, rows: Tensor, matrix: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """Return the unnormalised softmax (vocabulary, rows), its sums, and the shift in bits."""
        count = len(rows)
        base_two_rows = self.matmul.operand(rows * LOG2_E)  # exp2 takes half the time of exp
        # Subtracting the maximum takes two passes, and logits rarely need it.
        exponentials = self._logits(base_two_rows, matrix, bias).exp2_()
        sums = exponentials.sum(0)[:count].float()
        if sums.log2().abs().max() < SAFE_EXPONENT:
            return exponentials, sums, 0.0
        logits = self._logits(base_two_rows, matrix, bias)
        shift = logits.amax(0)
        exponentials = logits.sub_(shift).exp2_()
        return exponentials, exponentials.sum(0)[:count].float(), shift[:count]

    def _logits(self, rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        """Compute the logits to base two, (vocabulary, rows), into the reused buffer."""
        size = len(matrix) * len(rows)
        if len(self._buffer) < size:
            self._buffer = rows.new_empty(size)
        logits = self.matmul.multiply(matrix, rows.T, self._buffer[:size].view(len(matrix), -1))
        return logits if bias is None else logits.add_(bias[:, None], alpha=LOG2_E)


class ChunkedConsistency:
    """A `forward` for `ConsistentCrossEntropy`, which adds to the output weight's `grad` too."""

    def __init__(self, matmul: Matmul) -> None:
        self.matmul = matmul

    def __call__(self, module: ConsistentCrossEntropy, forward_pass: ForwardPass) -> Tensor:
        projection = _fusable_projection(forward_pass)
        if projection is None:
            return ConsistentCrossEntropy.forward(module, forward_pass)
        weight, bias = projection
        batch = forward_pass.batch
        both = torch.stack([forward_pass.output, forward_pass.again().output])
        hidden = both[:, batch.loss_mask]  # (2, tokens, dim)
        labels = batch.target.ids[batch.loss_mask]
        rows = hidden.detach().float()
        compute = partial(self._loss_and_gradients, module, rows, labels, weight, bias)
        with torch.autocast("cpu", enabled=False):
            return _ForwardGradients.apply(hidden, weight, compute, module.weight)  # type: ignore[no-untyped-call]

    @torch.no_grad()
    def _loss_and_gradients(
        self,
        module: ConsistentCrossEntropy,
        rows: Tensor,
        labels: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        scale: float,
    ) -> tuple[Tensor, Tensor]:
        """Return the loss and its gradient for `rows`. Add `scale` times the weight's to `grad`."""
        matmul = self.matmul
        matrix = weight.to(matmul.dtype)
        total = rows.new_zeros(())
        grad_rows = torch.empty_like(rows)
        chunk_tokens = CHUNK_ROWS // 2
        for start in range(0, len(labels), chunk_tokens):
            chunk = slice(start, start + chunk_tokens)
            states = rows[:, chunk].contiguous()
            logits = states.new_empty(*states.shape[:2], len(weight))
            matmul.multiply(matmul.operand(states), matrix.T, logits)
            if bias is not None:
                logits += bias
            factors = states.new_ones(states.shape[1])
            losses, grad_logits = consistency_loss(
                logits, labels[chunk], factors, module.smoothing, module.consistency
            )
            total += losses.sum()
            grad_logits = matmul.operand(grad_logits)
            grad_rows[:, chunk] = matmul.multiply(grad_logits, matrix, torch.empty_like(states))
            if weight.grad is not None:
                matmul.add(weight.grad, grad_logits.T, matmul.operand(states * scale))
        return total, grad_rows
