"""Label-smoothed cross-entropy and its gradients, without the full tokens x vocabulary logits."""

import math

import torch
from torch import Tensor

from ..data.batch import Side
from ..model.products import add_product, operand, product

# A chunk should stay in a CPU's cache, and be large enough to keep a GPU busy.
CHUNK_ROWS = {"cpu": 256, "cuda": 4096}
LOG2_E = math.log2(math.e)
SAFE_EXPONENT = 64  # half of fp32's range, which leaves room for the products that follow


class ChunkedLoss:
    def __init__(self, smoothing: float, dtype: torch.dtype = torch.float32) -> None:
        self.smoothing, self.dtype = smoothing, dtype
        self._buffer = torch.empty(0)

    def backward(
        self, hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Side, scale: float = 1.0
    ) -> Tensor:
        """Return the loss summed over the real tokens, and back-propagate `scale` times it.

        `weight.grad` must exist if `weight` is trained. `bias` is not trained.
        """
        rows = hidden.detach().flatten(0, 1).float()
        loss, gradient = self._run(rows, weight, bias, target, scale)
        if hidden.requires_grad:
            # `hidden.backward(gradient)` would import SymPy, which takes 35 MB.
            (hidden * gradient.view(hidden.shape)).sum().backward()
        return loss

    @torch.no_grad()
    def _run(
        self, rows: Tensor, weight: Tensor, bias: Tensor | None, target: Side, scale: float
    ) -> tuple[Tensor, Tensor]:
        # The gradient of the logits is softmax - (1 - smoothing) * one_hot - smoothing / size.
        # Only the softmax needs the chunks: the second term is a lookup, the third has rank one.
        # A GPU has passes to spare, and lets the terms cancel before it rounds them to half
        # precision. fp16 needs that for its range, too.
        labels, real = target.ids.flatten(), target.mask.flatten().float()
        size, smoothing, dtype = len(weight), self.smoothing, self.dtype
        apart = dtype == torch.float32 or (dtype == torch.bfloat16 and rows.is_cpu)
        expected = torch.lerp(weight[labels], weight.mean(0), smoothing)  # (rows, dim)
        losses = -(rows * expected).sum(1)
        if bias is not None:
            losses -= torch.lerp(bias[labels], bias.mean(), smoothing)
        factors = (real * scale)[:, None]
        scaled_rows, gradient = rows * factors, -expected

        matrix = weight.to(self.dtype)
        chunks = math.ceil(len(rows) / CHUNK_ROWS.get(rows.device.type, CHUNK_ROWS["cuda"]))
        step = math.ceil(len(rows) / chunks)
        for chunk in (slice(start, start + step) for start in range(0, len(rows), step)):
            powers, sums, shift = self._powers(rows[chunk], matrix, bias, apart)
            losses[chunk] += (shift + sums.log2()) / LOG2_E
            if apart:  # normalise the small factors, not the large buffer
                gradient[chunk].addcdiv_(product(powers.T, matrix)[: len(sums)], sums[:, None])
                if weight.grad is not None:
                    shares = operand(scaled_rows[chunk] / sums[:, None], dtype)
                    add_product(weight.grad, powers, shares)
            else:
                powers.div_(sums).sub_(smoothing / size)
                powers.scatter_add_(
                    0, labels[None, chunk], torch.full_like(sums[None], smoothing - 1)
                )
                errors = powers.to(self.dtype)
                gradient[chunk] = errors.T @ matrix
                if weight.grad is not None:
                    weight.grad += errors @ scaled_rows[chunk].to(self.dtype)

        if apart and weight.grad is not None:
            weight.grad.index_add_(0, labels, scaled_rows * (smoothing - 1))
            weight.grad.sub_(scaled_rows.sum(0), alpha=smoothing / size)
        return losses @ real, gradient * factors

    def _powers(
        self, rows: Tensor, matrix: Tensor, bias: Tensor | None, apart: bool
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """The unnormalised softmax (vocabulary, rows), its sums, and the exponent taken out.

        If `apart`, the softmax is ready for a product: in `self.dtype`, with `operand`'s padding.
        """
        count, in_bits = len(rows), rows * LOG2_E  # exp2 takes half the time of exp
        in_bits = operand(in_bits, self.dtype) if apart else in_bits.to(self.dtype)
        dtype = self.dtype if apart else torch.float32
        if rows.is_cpu:
            # Subtracting the maximum takes two passes, and logits rarely need it. A GPU would have
            # to stop to find that out.
            powers = self._logits(in_bits, matrix, bias, dtype).exp2_()
            sums = powers.sum(0)[:count].float()
            if sums.log2().abs().max() < SAFE_EXPONENT:
                return powers, sums, 0.0
        logits = self._logits(in_bits, matrix, bias, dtype)
        shift = logits.amax(0)
        powers = logits.sub_(shift).exp2_()
        return powers, powers.sum(0)[:count].float(), shift[:count]

    def _logits(
        self, in_bits: Tensor, matrix: Tensor, bias: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        needed = len(matrix) * len(in_bits)
        if len(self._buffer) < needed:
            self._buffer = in_bits.new_empty(needed, dtype=dtype)
        logits = product(matrix, in_bits.T, self._buffer[:needed].view(len(matrix), -1))
        return logits if bias is None else logits.add_(bias[:, None], alpha=LOG2_E)
