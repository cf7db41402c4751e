"""Attention at sentence lengths, where two batched products beat torch's fused kernel on a CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...model.attention import DotProductAttention
from ...model.batch import Layout
from .dropout import WindowDropout

MOST_SCORES = 128 * 128  # per head; beyond this the fused kernel wins, unless it drops out


@dataclass(frozen=True)
class ShortAttention:
    """A `forward` for `DotProductAttention` in training."""

    dropout: WindowDropout
    by_openblas: bool

    def __call__(
        self,
        module: DotProductAttention,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        queries: Layout,
        keys: Layout,
        causal: bool,
    ) -> Tensor:
        rate = module.dropout if module.training else 0
        is_fp32 = query.dtype == key.dtype == torch.float32
        is_faster = rate > 0 or (is_fp32 and len(query) * len(key) <= MOST_SCORES)
        is_packed = keys.offsets is not None
        if is_packed or not is_faster:
            return DotProductAttention.forward(module, query, key, value, queries, keys, causal)
        bias = keys.bias
        if causal:
            bias = bias.new_full((1, 1, len(key), len(key)), -torch.inf).triu_(1)
        if is_fp32 and self.by_openblas and torch.is_grad_enabled():
            return _OpenBlasAttention.apply(query, key, value, bias, self.dropout, rate)  # type: ignore[no-untyped-call]
        with torch.autocast("cpu", enabled=False):  # products this small gain nothing by it
            return self._by_torch(query.float(), key.float(), value.float(), bias, rate)

    def _by_torch(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float
    ) -> Tensor:
        """Attend with two calls of `bmm`, which read the time-first tensors without a copy."""
        _, batch, heads, head_dim = query.shape
        bias = bias.expand(batch, heads, -1, -1).flatten(0, 1)
        query, key, value = (x.flatten(1, 2).transpose(0, 1) for x in (query, key, value))
        scores = torch.baddbmm(bias, query, key.mT, alpha=head_dim**-0.5)  # (batch * heads, q, k)
        weights = scores.softmax(-1)
        if rate:
            weights = weights * self.dropout.mask(weights, rate)
        return torch.unflatten(torch.bmm(weights, value).transpose(0, 1), 1, (batch, heads))


def _matrices(x: Tensor) -> np.ndarray:
    """View (rows, batch, heads, columns) as (batch, heads, rows, columns)."""
    return x.numpy().transpose(1, 2, 0, 3)


def _transposed(x: Tensor) -> np.ndarray:
    """View (rows, batch, heads, columns) as (batch, heads, columns, rows)."""
    return x.numpy().transpose(1, 2, 3, 0)


class _OpenBlasAttention(torch.autograd.Function):
    """Attention with its backward pass written out, as OpenBLAS multiplies strided views in place.

    The scores are (keys, batch, heads, queries): torch's softmax is several times slower along a
    short last axis than along the first. Views are NumPy's, as each of torch's would hand Python's
    lock to another lane.
    """

    @staticmethod
    @np.errstate(all="ignore")
    def forward(
        context: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor,
        dropout: WindowDropout,
        rate: float,
    ) -> Tensor:
        time, batch, heads, head_dim = query.shape
        scores = key.new_empty(len(key), batch, heads, time)
        attended = key.new_empty(query.shape)
        np.matmul(_matrices(key), _transposed(query), out=_matrices(scores))
        torch.add(bias.permute(3, 0, 1, 2), scores, alpha=head_dim**-0.5, out=scores)
        weights = scores.softmax(0)
        kept = weights * dropout.mask(weights, rate) if rate else weights
        np.matmul(_transposed(kept), _matrices(value), out=_matrices(attended))
        context.save_for_backward(query, key, value, weights, kept)
        return attended

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights, kept = context.saved_tensors
        grad_query = query.new_empty(query.shape)
        grad_key = key.new_empty(key.shape)
        grad_value = value.new_empty(value.shape)
        grad_output = grad_output.contiguous()
        grad_scores = torch.empty_like(weights)
        np.matmul(_matrices(kept), _matrices(grad_output), out=_matrices(grad_value))
        np.matmul(_matrices(value), _transposed(grad_output), out=_matrices(grad_scores))
        # Back through the dropout and the softmax, and then through the scaling.
        grad_scores.mul_(kept).addcmul_(weights, grad_scores.sum(0), value=-1)
        grad_scores.mul_(query.shape[3] ** -0.5)
        np.matmul(_transposed(grad_scores), _matrices(key), out=_matrices(grad_query))
        np.matmul(_matrices(grad_scores), _matrices(query), out=_matrices(grad_key))
        return grad_query, grad_key, grad_value, None, None, None
