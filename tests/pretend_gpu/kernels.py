"""A card's kernels for a CPU, one sequence at a time, with the demands of the real ones.

Rows that a real kernel would leave unwritten are NaN here.
"""

from itertools import pairwise

import torch
import torch.nn.attention.varlen


def _attention_weights(query, key, rows, columns, causal, visible=None):
    """(heads, queries, keys), in fp32."""
    scores = torch.einsum("qhd,khd->hqk", query[rows].float(), key[columns].float())
    if causal:
        scores = scores + torch.full_like(scores, -torch.inf).triu(1)
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    return (scores * query.shape[-1] ** -0.5).softmax(2)


def _spans(query_offsets, key_offsets):
    """The rows of the queries and of the keys, for each sequence or tile that is not empty."""
    assert query_offsets.dtype == key_offsets.dtype == torch.int32
    sides = (pairwise(offsets.tolist()) for offsets in (query_offsets, key_offsets))
    return [(slice(*a), slice(*b)) for a, b in zip(*sides, strict=True) if a[0] < a[1]]


def _sequences(query, key, value, query_offsets, key_offsets, most_queries, most_keys, causal):
    assert query.dtype == key.dtype == value.dtype and query.shape[-1] % 8 == 0
    assert all(x.stride(-1) == 1 for x in (query, key, value))
    assert query_offsets[0] == key_offsets[0] == 0
    assert query_offsets.diff().max() <= most_queries and key_offsets.diff().max() <= most_keys
    for rows, columns in _spans(query_offsets, key_offsets):
        yield rows, columns, _attention_weights(query, key, rows, columns, causal)


def _unwritten(like):
    return like.new_full(like.shape, torch.nan)


def _write_output(blocks, value, output):
    for rows, columns, weights in blocks:
        output[rows] = torch.einsum("hqk,khd->qhd", weights, value[columns].float())


def _write_gradients(blocks, query, key, value, grad_output, grad_query, grad_key, grad_value):
    for rows, columns, weights in blocks:
        grad_rows = grad_output[rows].float()
        grad_value[columns] = torch.einsum("hqk,qhd->khd", weights, grad_rows)
        products = weights * torch.einsum("qhd,khd->hqk", grad_rows, value[columns].float())
        grad_scores = (products - weights * products.sum(2, keepdim=True)) * query.shape[-1] ** -0.5
        grad_query[rows] = torch.einsum("hqk,khd->qhd", grad_scores, key[columns].float())
        grad_key[columns] = torch.einsum("hqk,qhd->khd", grad_scores, query[rows].float())


def _flash_forward(query, key, value, *shape):
    output = _unwritten(query)
    _write_output(_sequences(query, key, value, *shape), value, output)
    return output, torch.zeros(query.shape[1], len(query)), torch.zeros(2, dtype=torch.uint64)


def _flash_backward(grad_output, query, key, value, *shape):
    gradients = tuple(map(_unwritten, (query, key, value)))
    blocks = _sequences(query, key, value, *shape)
    _write_gradients(blocks, query, key, value, grad_output, *gradients)
    return gradients


@torch.library.register_kernel("torch_attn::_varlen_attn", "cpu")
def _varlen(query, key, value, queries, keys, most_queries, most_keys, causal=False, *more):
    assert query.dtype.itemsize == 2
    return _flash_forward(query, key, value, queries, keys, most_queries, most_keys, causal)


@torch.library.register_kernel("torch_attn::_varlen_attn_backward", "cpu")
def _varlen_backward(grad_output, query, key, value, output, log_sums, *shape):
    return _flash_backward(grad_output, query, key, value, *shape[:5])


@torch.library.register_kernel("aten::_flash_attention_forward", "cpu")
def _aten_forward(query, key, value, queries, keys, most_queries, most_keys, rate, causal, debug):
    results = _flash_forward(query, key, value, queries, keys, most_queries, most_keys, causal)
    return *results, torch.empty(0), torch.empty(0)


@torch.library.register_kernel("aten::_flash_attention_backward", "cpu")
def _aten_backward(grad_output, query, key, value, output, log_sums, *more):
    *shape, _, causal, _, _ = more
    return _flash_backward(grad_output, query, key, value, *shape, causal)


def tile_attention(inputs, queries, keys, causal, outputs):
    """For `short_attention._launch`. Triton's interpreter is slow, and wrong in bf16."""
    query, key, value = inputs
    assert all(x.stride(-1) == 1 for x in inputs) and all(x.is_contiguous() for x in outputs)
    assert queries.offsets.diff().max() <= 64 and keys.offsets.diff().max() <= 64
    blocks = []
    for rows, columns in _spans(queries.offsets, keys.offsets):
        visible = queries.sequence_ids[rows, None] == keys.sequence_ids[columns]
        weights = _attention_weights(query, key, rows, columns, causal, visible)
        blocks.append((rows, columns, weights))
    if len(outputs) == 1:
        _write_output(blocks, value, *outputs)
    else:
        _write_gradients(blocks, query, key, value, *outputs)


def cross_entropy(logits, labels, loss_mask, size, smoothing, gain):
    """For `loss._launch`."""
    log_probs = logits[:, :size].float().log_softmax(1)
    wanted = torch.nn.functional.one_hot(labels, size) * (1 - smoothing) + smoothing / size
    logits[:, size:] = 0
    logits[:, :size] = (log_probs.exp() - wanted) * loss_mask[:, None] * gain
    return -(wanted * log_probs).sum(1) * loss_mask


STAND_INS = {
    "transformer.backends.packed.short_attention._launch": tile_attention,
    "transformer.backends.packed.loss._launch": cross_entropy,
}
