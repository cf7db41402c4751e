"""Attention for training on a CPU at sentence lengths, with its backward pass written out.

OpenBLAS multiplies small matrices where they lie, so queries, keys and values, and their gradients,
stay packed as the projections have them. The scores are (keys, batch * heads, queries): torch's
softmax is several times slower along a short last axis than along the first.
"""

from typing import Any

import torch
from torch import Tensor

from .fast import dropout_factors
from .products import openblas_product


def _matrices(*packs: Tensor) -> list[Tensor]:
    """Views (batch * heads, time, head_dim) of what is in (time, batch, heads, parts, head_dim)."""
    return [part for pack in packs for part in pack.flatten(1, 2).permute(2, 1, 0, 3).unbind()]


class ShortAttention(torch.autograd.Function):
    """`packs` hold the query, the key and the value between them. See `attention.attend`."""

    @staticmethod
    def forward(context: Any, bias: Tensor | None, rate: float, *packs: Tensor) -> Tensor:
        time, batch, heads, _, head_dim = packs[0].shape
        query, key, value = _matrices(*packs)
        scores = query.new_empty(key.shape[1], batch, heads, time)
        openblas_product(key, query.mT, scores.flatten(1, 2).transpose(0, 1))
        if bias is None:
            bias = query.new_full((1, 1, time, time), -torch.inf).triu_(1)
        torch.add(bias.permute(3, 0, 1, 2), scores, alpha=head_dim**-0.5, out=scores)
        weights = scores.flatten(1, 2).softmax(0)
        kept = weights * dropout_factors(weights, rate) if rate else weights
        mixed = query.new_empty(time, batch, heads * head_dim)
        openblas_product(kept.permute(1, 2, 0), value, _by_head(mixed, head_dim))
        context.save_for_backward(weights, kept, *packs)
        return mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weights, kept, *packs = context.saved_tensors
        query, key, value = _matrices(*packs)
        gradients = [pack.new_empty(pack.shape) for pack in packs]
        to_query, to_key, to_value = _matrices(*gradients)
        head_dim = query.shape[2]
        gradient = _by_head(gradient.contiguous(), head_dim)
        openblas_product(kept.transpose(0, 1), gradient, to_value)
        to_scores = torch.empty_like(weights)
        openblas_product(value, gradient.mT, to_scores.transpose(0, 1))
        to_scores.mul_(kept).addcmul_(weights, to_scores.sum(0), value=-1).mul_(head_dim**-0.5)
        openblas_product(to_scores.permute(1, 2, 0), key, to_query)
        openblas_product(to_scores.transpose(0, 1), query, to_key)
        return None, None, *gradients


def _by_head(x: Tensor, head_dim: int) -> Tensor:
    return x.view(len(x), -1, head_dim).transpose(0, 1)
