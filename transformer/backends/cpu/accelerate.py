"""Which module gets which speed-up."""

import sys
from contextlib import ExitStack
from functools import partial
from types import MethodType

import torch
from torch import nn

from ...model.attention import DotProductAttention
from ...model.interface import Network
from ...model.layers import FeedForward, Residual, WordDropout
from ...model.objective import CrossEntropy
from ...model.positions import Rotary
from ..patching import Forward, replace_by_type, replace_forwards
from . import layers
from .attention import ShortAttention
from .functions import DropoutCalls
from .loss import ChunkedLoss
from .matmul import Matmul, large_linear, mkl_holds_back


def _of_pretrained_models() -> dict[type[nn.Module], Forward]:
    """Where there is such a model, its library has been imported."""
    activations = sys.modules.get("transformers.activations")
    return {activations.NewGELUActivation: layers.tanh_gelu} if activations else {}


def skip_unread_tokens(network: Network) -> ExitStack:
    found = filter(None, [network.before_first_token_only()])
    return replace_forwards((module, MethodType(layers.first_token, module)) for module in found)


def speed_up_dropout_calls(network: Network, noise: layers.Noise) -> ExitStack:
    """Layer by layer, so that recomputing one draws the same masks."""
    calls = DropoutCalls(layers.WindowDropout(noise, None))
    found = network.layers().values() if network.settings.pretrained else ()
    return replace_forwards((layer, partial(calls.around, layer.forward)) for layer in found)


def speed_up_inference(module: nn.Module) -> ExitStack:
    return replace_by_type(
        module,
        {
            Rotary: layers.rotary,
            nn.LogSoftmax: layers.log_softmax_in_place,
            **_of_pretrained_models(),
            **({nn.Linear: large_linear} if mkl_holds_back() else {}),
        },
    )


def speed_up_training(
    module: nn.Module,
    products: Matmul,
    noise: layers.Noise,
    generator: torch.Generator | None = None,
) -> ExitStack:
    """Weights that have a `grad` get their gradients added to it directly, past their hooks."""
    dropout = layers.WindowDropout(noise, generator)
    # For matrices this small, OpenBLAS on one thread beats torch on two.
    attention = ShortAttention(dropout, products.has_openblas and products.threads <= 2)
    return replace_by_type(
        module,
        {
            nn.Linear: partial(layers.linear, products),
            nn.Embedding: layers.embedding,
            nn.Dropout: dropout,
            FeedForward: layers.feed_forward,
            Residual: partial(layers.residual, dropout),
            WordDropout: partial(WordDropout.forward, generator=generator),
            DotProductAttention: attention,
            Rotary: layers.rotary,
            CrossEntropy: ChunkedLoss(products),
            **_of_pretrained_models(),
        },
    )
