"""Attention over packed sequences, by FlashAttention. `DotProductAttention` is its plain twin."""

import torch
from torch import Tensor

from ...config import ModelConfig
from ...model.attention import DotProductAttention
from ...model.batch import Layout
from ...model.interface import Network
from ..patching import Forward

BLOCK = 128  # the kernel takes this many positions at a time, so a finer bound saves nothing


def kernel_problem(network: Network, dtype: torch.dtype, recent_card: bool) -> str | None:
    """Say why FlashAttention cannot serve this network, if it cannot."""
    if not recent_card:
        return "this card is older than Ampere"
    if dtype == torch.float32:
        return "its attention needs bf16 or fp16"
    settings = network.settings
    if isinstance(settings, ModelConfig):
        head_dim = settings.dim // settings.heads
        if head_dim % 8 or head_dim > 256:
            return "its attention needs heads whose width is a multiple of 8, up to 256"
    return None


def drops_out(module: DotProductAttention) -> bool:
    """Tell whether an attention needs dropout now, which no kernel for packed passes has."""
    return module.dropout > 0 and module.training


def packed_attention() -> Forward:
    """Return a `forward` for `DotProductAttention`."""
    from torch.nn.attention.varlen import varlen_attn  # only now, as it imports the compiler

    def forward(
        module: DotProductAttention,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        queries: Layout,
        keys: Layout,
        causal: bool,
    ) -> Tensor:
        if queries.offsets is None or keys.offsets is None or drops_out(module):
            return DotProductAttention.forward(module, query, key, value, queries, keys, causal)
        attended = varlen_attn(
            query.squeeze(1),
            key.squeeze(1),
            value.squeeze(1),
            queries.offsets,
            keys.offsets,
            queries.bias.shape[-1],
            keys.bias.shape[-1],
            window_size=(-1, 0) if causal else (-1, -1),
        )
        assert isinstance(attended, Tensor)
        return attended[:, None]

    return forward
