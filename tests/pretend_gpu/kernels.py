"""Variable-length attention for a CPU, one sequence at a time, with FlashAttention's demands."""

from itertools import pairwise

import torch
import torch.nn.attention.varlen


def _sequences(query, key, value, query_bounds, key_bounds, most_queries, most_keys, causal):
    """For each: its rows among the queries and the keys, and its attention (heads, query, key)."""
    assert query.dtype == key.dtype == value.dtype and query.dtype.itemsize == 2
    assert query.shape[-1] % 8 == 0 and all(x.stride(-1) == 1 for x in (query, key, value))
    assert query_bounds.dtype == key_bounds.dtype == torch.int32
    assert (query_bounds[-1], key_bounds[-1]) == (len(query), len(key))  # or rows stay unwritten
    assert query_bounds.diff().max() <= most_queries and key_bounds.diff().max() <= most_keys
    spans = (pairwise(bounds.tolist()) for bounds in (query_bounds, key_bounds))
    for queries, keys in ((slice(*a), slice(*b)) for a, b in zip(*spans, strict=True)):
        scores = torch.einsum("qhd,khd->hqk", query[queries].float(), key[keys].float())
        if causal:
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        yield queries, keys, (scores * query.shape[-1] ** -0.5).softmax(2)


@torch.library.register_kernel("torch_attn::_varlen_attn", "cpu")
def _forward(query, key, value, queries, keys, most_queries, most_keys, causal=False, *more):
    out = torch.empty_like(query)
    shape = queries, keys, most_queries, most_keys, causal
    for rows, columns, attention in _sequences(query, key, value, *shape):
        out[rows] = torch.einsum("hqk,khd->qhd", attention, value[columns].float())
    return out, torch.zeros(query.shape[1], len(query)), torch.zeros(2, dtype=torch.uint64)


@torch.library.register_kernel("torch_attn::_varlen_attn_backward", "cpu")
def _backward(slope, query, key, value, out, log_sums, *shape):
    to_query, to_key, to_value = map(torch.empty_like, (query, key, value))
    for rows, columns, attention in _sequences(query, key, value, *shape[:5]):
        to_value[columns] = torch.einsum("hqk,qhd->khd", attention, slope[rows].float())
        pull = attention * torch.einsum("qhd,khd->hqk", slope[rows].float(), value[columns].float())
        to_scores = (pull - attention * pull.sum(2, keepdim=True)) * query.shape[-1] ** -0.5
        to_query[rows] = torch.einsum("hqk,khd->qhd", to_scores, key[columns].float())
        to_key[columns] = torch.einsum("hqk,qhd->khd", to_scores, query[rows].float())
    return to_query, to_key, to_value
