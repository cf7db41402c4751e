"""Attention over packed sentences, several to a tile. `DotProductAttention` is its plain twin.

FlashAttention gives each sentence a tile of 128 x 128 scores, of which one of 28 tokens uses 5%.
Here whole sentences share a tile of 64 x 64, masked by sentence (`kernels/attention.py`). Longer
ones come first in the batch, and go to FlashAttention, which sees the others as empty. Both write
to the same tensors, so nothing is gathered or copied.

The two are one operator, which the compiler does not look into. So one compiled layer serves
batches with and without long sentences. The host decides by shapes alone, as a CUDA graph needs.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.sequences import Sequences
from ...model.attention import DotProductAttention
from ...model.batch import Batch, Layout, Tiles
from ..base import Backend
from ..features import compare
from .attention import BLOCK, drops_out

TILE = 64
WIDEST_HEAD = 128  # whose blocks fit into a multiprocessor's registers and shared memory
# The lengths of the sources and the targets that the check uses: all short, and then mixed.
CHECKED_LENGTHS = (
    ([30, 34, 1, 64, 7], [25, 39, 5, 2, 64]),
    ([9, 65, 20, 3, 140], [12, 30, 21, 70, 129]),
)
TOLERANCE = 0.05  # far above the rounding of bf16, and far below a wrong mask's error


def short_attention(
    module: DotProductAttention,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Layout,
    keys: Layout,
    causal: bool,
) -> Tensor:
    """Stand in for the `forward` of `DotProductAttention`."""
    if queries.tiles is None or keys.tiles is None or drops_out(module):
        return DotProductAttention.forward(module, query, key, value, queries, keys, causal)
    attended, _ = _attend(
        query.squeeze(1),
        key.squeeze(1),
        value.squeeze(1),
        [*queries.tiles, *keys.tiles],
        queries.bias.shape[-1],
        causal,
    )
    return attended[:, None]


def _launch(
    inputs: tuple[Tensor, Tensor, Tensor],
    queries: Tiles,
    keys: Tiles,
    causal: bool,
    outputs: tuple[Tensor, ...],
) -> None:
    from .kernels import attention  # only now, as it imports Triton

    attention.launch(inputs, queries, keys, causal, TILE, outputs)


def _both_sides(tiles: list[Tensor]) -> tuple[Tiles, Tiles]:
    """Return the tiles of the queries and of the keys. An operator takes no named tuples."""
    fields = len(Tiles._fields)
    return Tiles(*tiles[:fields]), Tiles(*tiles[fields:])


def _empty_results(query: Tensor, *unused: Any) -> tuple[Tensor, Tensor]:
    tokens, heads, _ = query.shape
    return query.new_empty(query.shape), query.new_empty(heads, tokens, dtype=torch.float32)


def _empty_gradients(
    query: Tensor, key: Tensor, value: Tensor, *unused: Any
) -> tuple[Tensor, Tensor, Tensor]:
    return query.new_empty(query.shape), key.new_empty(key.shape), value.new_empty(value.shape)


@torch.library.custom_op("h5nmt::short_attention", mutates_args=())
def _attend(
    query: Tensor, key: Tensor, value: Tensor, tiles: list[Tensor], longest: int, causal: bool
) -> tuple[Tensor, Tensor]:
    """Return the output, and the log-sums that FlashAttention's backward pass needs.

    Query, key, value and output are (tokens, heads, head_dim), contiguous along the last axis.
    """
    queries, keys = _both_sides(tiles)
    if longest > TILE:
        # `varlen_attn` calls this too, unless it prefers cuDNN, which plans anew for each shape.
        output, log_sums, *_ = torch.ops.aten._flash_attention_forward(
            query,
            key,
            value,
            queries.long_offsets,
            keys.long_offsets,
            longest,
            longest,
            dropout_p=0.0,
            is_causal=causal,
            return_debug_mask=False,
        )
        output = output.contiguous()
    else:
        output, log_sums = _empty_results(query)
    _launch((query, key, value), queries, keys, causal, (output,))
    return output, log_sums


@torch.library.custom_op("h5nmt::short_attention_backward", mutates_args=())
def _attend_backward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    log_sums: Tensor,
    tiles: list[Tensor],
    grad_output: Tensor,
    longest: int,
    causal: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of query, key and value."""
    queries, keys = _both_sides(tiles)
    grad_output = grad_output.contiguous()
    if longest > TILE:
        gradients = torch.ops.aten._flash_attention_backward(
            grad_output,
            query,
            key,
            value,
            output,
            log_sums,
            queries.long_offsets,
            keys.long_offsets,
            longest,
            longest,
            dropout_p=0.0,
            is_causal=causal,
            rng_state=query.new_empty(2, dtype=torch.uint64),  # read only with dropout
            unused=query.new_empty(0),
        )
    else:
        gradients = _empty_gradients(query, key, value)
    grad_query, grad_key, grad_value = (gradient.contiguous() for gradient in gradients)
    outputs = (grad_output, grad_query, grad_key, grad_value)
    _launch((query, key, value), queries, keys, causal, outputs)
    return grad_query, grad_key, grad_value


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    query, key, value, tiles, ctx.longest, ctx.causal = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(query, key, value, *output, *tiles)


