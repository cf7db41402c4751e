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

_LATE_FUSION = "triton.mix_order_reduction"


def checkpoint_layers(network: Network) -> ExitStack:
    return replace_forwards(
        (layer, partial(checkpoint, layer.forward, use_reentrant=False))
        for layer in network.layers().values()
    )


def compile_layers(network: Network) -> ExitStack:
    """One at a time, so that like layers share code, and each one's gradient is ready early."""
    undo = replace_forwards((layer, _compiled(layer)) for layer in network.layers().values())
    undo.enter_context(torch._dynamo.config.patch(optimize_ddp=False))  # it would cut layers up
    return undo


def _compiled(layer: nn.Module) -> Forward:
    known = type(layer) is Layer
    # That fusion sets in beyond some length, and would replace the code that a run has checked.
    options: dict[str, Any] = dict.fromkeys(
        {_LATE_FUSION} & {*torch._inductor.list_options()}, False
    )
    eager = layer.forward
    compiled = torch.compile(eager, dynamic=None if known else True, options=options)

    def forward(*inputs: Any, **named: Any) -> Any:
        if not torch.is_grad_enabled():  # search has other shapes at each step
            return eager(*inputs, **named)
        if known:
            map_tensors(_mark_lengths, inputs)
        return compiled(*inputs, **named)

    return forward


def _mark_lengths(tensor: Tensor) -> None:
    """Time, batch and a bias's last axis vary. The widths stay fixed, which makes better code."""
    for axis in (0, 3) if tensor.ndim == 4 else (0, 1)[: tensor.ndim]:
        torch._dynamo.maybe_mark_dynamic(tensor, axis)
