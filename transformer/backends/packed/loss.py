"""Label-smoothed cross-entropy and its gradients in one go.

`CrossEntropy` and `ConsistentCrossEntropy` are the plain twins.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...model.batch import Batch
from ...model.interface import ForwardPass
from ...model.objective import ConsistentCrossEntropy, CrossEntropy
from ..base import Backend
from ..consistency import consistency_loss
from ..features import compare
from .half_weights import HalfWeights

VOCABULARY_STEP = 128  # products are fast only if their sizes are aligned
MOST_LOGITS = 2**28  # at a time
MOST_LOGITS_UNFUSED = {"cuda": 2**26, "cpu": 2**21}  # as each then has temporaries in fp32
GAIN = 64  # lifts the logits' gradient out of the range where fp16 loses digits
KERNEL_TOLERANCE = 0.02


class Projection(NamedTuple):
    """An output layer, padded to an aligned size."""

    matrix: Tensor  # (padded size, dim), in the products' precision
    bias: Tensor | None  # (padded size,)
    size: int  # of the vocabulary


# From states (rows, dim), labels, the loss mask, the projection and the smoothing: the summed
# loss, and its gradients for the states and for the projection's first `size` rows.
ChunkLoss = Callable[[Tensor, Tensor, Tensor, Projection, float], tuple[Tensor, Tensor, Tensor]]


def loss_by_torch(
    rows: Tensor, labels: Tensor, loss_mask: Tensor, projection: Projection, smoothing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute a `ChunkLoss` in torch's operations, which the compiler can fuse."""
    matrix, bias, size = projection
    logits = (rows.to(matrix.dtype) @ matrix.T).float()
    if bias is not None:
        logits = logits + bias
    columns = torch.arange(len(matrix), device=rows.device)
    exists = columns < size
    wanted = (columns == labels[:, None]) * (1 - smoothing) + exists * (smoothing / size)
    real_logits = torch.where(exists, logits, -torch.inf)
    log_total = real_logits.logsumexp(1, keepdim=True)
    losses = log_total[:, 0] - (wanted * logits).sum(1)
    grad_logits = ((real_logits - log_total).exp() - wanted) * (loss_mask[:, None] * GAIN)
    grad_rows, grad_matrix = _backpropagate(grad_logits.to(matrix.dtype), rows, matrix)
    return torch.where(loss_mask, losses, 0).sum(), grad_rows, grad_matrix[:size]