def _backward(ctx: Any, grad_output: Tensor, grad_log_sums: Tensor) -> tuple[Any, ...]:
    query, key, value, output, log_sums, *tiles = ctx.saved_tensors
    gradients = _attend_backward(
        query, key, value, output, log_sums, tiles, grad_output, ctx.longest, ctx.causal
    )
    return *gradients, [None] * len(tiles), None, None


_attend.register_fake(_empty_results)
_attend_backward.register_fake(_empty_gradients)
_attend.register_autograd(_backward, setup_context=_save)


def check(backend: Backend, heads: int, head_dim: int) -> None:
    """Compare plain, causal and cross-attention with the plain twin. Raise if they differ."""
    for lengths_by_side in CHECKED_LENGTHS:
        sides = [
            Sequences(np.zeros(sum(lengths), np.int32), np.array(lengths))
            for lengths in lengths_by_side
        ]
        batch = backend.send(Batch.pack_in_tiles(sides, BLOCK, TILE))
        source = batch.sources[0].layout
        target = batch.target.layout
        cases = [(source, source, False), (target, target, True), (target, source, False)]
        for queries, keys, causal in cases:
            compare_with_twin(backend, queries, keys, causal, (heads, head_dim), TOLERANCE)


def compare_with_twin(
    backend: Backend,
    queries: Layout,
    keys: Layout,
    causal: bool,
    head_shape: tuple[int, int],
    tolerance: float,
) -> None:
    """Compare output and gradients on random inputs, in the backend's precision against fp32."""
    generator = torch.Generator().manual_seed(0)
    heads, head_dim = head_shape

    def random(layout: Layout) -> Tensor:
        """Draw two tensors that are interleaved, as a layer's projections are."""
        shape = (len(layout.positions), 1, heads, 2, head_dim)
        return backend.send(torch.randn(shape, generator=generator)).to(backend.dtype)

    query_and_grad_output = random(queries)
    key_and_value = random(keys)
    module = DotProductAttention(dropout=0.0)
    results = []
    for forward, dtype in (short_attention, backend.dtype), (type(module).forward, torch.float32):
        query, grad_output = query_and_grad_output.to(dtype).unbind(3)
        inputs = [x.detach().requires_grad_() for x in (query, *key_and_value.to(dtype).unbind(3))]
        output = forward(module, inputs[0], inputs[1], inputs[2], queries, keys, causal)
        (output * grad_output).sum().backward()
        results.append([output.detach(), *(x.grad for x in inputs)])
    names = ("output", "query's gradient", "key's gradient", "value's gradient")
    for name, fast, plain in zip(names, *results, strict=True):
        compare(name, fast, plain, tolerance)
