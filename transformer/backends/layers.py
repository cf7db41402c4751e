"""What any device can do with a network's layers in training: recompute them, or compile them."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from ..model.interface import Network
from .patching import Forward, replace_forwards


def checkpoint_layers(network: Network) -> ExitStack:
    return replace_forwards(
        (layer, partial(checkpoint, layer.forward, use_reentrant=False))
        for layer in network.layers().values()
    )


def compile_layers(network: Network) -> ExitStack:
    return replace_forwards((layer, _compiled(layer)) for layer in network.layers().values())


def _compiled(layer: nn.Module) -> Forward:
    eager, compiled = layer.forward, torch.compile(layer.forward, dynamic=True)

    def forward(*inputs: Any, **named: Any) -> Any:
        # Search has other shapes at each step, and would use up the compiler's patience.
        return (compiled if layer.training else eager)(*inputs, **named)

    return forward
