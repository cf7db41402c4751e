"""Attention at sentence lengths, where two batched products beat torch's fused kernel on a CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...model.attention import DotProductAttention
from ...model.batch import Layout
from .layers import WindowDropout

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
        full = query.dtype == key.dtype == torch.float32
        wins = rate or (full and len(query) * len(key) <= MOST_SCORES)
        if not wins or keys.offsets is not None:
            return DotProductAttention.forward(module, query, key, value, queries, keys, causal)
        bias = keys.bias
        if causal:
            bias = bias.new_full((1, 1, len(key), len(key)), -torch.inf).triu_(1)
        if full and self.by_openblas and torch.is_grad_enabled():
            inputs = query, key, value, bias, self.dropout, rate
            return _InPlaceAttention.apply(*inputs)  # type: ignore[no-untyped-call]
        with torch.autocast("cpu", enabled=False):  # products this small gain nothing by it
            return self._by_torch(query.float(), key.float(), value.float(), bias, rate)

    def _by_torch(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float
    ) -> Tensor:
        """With time first, and each head's parts together, the products read them in place."""
        _, batch, heads, head_dim = query.shape
        bias = bias.expand(batch, heads, -1, -1).flatten(0, 1)
        query, key, value = (x.flatten(1, 2).transpose(0, 1) for x in (query, key, value))
        scores = torch.baddbmm(bias, query, key.mT, alpha=head_dim**-0.5)  # (batch * heads, q, k)
        weights = scores.softmax(-1)
        if rate:
            weights = weights * self.dropout.factors(weights, rate)
        return torch.unflatten(torch.bmm(weights, value).transpose(0, 1), 1, (batch, heads))


def _matrices(x: Tensor) -> np.ndarray:
    """A view (batch, heads, a, b) of what is (a, batch, heads, b)."""
    return x.numpy().transpose(1, 2, 0, 3)


def _transposed(x: Tensor) -> np.ndarray:
    return x.numpy().transpose(1, 2, 3, 0)


class _InPlaceAttention(torch.autograd.Function):
    """With its backward pass written out, as OpenBLAS multiplies small matrices where they lie.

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
        scores, attended = key.new_empty(len(key), batch, heads, time), key.new_empty(query.shape)
        np.matmul(_matrices(key), _transposed(query), out=_matrices(scores))
        torch.add(bias.permute(3, 0, 1, 2), scores, alpha=head_dim**-0.5, out=scores)
        weights = scores.softmax(0)
        kept = weights * dropout.factors(weights, rate) if rate else weights
        np.matmul(_transposed(kept), _matrices(value), out=_matrices(attended))
        context.save_for_backward(query, key, value, weights, kept)
        return attended

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights, kept = context.saved_tensors
        to_query, to_key, to_value = (x.new_empty(x.shape) for x in (query, key, value))
        gradient, to_scores = gradient.contiguous(), torch.empty_like(weights)
        np.matmul(_matrices(kept), _matrices(gradient), out=_matrices(to_value))
        np.matmul(_matrices(value), _transposed(gradient), out=_matrices(to_scores))
        to_scores.mul_(kept).addcmul_(weights, to_scores.sum(0), value=-1)
        to_scores.mul_(query.shape[3] ** -0.5)
        np.matmul(_transposed(to_scores), _matrices(key), out=_matrices(to_query))
        np.matmul(_matrices(to_scores), _matrices(query), out=_matrices(to_key))
        return to_query, to_key, to_value, None, None, None
