"""Label-smoothed cross-entropy and its gradients, without the full tokens x vocabulary logits."""

import math
from typing import Any

import torch
from torch import Tensor

from ...model.batch import Batch, Side
from ...model.loss import CrossEntropy
from .layers import accumulates
from .matmul import Matmul

CHUNK_ROWS = 256  # so that a chunk's logits stay in the cache
LOG2_E = math.log2(math.e)
SAFE_EXPONENT = 64  # half of fp32's range, which leaves room for the products that follow


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, loss: Tensor, slope: Tensor
    ) -> Tensor:
        context.save_for_backward(slope.view(hidden.shape))
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        assert scale == 1, "the output weight's gradient has been added already, unscaled"
        return context.saved_tensors[0], None, None, None


class ChunkedLoss:
    """A `forward` for `CrossEntropy`, which adds to the output weight's `grad` as it goes."""

    def __init__(self, products: Matmul) -> None:
        self.products = products
        self._buffer = torch.empty(0)

    def __call__(self, module: CrossEntropy, batch: Batch) -> Tensor:
        projection = module.network.projection()
        if not projection or (projection[0].requires_grad and not accumulates(projection[0])):
            return CrossEntropy.forward(module, batch)
        return self.of(module.network(batch), *projection, batch.target, module.smoothing)

    def of(
        self, hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Side, smoothing: float
    ) -> Tensor:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            results = self._run(
                hidden.flatten(0, 1).float().detach(), weight, bias, target, smoothing
            )
        return _KnownGradient.apply(hidden, weight, *results)  # type: ignore[no-untyped-call]

    def _run(
        self, rows: Tensor, weight: Tensor, bias: Tensor | None, target: Side, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        # The gradient of the logits is softmax - (1 - smoothing) * one_hot - smoothing / size.
        # Only the softmax needs the chunks: the second term is a lookup, the third has rank one.
        products, labels, real = self.products, target.ids.flatten(), target.mask.flatten().float()
        expected = torch.lerp(weight[labels], weight.mean(0), smoothing)  # (rows, dim)
        losses = -(rows * expected).sum(1)
        if bias is not None:
            losses -= torch.lerp(bias[labels], bias.mean(), smoothing)
        real_rows, gradient = rows * real[:, None], -expected

        matrix = weight.to(products.dtype)
        step = math.ceil(len(rows) / math.ceil(len(rows) / CHUNK_ROWS))
        for chunk in (slice(start, start + step) for start in range(0, len(rows), step)):
            unnormalized_probs, sums, shift = self._softmax_terms(rows[chunk], matrix, bias)
            losses[chunk] += (shift + sums.log2()) / LOG2_E
            # The small factors are normalised, not the large buffer.
            weighted = products.multiply(unnormalized_probs.T, matrix)[: len(sums)]
            gradient[chunk].addcdiv_(weighted, sums[:, None])
            if weight.grad is not None:
                shares = products.operand(real_rows[chunk] / sums[:, None])
                products.add(weight.grad, unnormalized_probs, shares)

        if weight.grad is not None:
            weight.grad.index_add_(0, labels, real_rows * (smoothing - 1))
            weight.grad.sub_(real_rows.sum(0), alpha=smoothing / len(weight))
        return losses @ real, gradient * real[:, None]

    def _softmax_terms(
        self, rows: Tensor, matrix: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """The unnormalised softmax (vocabulary, rows), its sums, and the exponent taken out."""
        count = len(rows)
        base_two_rows = self.products.operand(rows * LOG2_E)  # exp2 takes half the time of exp
        # Subtracting the maximum takes two passes, and logits rarely need it.
        unnormalized_probs = self._logits(base_two_rows, matrix, bias).exp2_()
        sums = unnormalized_probs.sum(0)[:count].float()
        if sums.log2().abs().max() < SAFE_EXPONENT:
            return unnormalized_probs, sums, 0.0
        logits = self._logits(base_two_rows, matrix, bias)
        shift = logits.amax(0)
        unnormalized_probs = logits.sub_(shift).exp2_()
        return unnormalized_probs, unnormalized_probs.sum(0)[:count].float(), shift[:count]

    def _logits(self, rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        needed = len(matrix) * len(rows)
        if len(self._buffer) < needed:
            self._buffer = rows.new_empty(needed)
        logits = self.products.multiply(matrix, rows.T, self._buffer[:needed].view(len(matrix), -1))
        return logits if bias is None else logits.add_(bias[:, None], alpha=LOG2_E)
