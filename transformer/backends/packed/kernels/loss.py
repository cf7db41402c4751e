"""Label-smoothed cross-entropy that overwrites the logits with their gradient.

One program takes one row. It reads the row once for all sums, and once more, by then from the
cache, to write the gradient. Nothing of the size of the logits is allocated.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 4096  # logits at a time
WARPS = 8


@triton.jit
def cross_entropy_kernel(
    logits,
    labels,
    loss_mask,
    losses,
    smoothing,
    gain,
    SIZE: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    row_start = logits + row * COLUMNS
    label = tl.load(labels + row)
    counts = tl.load(loss_mask + row) != 0

    largest = tl.full((), -1e30, tl.float32)
    total = tl.full((), 0.0, tl.float32)  # of exp(logit - largest)
    expected = tl.full((), 0.0, tl.float32)  # the logits' mean under the smoothed label
    for start in range(0, COLUMNS, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        block = tl.load(row_start + columns, mask=columns < COLUMNS, other=0.0).to(tl.float32)
        wanted = tl.where(columns == label, 1 - smoothing, 0.0) + smoothing / SIZE
        expected += tl.sum(tl.where(columns < SIZE, wanted * block, 0.0))
        block = tl.where(columns < SIZE, block, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(block))
        total = total * tl.exp(largest - new_largest) + tl.sum(tl.exp(block - new_largest))
        largest = new_largest
    log_total = largest + tl.log(total)
    tl.store(losses + row, tl.where(counts, log_total - expected, 0.0))

    for start in range(0, COLUMNS, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        block = tl.load(row_start + columns, mask=columns < COLUMNS, other=0.0).to(tl.float32)
        wanted = tl.where(columns == label, 1 - smoothing, 0.0) + smoothing / SIZE
        gradient = (tl.exp(block - log_total) - wanted) * gain
        gradient = tl.where(counts & (columns < SIZE), gradient, 0.0)
        tl.store(row_start + columns, gradient.to(logits.dtype.element_ty), mask=columns < COLUMNS)


def launch(
    logits: Tensor, labels: Tensor, loss_mask: Tensor, size: int, smoothing: float, gain: float
) -> Tensor:
    """Run the kernel, as `loss.cross_entropy_in_place` describes."""
    rows, columns = logits.shape
    losses = logits.new_empty(rows, dtype=torch.float32)
    cross_entropy_kernel[(rows,)](
        logits,
        labels.contiguous(),
        loss_mask.contiguous(),
        losses,
        smoothing,
        gain,
        SIZE=size,
        COLUMNS=columns,
        BLOCK=BLOCK,
        num_warps=WARPS,
        enable_fp_fusion=True,
    )
    return losses
