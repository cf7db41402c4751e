"""Attention within tiles of whole sentences.

One program takes one head of one tile. As all of a query's keys are in its tile, the softmax needs
no running maximum, and the backward pass can recompute it and write all three gradients, without
atomics and without anything saved but the inputs.

All tensors are (tokens, heads, head_dim), and contiguous along their last axis.
"""

import triton
import triton.language as tl
from torch import Tensor

from ....model.batch import Tiles

SMALLEST_BLOCK = 16  # that `tl.dot` takes


@triton.jit
def _tile_tokens(offsets, sequence_ids, tile, TILE: tl.constexpr):
    """Return a tile's token indices, which of them exist, and the sequence of each."""
    tokens = tl.load(offsets + tile) + tl.arange(0, TILE)
    exists = tokens < tl.load(offsets + tile + 1)
    return tokens.to(tl.int64), exists, tl.load(sequence_ids + tokens, mask=exists, other=-1)


@triton.jit
def _load(head_start, tokens, exists, token_stride, HEAD_DIM: tl.constexpr, WIDTH: tl.constexpr):
    """Load one head's (TILE, WIDTH) block, padded with zeros."""
    columns = tl.arange(0, WIDTH)[None, :]
    mask = exists[:, None] & (columns < HEAD_DIM)
    return tl.load(head_start + tokens[:, None] * token_stride + columns, mask=mask, other=0.0)


@triton.jit
def _store(output, block, tokens, exists, head, heads, HEAD_DIM: tl.constexpr, WIDTH: tl.constexpr):
    """Store one head's block into a contiguous tensor."""
    columns = tl.arange(0, WIDTH)[None, :]
    mask = exists[:, None] & (columns < HEAD_DIM)
    pointers = output + (tokens[:, None] * heads + head) * HEAD_DIM + columns
    tl.store(pointers, block.to(output.dtype.element_ty), mask=mask)


@triton.jit
def _dot(a, b):
    return tl.dot(a, b, input_precision="ieee")  # which concerns fp32 only


@triton.jit
def _weights(q, k, query_ids, key_ids, scale, CAUSAL: tl.constexpr, TILE: tl.constexpr):
    """Return the attention weights (queries, keys) in fp32."""
    visible = query_ids[:, None] == key_ids[None, :]
    if CAUSAL:  # then queries and keys are the same tokens
        visible = visible & (tl.arange(0, TILE)[None, :] <= tl.arange(0, TILE)[:, None])
    # Finite, so that the rows that only pad the tile give no NaN.
    scores = tl.where(visible, _dot(q, tl.trans(k)) * scale, -1e30)
    exponentials = tl.exp(scores - tl.max(scores, 1)[:, None])
    return exponentials / tl.sum(exponentials, 1)[:, None]


@triton.jit
def forward_kernel(
    query,
    key,
    value,
    query_offsets,
    query_sequences,
    key_offsets,
    key_sequences,
    query_token_stride,
    query_head_stride,
    key_token_stride,
    key_head_stride,
    value_token_stride,
    value_head_stride,
    heads,
    scale,
    output,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    WIDTH: tl.constexpr,
):
    tile = tl.program_id(0) // heads
    head = tl.program_id(0) % heads
    if tl.load(query_offsets + tile) < tl.load(query_offsets + tile + 1):  # many tiles are empty
        rows, row_exists, query_ids = _tile_tokens(query_offsets, query_sequences, tile, TILE)
        keys, key_exists, key_ids = _tile_tokens(key_offsets, key_sequences, tile, TILE)
        query_head = query + head * query_head_stride
        key_head = key + head * key_head_stride
        value_head = value + head * value_head_stride
        q = _load(query_head, rows, row_exists, query_token_stride, HEAD_DIM, WIDTH)
        k = _load(key_head, keys, key_exists, key_token_stride, HEAD_DIM, WIDTH)
        v = _load(value_head, keys, key_exists, value_token_stride, HEAD_DIM, WIDTH)

        weights = _weights(q, k, query_ids, key_ids, scale, CAUSAL, TILE)
        attended = _dot(weights.to(v.dtype), v)
        _store(output, attended, rows, row_exists, head, heads, HEAD_DIM, WIDTH)


