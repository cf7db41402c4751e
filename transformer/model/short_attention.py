"""Attention for training on a CPU at sentence lengths, with its backward pass written out.

OpenBLAS multiplies small matrices where they lie, so queries, keys and values, and their gradients,
stay packed as the projections have them. The scores are (keys, batch, heads, queries): torch's
softmax is several times slower along a short last axis than along the first. Views are NumPy's,
as each of torch's would hand Python's lock to another lane.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .fast import dropout_factors


def _parts(*packs: Tensor) -> list[np.ndarray]:
    """Views (batch, heads, time, head_dim) of what is in (time, batch, heads, parts, head_dim)."""
    return [part for pack in packs for part in pack.numpy().transpose(3, 1, 2, 0, 4)]


def _by_key(scores: Tensor) -> np.ndarray:
    return scores.numpy().transpose(1, 2, 0, 3)


def _flipped(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(2, 3)


class ShortAttention(torch.autograd.Function):
    """`packs` hold the query, the key and the value between them. See `attention.attend`."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(context: Any, bias: Tensor | None, rate: float, *packs: Tensor) -> Tensor:
        query, key, value = _parts(*packs)
        batch, heads, time, head_dim = query.shape
        scores = packs[0].new_empty(key.shape[2], batch, heads, time)
        np.matmul(key, _flipped(query), out=_by_key(scores))
        if bias is None:
            bias = scores.new_full((1, 1, time, time), -torch.inf).triu_(1)
        torch.add(bias.permute(3, 0, 1, 2), scores, alpha=head_dim**-0.5, out=scores)
        weights = scores.softmax(0)
        kept = weights * dropout_factors(weights, rate) if rate else weights
        mixed = scores.new_empty(time, batch, heads * head_dim)
        np.matmul(_flipped(_by_key(kept)), value, out=_by_head(mixed, heads))
        context.save_for_backward(weights, kept, *packs)
        return mixed

    @staticmethod
    @np.errstate(all="ignore")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weights, kept, *packs = context.saved_tensors
        query, key, value = _parts(*packs)
        gradients = [pack.new_empty(pack.shape) for pack in packs]
        to_query, to_key, to_value = _parts(*gradients)
        _, heads, _, head_dim = query.shape
        to_mixed, to_scores = _by_head(gradient.contiguous(), heads), torch.empty_like(weights)
        np.matmul(_by_key(kept), to_mixed, out=to_value)
        np.matmul(value, _flipped(to_mixed), out=_by_key(to_scores))
        to_scores.mul_(kept).addcmul_(weights, to_scores.sum(0), value=-1).mul_(head_dim**-0.5)
        np.matmul(_flipped(_by_key(to_scores)), key, out=to_query)
        np.matmul(_by_key(to_scores), query, out=to_key)
        return None, None, *gradients


def _by_head(x: Tensor, heads: int) -> np.ndarray:
    return x.numpy().reshape(*x.shape[:2], heads, -1).transpose(1, 2, 0, 3)
