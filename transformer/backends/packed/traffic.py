"""Changes to compiled layers that move fewer bytes. Closing a returned stack undoes one.

Both apply only while gradients are on. Validation runs the plain code, in its own precision.
"""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...model.attention import SelfAttention
from ...model.batch import Layout
from ...model.cache import KeyValueCache
from ...model.interface import Network
from ...model.layers import Layer, Residual, Stack
from ...model.positions import Rotary, RotaryTable, angles_at
from ..patching import Forward, replace_by_type, replace_forwards


def has_plain_layers(network: Network) -> bool:
    """Tell whether all of a network's stacks are made of h5nmt's own layers and attention."""
    stacks = [module for module in network.modules() if isinstance(module, Stack)]
    return all(
        type(layer) is Layer and type(layer.attention.inner) is SelfAttention
        for stack in stacks
        for layer in stack.layers
    )


def use_compact_rotary(network: Network) -> ExitStack:
    """Rotate only queries and keys, by a table of cosines and sines that is a sixth as large."""
    undo = replace_by_type(network, {SelfAttention: _self_attention})
    for stack in network.modules():
        # Only the stacks' tables serve self-attention. Cross-attention keeps its own.
        if isinstance(stack, Stack) and stack.rotary_table is not None:
            undo.enter_context(replace_by_type(stack.rotary_table, {RotaryTable: _compact_table}))
    return undo


def _compact_table(module: RotaryTable, positions: Tensor) -> Tensor:
    """Return the cosine and the sine for each pair: (time, 1, 1, 1, head_dim / 2, 2)."""
    if not torch.is_grad_enabled():
        return RotaryTable.forward(module, positions)
    angles = angles_at(positions, module.head_dim)[:, None, None, None]
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def _self_attention(
    module: SelfAttention, x: Tensor, layout: Layout, table: Tensor, cache: KeyValueCache | None
) -> Tensor:
    if not torch.is_grad_enabled():
        return SelfAttention.forward(module, x, layout, table, cache)
    assert cache is None and type(module.rotary) is Rotary
    projected = module.project(x)  # (time, batch, heads, 3, head_dim)
    pairs = projected[:, :, :, :2].unflatten(-1, (-1, 2))
    # (a, b) becomes (a cos - b sin, b cos + a sin), in a form that compiles to one pointwise loop.
    signs = 2 * torch.arange(2, device=x.device) - 1
    rotated = pairs * table[..., :1] + pairs.flip(-1) * (table[..., 1:] * signs)
    query, key = rotated.flatten(-2).to(projected.dtype).unbind(3)
    value = projected[:, :, :, 2]
    attended = module.attend(query, key, value, layout, layout, module.causal)
    return module.out(attended.flatten(2))


def use_half_residual(network: Network) -> ExitStack:
    """Keep the residual stream in bf16. Layer norm still computes in fp32.

    Call it after compiling the layers: the first layer's input is then cast outside the compiled
    code, which can stay the same for all layers.
    """
    undo = replace_by_type(network, {Residual: _half_residual})
    undo.enter_context(
        replace_forwards(
            (layer, partial(_with_half_input, layer.forward)) for layer in network.layers().values()
        )
    )
    return undo


def _with_half_input(forward: Forward, x: Tensor, *arguments: Any) -> Tensor:
    return forward(x.bfloat16() if torch.is_grad_enabled() else x, *arguments)


def _half_residual(module: Residual, x: Tensor, *arguments: Any) -> Tensor:
    """Cast the result back, as a layer norm after the sum gives fp32."""
    output = Residual.forward(module, x, *arguments)
    return output.bfloat16() if torch.is_grad_enabled() else output