@triton.jit
def backward_kernel(
    query,
    key,
    value,
    query_offsets,
    query_sequences,
    key_offsets,
    key_sequences,
    query_token_stride,
    query_head_stride,
    key_token_stride,
    key_head_stride,
    value_token_stride,
    value_head_stride,
    heads,
    scale,
    grad_output,
    grad_query,
    grad_key,
    grad_value,
    CAUSAL: tl.constexpr,
    TILE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    WIDTH: tl.constexpr,
):
    tile = tl.program_id(0) // heads
    head = tl.program_id(0) % heads
    if tl.load(query_offsets + tile) < tl.load(query_offsets + tile + 1):
        rows, row_exists, query_ids = _tile_tokens(query_offsets, query_sequences, tile, TILE)
        keys, key_exists, key_ids = _tile_tokens(key_offsets, key_sequences, tile, TILE)
        query_head = query + head * query_head_stride
        key_head = key + head * key_head_stride
        value_head = value + head * value_head_stride
        grad_head = grad_output + head * HEAD_DIM
        q = _load(query_head, rows, row_exists, query_token_stride, HEAD_DIM, WIDTH)
        k = _load(key_head, keys, key_exists, key_token_stride, HEAD_DIM, WIDTH)
        v = _load(value_head, keys, key_exists, value_token_stride, HEAD_DIM, WIDTH)
        # Zero in the rows that pad the tile, so those add nothing to the keys' gradients.
        grad_attended = _load(grad_head, rows, row_exists, heads * HEAD_DIM, HEAD_DIM, WIDTH)

        weights = _weights(q, k, query_ids, key_ids, scale, CAUSAL, TILE)
        grad_v = _dot(tl.trans(weights.to(v.dtype)), grad_attended)
        _store(grad_value, grad_v, keys, key_exists, head, heads, HEAD_DIM, WIDTH)

        grad_weights = _dot(grad_attended, tl.trans(v))
        expectation = tl.sum(weights * grad_weights, 1)[:, None]
        grad_scores = (weights * (grad_weights - expectation) * scale).to(q.dtype)
        grad_q = _dot(grad_scores, k)
        _store(grad_query, grad_q, rows, row_exists, head, heads, HEAD_DIM, WIDTH)
        grad_k = _dot(tl.trans(grad_scores), q)
        _store(grad_key, grad_k, keys, key_exists, head, heads, HEAD_DIM, WIDTH)


def constants(head_dim: int, tile: int, causal: bool) -> dict[str, int | bool]:
    """Return the values for which a kernel is compiled. None depends on a batch's shape."""
    width = max(SMALLEST_BLOCK, triton.next_power_of_2(head_dim))
    return {"CAUSAL": causal, "TILE": tile, "HEAD_DIM": head_dim, "WIDTH": width}


def warps(head_dim: int) -> int:
    """Return the number of warps among which a tile's blocks fit into registers."""
    return 4 if head_dim <= 64 else 8


def launch(
    inputs: tuple[Tensor, Tensor, Tensor],
    queries: Tiles,
    keys: Tiles,
    causal: bool,
    tile: int,
    outputs: tuple[Tensor, ...],
) -> None:
    """Run the forward or the backward kernel. Rows outside the tiles are left as they are.

    Args:
        inputs: Query, key and value.
        queries: The tiles of the query.
        keys: The tiles of the key and the value.
        causal: Whether to hide later keys from each query.
        tile: The most tokens in a tile.
        outputs: For the forward pass, the output. For the backward pass, the output's gradient,
            and then those of query, key and value. All are contiguous.
    """
    _, heads, head_dim = inputs[0].shape
    strides = [stride for tensor in inputs for stride in tensor.stride()[:2]]
    kernel = forward_kernel if len(outputs) == 1 else backward_kernel
    programs = (len(queries.offsets) - 1) * heads
    kernel[(programs,)](
        *inputs,
        queries.offsets,
        queries.sequence_ids,
        keys.offsets,
        keys.sequence_ids,
        *strides,
        heads,
        head_dim**-0.5,
        *outputs,
        **constants(head_dim, tile, causal),
        num_warps=warps(head_dim),
        enable_fp_fusion=True,
    )
