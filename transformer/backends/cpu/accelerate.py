"""Which module gets which speed-up. Closing a returned stack makes the modules plain again."""

import sys
from contextlib import ExitStack
from functools import partial
from types import MethodType

import torch
from torch import nn

from ...model.attention import DotProductAttention
from ...model.interface import Network
from ...model.layers import FeedForward, Residual, WordDropout
from ...model.objective import ConsistentCrossEntropy, CrossEntropy
from ...model.positions import Rotary
from ..patching import Forward, replace_by_type, replace_forwards
from . import layers
from .attention import ShortAttention
from .dropout import DropoutCalls, Noise, WindowDropout
from .libraries import mkl_holds_back
from .loss import ChunkedConsistency, ChunkedLoss
from .matmul import Matmul, large_linear

Replacements = dict[type[nn.Module], Forward]


def _pretrained_replacements() -> Replacements:
    """Return the speed-ups for modules of `transformers`, without importing that library."""
    activations = sys.modules.get("transformers.activations")
    return {activations.NewGELUActivation: layers.tanh_gelu} if activations else {}


def skip_unread_tokens(network: Network) -> ExitStack:
    """Drop all tokens but the first, from the point on where only that one reaches the result."""
    module = network.before_first_token_only()
    if module is None:
        return ExitStack()
    return replace_forwards([(module, MethodType(layers.first_token, module))])


def speed_up_dropout_calls(network: Network, noise: Noise) -> ExitStack:
    """Give a pretrained model the fast dropout where it calls torch's functions directly."""
    if not network.settings.pretrained:
        return ExitStack()
    calls = DropoutCalls(WindowDropout(noise, None))
    # Layer by layer, so that recomputing one draws the same masks.
    return replace_forwards(
        (layer, partial(calls.around, layer.forward)) for layer in network.layers().values()
    )


def speed_up_inference(module: nn.Module) -> ExitStack:
    """Speed up search and scoring."""
    replacements: Replacements = {Rotary: layers.rotary, nn.LogSoftmax: layers.log_softmax_in_place}
    if mkl_holds_back():
        replacements[nn.Linear] = large_linear
    return replace_by_type(module, replacements | _pretrained_replacements())


def speed_up_training(
    module: nn.Module, matmul: Matmul, noise: Noise, generator: torch.Generator | None = None
) -> ExitStack:
    """Speed up training. Gradients are added to each weight's `grad` directly, past its hooks.

    Args:
        module: The objective, with its network.
        matmul: How to multiply matrices.
        noise: The dropout masks, which all lanes share.
        generator: What chooses among the masks. None is torch's global generator.
    """
    dropout = WindowDropout(noise, generator)
    # For matrices this small, OpenBLAS on one thread beats torch on two.
    attention = ShortAttention(dropout, by_openblas=matmul.has_openblas and matmul.threads <= 2)
    replacements: Replacements = {
        nn.Linear: partial(layers.linear, matmul),
        nn.Embedding: layers.embedding,
        nn.Dropout: dropout,
        FeedForward: layers.feed_forward,
        Residual: partial(layers.residual, dropout),
        WordDropout: partial(WordDropout.forward, generator=generator),
        DotProductAttention: attention,
        Rotary: layers.rotary,
        CrossEntropy: ChunkedLoss(matmul),
        ConsistentCrossEntropy: ChunkedConsistency(matmul),
    }
    return replace_by_type(module, replacements | _pretrained_replacements())