def consistency_by_torch(
    rows: Tensor,
    labels: Tensor,
    loss_mask: Tensor,
    projection: Projection,
    smoothing: float,
    consistency: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute the `ChunkLoss` of two passes, whose states are (rows, 2, dim)."""
    matrix, bias, size = projection
    stacked = rows.transpose(0, 1).flatten(0, 1)  # the first pass, and then the second
    logits = (stacked.to(matrix.dtype) @ matrix.T).float()
    if bias is not None:
        logits = logits + bias
    real_logits = torch.unflatten(logits[:, :size], 0, (2, -1))
    factors = loss_mask.float() * GAIN
    losses, grad_logits = consistency_loss(real_logits, labels, factors, smoothing, consistency)
    padded = functional.pad(grad_logits.flatten(0, 1).to(matrix.dtype), (0, len(matrix) - size))
    grad_stacked, grad_matrix = _backpropagate(padded, stacked, matrix)
    grad_rows = torch.unflatten(grad_stacked, 0, (2, -1)).transpose(0, 1)
    return torch.where(loss_mask, losses, 0).sum(), grad_rows, grad_matrix[:size]


def loss_by_kernel(
    rows: Tensor, labels: Tensor, loss_mask: Tensor, projection: Projection, smoothing: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Compute a `ChunkLoss` for a projection without a bias, with only one buffer of logits."""
    matrix, _, size = projection
    logits = rows.to(matrix.dtype) @ matrix.T
    losses = cross_entropy_in_place(logits, labels, loss_mask, size, smoothing, GAIN)
    grad_rows, grad_matrix = _backpropagate(logits, rows, matrix)
    return losses.sum(), grad_rows, grad_matrix[:size]


@torch.library.custom_op("h5nmt::cross_entropy_in_place", mutates_args=("logits",))
def cross_entropy_in_place(
    logits: Tensor, labels: Tensor, loss_mask: Tensor, size: int, smoothing: float, gain: float
) -> Tensor:
    """Return each row's loss, and overwrite the contiguous logits with `gain` times its gradient.

    Both are zero for rows outside the mask, and for the columns from `size` on.
    """
    return _launch(logits, labels, loss_mask, size, smoothing, gain)


def _launch(*arguments: Any) -> Tensor:
    from .kernels import loss  # only now, as it imports Triton

    return loss.launch(*arguments)


def _backpropagate(grad_logits: Tensor, rows: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Turn `GAIN` times the logits' gradient into the gradients of `rows` and of `matrix`."""
    grad_rows = (grad_logits @ matrix).to(rows.dtype) / GAIN
    grad_matrix = grad_logits.T @ (rows / GAIN).to(matrix.dtype)
    return grad_rows, grad_matrix


def check_kernel(backend: Backend, size: int, tolerance: float = KERNEL_TOLERANCE) -> None:
    """Compare the kernel with torch's operations at a vocabulary size. Raise if they differ."""
    generator = torch.Generator().manual_seed(0)
    count = 8
    rows = torch.randn(count, 16, generator=generator)
    matrix = torch.randn(size + -size % VOCABULARY_STEP, 16, generator=generator)
    labels = torch.linspace(0, size - 1, count).long()
    loss_mask = torch.arange(count) != 3
    rows, matrix, labels, loss_mask = backend.send((rows, matrix, labels, loss_mask))
    inputs = rows, labels, loss_mask, Projection(matrix.to(backend.dtype), None, size), 0.1
    names = ("loss", "states' gradient", "weight's gradient")
    results = zip(names, loss_by_kernel(*inputs), loss_by_torch(*inputs), strict=True)
    for name, fast, plain in results:
        compare(name, fast, plain, tolerance)


class _ForwardGradients(torch.autograd.Function):
    """A loss whose gradients were computed with it. The backward pass only scales them."""

    @staticmethod
    def forward(
        context: Any,
        rows: Tensor,
        weight: Tensor,
        loss: Tensor,
        grad_rows: Tensor,
        grad_weight: Tensor,
    ) -> Tensor:
        context.save_for_backward(grad_rows, grad_weight)
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grad_rows, grad_weight = context.saved_tensors
        return grad_rows * scale, grad_weight * scale, None, None, None


class FusedLoss:
    """A `forward` for `CrossEntropy`, which takes a chunk of rows at a time.

    Its method `consistent` is one for `ConsistentCrossEntropy`.

    Args:
        weight: The network's output projection, (vocabulary, dim).
        bias: Its fixed bias, if any.
        copies: What keeps the projection's copy in half precision up to date.
        compiled: Whether to compile torch's operations.
        by_kernel: Whether to use the Triton kernel instead. That needs `bias` to be None.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        copies: HalfWeights,
        *,
        compiled: bool,
        by_kernel: bool,
    ) -> None:
        self.weight = weight
        matrix = copies.copy_of(weight, VOCABULARY_STEP)
        if bias is not None:
            bias = functional.pad(bias.detach(), (0, len(matrix) - len(weight)))
        self.projection = Projection(matrix, bias, len(weight))

        self.compiled = compiled and not by_kernel
        self.chunk_loss: ChunkLoss = loss_by_torch
        self.chunk_consistency = consistency_by_torch
        most_logits = MOST_LOGITS
        if by_kernel:
            self.chunk_loss = loss_by_kernel
        elif compiled:
            self.chunk_loss = torch.compile(loss_by_torch)
            self.chunk_consistency = torch.compile(consistency_by_torch)
        else:
            most_logits = MOST_LOGITS_UNFUSED[weight.device.type]
        self.most_rows = max(8, most_logits // len(matrix))

    def __call__(self, module: CrossEntropy, forward_pass: ForwardPass) -> Tensor:
        rows = forward_pass.output.flatten(0, 1)
        return self._loss(self.chunk_loss, module, rows, forward_pass.batch)

    def consistent(self, module: ConsistentCrossEntropy, forward_pass: ForwardPass) -> Tensor:
        """Run the second pass, and return the loss of both."""
        rows = torch.stack([forward_pass.output, forward_pass.again().output], 2).flatten(0, 1)
        chunk_loss = partial(self.chunk_consistency, consistency=module.consistency)
        return self._loss(chunk_loss, module, rows, forward_pass.batch)

    def _loss(
        self, chunk_loss: ChunkLoss, module: CrossEntropy, rows: Tensor, batch: Batch
    ) -> Tensor:
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            results = self._loss_and_gradients(
                chunk_loss,
                module,
                rows.detach(),
                batch.target.ids.flatten(),
                batch.loss_mask.flatten(),
            )
        return _ForwardGradients.apply(rows, self.weight, *results)  # type: ignore[no-untyped-call]

    def _loss_and_gradients(
        self,
        chunk_loss: ChunkLoss,
        module: CrossEntropy,
        rows: Tensor,
        labels: Tensor,
        loss_mask: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        # Two passes have twice the logits, and their divergence needs as many temporaries again.
        count = math.ceil(len(rows) * module.passes**2 / self.most_rows)
        chunks = zip(*(x.tensor_split(count) for x in (rows, labels, loss_mask)), strict=True)
        losses = []
        grad_chunks = []
        grad_weight = None
        for views in chunks:
            chunk = [view.detach() for view in views]  # or the compiler guards on the views' bases
            if self.compiled:
                for tensor in chunk:
                    torch._dynamo.maybe_mark_dynamic(tensor, 0)
            loss, grad_chunk, grad_matrix = chunk_loss(
                chunk[0], chunk[1], chunk[2], self.projection, module.smoothing
            )
            losses.append(loss)
            grad_chunks.append(grad_chunk)
            if grad_weight is None:
                grad_weight = grad_matrix.float()
            else:
                grad_weight.add_(grad_matrix)
        assert grad_weight is not None
        return torch.stack(losses).sum(), torch.cat(grad_chunks), grad_weight
