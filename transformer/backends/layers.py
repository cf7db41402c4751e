"""What any device can do with a network's layers in training: recompute them, or compile them."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..model.batch import map_tensors
from ..model.interface import Network
from ..model.layers import Layer
from .patching import Forward, replace_forwards

# This fusion of Inductor's sets in beyond some length, and would replace code that was checked.
_LENGTH_DEPENDENT_FUSION = "triton.mix_order_reduction"


def checkpoint_layers(network: Network) -> ExitStack:
    """Recompute each layer in the backward pass, until the returned stack is closed."""
    return replace_forwards(
        (layer, partial(checkpoint, layer.forward, use_reentrant=False))
        for layer in network.layers().values()
    )


def compile_layers(network: Network) -> ExitStack:
    """Compile each layer for training, until the returned stack is closed.

    One at a time, so that like layers share code, and each one's gradient is ready early.
    """
    undo = replace_forwards((layer, _compiled(layer)) for layer in network.layers().values())
    undo.enter_context(torch._dynamo.config.patch(optimize_ddp=False))  # it would cut layers up
    return undo


def _compiled(layer: nn.Module) -> Forward:
    """Return a `forward` for the layer that is compiled whenever gradients are on."""
    shapes_known = type(layer) is Layer
    options: dict[str, Any] = {}
    if _LENGTH_DEPENDENT_FUSION in torch._inductor.list_options():
        options[_LENGTH_DEPENDENT_FUSION] = False
    eager = layer.forward
    compiled = torch.compile(eager, dynamic=None if shapes_known else True, options=options)

    def forward(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():  # search has other shapes at each step
            return eager(*args, **kwargs)
        if shapes_known:
            map_tensors(_mark_varying_axes, args)
        return compiled(*args, **kwargs)

    return forward


def _mark_varying_axes(tensor: Tensor) -> None:
    """Tell the compiler which sizes vary. The widths stay fixed, which makes better code."""
    is_attention_bias = tensor.ndim == 4
    axes = (0, 3) if is_attention_bias else range(min(2, tensor.ndim))  # time and batch
    for axis in axes:
        torch._dynamo.maybe_mark_dynamic(tensor, axis)
